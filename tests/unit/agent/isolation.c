// SPDX-License-Identifier: MIT
/* One user does its worst, and the agent goes on serving another. */
#include <errno.h>
#include <linux/fuse.h>
#include <netinet/in.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "lib/client/join.h"
#include "agent/controllers/search/search.h"
#include "agent/controllers/search/state.h"
#include "tests/unit/agent/local_agent.h"
#include "common/clock.h"

#define NEIGHBOUR (STRANGER + 1)
#define LINGER_SECONDS 60
#define PATIENCE (10 * SECOND)

#define serve_until(condition)                                                  \
	for (uint64_t deadline_ns = monotonic_ns() + PATIENCE; !(condition);) { \
		assert_true(monotonic_ns() < deadline_ns);                      \
		sd_event_run(agent.event, MILLISECOND / MICROSECOND);           \
	}

static pid_t children[4];
static size_t child_count;

/* Oldest first, since a FUSE file can be closed only once its server has gone. */
static void end_children(void)
{
	for (size_t index = 0; index < child_count; index++) {
		kill(children[index], SIGKILL);
		waitpid(children[index], NULL, 0);
	}
	child_count = 0;
}

static int finish(void **state)
{
	end_children();
	return stop(state);
}

/* Returns once @prepare has, in a child that then does @work as @uid, and stays. */
static bool start_child(uid_t uid, bool (*prepare)(void), void (*work)(void))
{
	bool prepared = false;
	int ends[2] = { -1, -1 };

	become(uid);
	assert_false(seteuid(0) || pipe(ends));
	children[child_count] = fork();
	if (!children[child_count]) {
		prepared = (!prepare || prepare()) && !setresuid(uid, uid, uid);
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (write(ends[1], &prepared, 1) == 1 && prepared)
			work();
		for (;;)
			pause();
	}
	child_count++;
	close(ends[1]);
	assert_int_equal(read(ends[0], &prepared, 1), 1);
	close(ends[0]);
	return prepared;
}

static void join_as_the_runtime_does(void)
{
	static struct corelend_channel own;

	setenv(CORELEND_ENV_SOCKET, path, 1);
	if (agent_is_expected(environ))
		join_agent(&own);
}

static void fill_the_queue(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int error;

	memcpy(address.sun_path, path, sizeof(path));
	become(STRANGER);
	do {
		int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);

		error = connect(connection, (struct sockaddr *)&address, sizeof(address)) ? errno :
											    0;
		close(connection);
	} while (!error);
	assert_int_equal(seteuid(0), 0);
	assert_int_equal(error, EAGAIN);
}

static bool sleeps(pid_t pid)
{
	char text[TASK_STATUS_SIZE];

	return read_text(text, sizeof(text), "/proc/%d/stat", pid) && strstr(text, ") S ");
}

static void a_full_queue_keeps_nobody_out(void **state)
{
	/* The program waits only so long, and the host may stall for longer. */
	for (int attempt = 0; attempt < 3 && !agent.client_count; attempt++) {
		fill_the_queue();
		start_child(NEIGHBOUR, NULL, join_as_the_runtime_does);
		while (!sleeps(children[attempt]))
			sched_yield();
		settle();
		for (int wait = 0; wait < 500 && !agent.client_count; wait++)
			sd_event_run(agent.event, MILLISECOND / MICROSECOND);
	}
	assert_true(agent.client_count);
}

static bool is_answered(int connection)
{
	return poll(&(struct pollfd){ .fd = connection, .events = POLLIN }, 1, 0) > 0;
}

static void a_request_does_not_wait_for_all_of_anothers(void **state)
{
	struct search_state *search;
	int others[400], own;

	/* A client with much to describe makes each request of its user dear. */
	start_child(STRANGER, NULL, join_as_the_runtime_does);
	serve_until(agent.client_count);
	search = state_of(TAILQ_FIRST(&agent.clients), &search_controller);
	search->phases->tuner.trial_count = TUNER_HISTORY;
	search->phases->weighed_trials = TUNER_HISTORY;
	for (size_t index = 0; index < TUNER_HISTORY; index++)
		search->phases->tuner.history[index].stage = TUNER_BASELINE;
	for (size_t index = 0; index < ARRAY_SIZE(others); index++)
		others[index] = ask(connect_as(STRANGER), CORELEND_REQUEST_STATUS, 0, -1);
	own = ask(connect_as(NEIGHBOUR), CORELEND_REQUEST_STATUS, 0, -1);
	serve_until(is_answered(own));
	assert_false(is_answered(others[ARRAY_SIZE(others) - 1]));
	for (size_t index = 0; index < ARRAY_SIZE(others); index++)
		close(others[index]);
	close(own);
}

static void a_connection_past_the_limit_is_told_so(void **state)
{
	struct user *stranger;
	int connection = connect_as(STRANGER);

	stranger = agent_user(&agent, STRANGER);
	stranger->connections = CONNECTIONS_PER_USER;
	assert_refused(connection, "limit on connections");
	stranger->connections = 0;
}

static void a_throttled_user_may_still_open_a_run_but_not_stay_silent(void **state)
{
	int mute = connect_as(STRANGER), run;

	start_child(NEIGHBOUR, NULL, join_as_the_runtime_does);
	serve_until(agent.client_count);
	user_charge(agent_user(&agent, STRANGER), 10 * PATIENCE, monotonic_ns());
	run = connect_as(STRANGER);
	serve_until(agent_user(&agent, STRANGER)->connections == 2 || is_answered(mute));
	ask(run, CORELEND_REQUEST_OPEN_RUN, TOKEN, -1);
	serve_until(!LIST_EMPTY(&server.sessions));
	/* Silent ones are looked at whenever anybody connects. */
	serve_until(!close(protocol_connect(path)) && is_answered(mute));
	assert_refused(mute, "too much");
	close(run);
}

/* Returns a socket whose closing waits until *@reader is closed, or for LINGER_SECONDS. */
static int lingering_socket(int *reader)
{
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	int listener = socket(AF_INET, SOCK_STREAM, 0), writer = socket(AF_INET, SOCK_STREAM, 0);
	struct sockaddr *generic = (struct sockaddr *)&address;
	static const char filler[1 << 16];

	if (bind(listener, generic, sizeof(address)) || listen(listener, 1) ||
	    getsockname(listener, generic, &(socklen_t){ sizeof(address) }) ||
	    connect(writer, generic, sizeof(address))) {
		close(listener);
		close(writer);
		print_message("there is no loopback interface\n");
		skip();
	}
	*reader = accept(listener, NULL, NULL);
	close(listener);
	while (send(writer, filler, sizeof(filler), MSG_DONTWAIT) > 0)
		;
	assert_int_equal(setsockopt(writer, SOL_SOCKET, SO_LINGER,
				    &(struct linger){ 1, LINGER_SECONDS }, sizeof(struct linger)),
			 0);
	return writer;
}

static void sockets_that_linger_hold_nothing_up(void **state)
{
	uint64_t started_ns = monotonic_ns();
	int readers[9];

	for (size_t index = 0; index < ARRAY_SIZE(readers); index++) {
		int connection = connect_as(STRANGER), writer = lingering_socket(&readers[index]);

		/*
		 * As a channel, with another request, and behind one after which the agent hangs
		 * up.
		 */
		if (index % 3 == 2)
			ask(connection, CORELEND_REQUEST_REPORT, 0, -1);
		ask(connection, index % 3 ? CORELEND_REQUEST_OPEN_RUN : CORELEND_REQUEST_JOIN,
		    index % 3, writer);
		close(writer);
		if (index % 3)
			assert_refused(connection, index % 3 == 1 ? "only a join" :
								    "not valid on this connection");
		else
			close(connection);
	}
	await_closings();
	assert_true(monotonic_ns() - started_ns < LINGER_SECONDS * SECOND / 2);
	assert_int_equal(agent.totals.refused, ARRAY_SIZE(readers) / 3);
	for (size_t index = 0; index < ARRAY_SIZE(readers); index++)
		close(readers[index]);
}

static int fuse_device, fuse_file;

/* A file system of one file, which never answers a close. */
static void serve_fuse(void)
{
	static union {
		struct fuse_in_header header;
		char bytes[FUSE_MIN_READ_BUFFER];
	} request;

	for (;;) {
		struct {
			struct fuse_out_header header;
			struct fuse_init_out init;
		} reply = { .header = { .len = sizeof(reply.header), .error = -ENOSYS } };

		if (read(fuse_device, &request, sizeof(request)) < 0 ||
		    request.header.opcode == FUSE_FLUSH)
			continue;
		if (request.header.opcode == FUSE_INIT)
			reply = (typeof(reply)){ { .len = sizeof(reply) },
						 { .major = FUSE_KERNEL_VERSION,
						   .minor = FUSE_KERNEL_MINOR_VERSION } };
		reply.header.unique = request.header.unique;
		if (write(fuse_device, &reply, reply.header.len) < 0)
			continue;
	}
}

/*
 * Over the agent's socket, only because that is a file of the test's, and in a namespace of its
 * own.
 */
static bool open_fuse_file(void)
{
	char options[96];

	snprintf(options, sizeof(options), "fd=%d,rootmode=%o,user_id=0,group_id=0", fuse_device,
		 S_IFREG);
	if (unshare(CLONE_NEWNS) || mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount("stuck", path, "fuse", 0, options))
		return false;
	close(fuse_device);
	fuse_file = open(path, O_RDONLY);
	return fuse_file >= 0 && !umount2(path, MNT_DETACH);
}

static void join_with_fuse_files(void)
{
	const struct corelend_request request = { .version = CORELEND_UAPI_VERSION,
						  .kind = CORELEND_REQUEST_JOIN };
	struct packet packet = { PACKET_CAPACITY, { 0 } };

	for (size_t index = 0; index < packet.count; index++)
		packet.descriptors[index] = fuse_file;
	protocol_send_packet(protocol_connect(path), &request, sizeof(request), &packet);
}

static bool watchdog_is_on_duty(void)
{
	char name[PROCESS_NAME_SIZE];

	process_name(agent.watchdog.pid, name);
	return !strcmp(name, "corelend-guard");
}

static void a_file_that_never_closes_hangs_neither_agent_nor_watchdog(void **state)
{
	become(0);
	fuse_device = open("/dev/fuse", O_RDWR);
	if (fuse_device < 0 || !start_child(0, NULL, serve_fuse) ||
	    !start_child(STRANGER, open_fuse_file, join_with_fuse_files)) {
		close(fuse_device);
		print_message("FUSE cannot be mounted here\n");
		skip();
	}
	close(fuse_device);
	serve_until(agent.totals.refused);
	start_child(NEIGHBOUR, NULL, join_as_the_runtime_does);
	serve_until(agent.client_count && watchdog_is_on_duty());
	/* A thread that was stuck would keep a killed agent's descriptors open. */
	serve_until(!deferred_close_backlog(STRANGER));
}

static int kept_channel;

static void join_with_the_kept_channel(void)
{
	ask(-1, CORELEND_REQUEST_JOIN, 0, kept_channel);
}

static blkcnt_t blocks_of(int file)
{
	struct stat status;

	assert_int_equal(fstat(file, &status), 0);
	return status.st_blocks;
}

static void pages_that_the_agent_allocates_do_not_outlast_the_client(void **state)
{
	const size_t size = sizeof(*channel);

	kept_channel = make_channel(size, SEALS, CORELEND_UAPI_VERSION, 1);
	start_child(STRANGER, NULL, join_with_the_kept_channel);
	serve_until(agent.client_count);
	assert_int_equal(madvise(channel, size, MADV_REMOVE), 0);
	serve_until(blocks_of(kept_channel));
	end_children();
	serve_until(!agent.client_count && !blocks_of(kept_channel));

	close(ask(connect_as(STRANGER), CORELEND_REQUEST_JOIN, 0, kept_channel));
	serve_until(agent.totals.refused);
	assert_int_equal(blocks_of(kept_channel), 0);
	close(kept_channel);
}

static void a_killed_fd_proxy_is_replaced(void **state)
{
	start_child(STRANGER, NULL, join_as_the_runtime_does);
	serve_until(agent.client_count);
	shutdown(agent.fd_proxy.socket, SHUT_RDWR);
	start_child(NEIGHBOUR, NULL, join_as_the_runtime_does);
	serve_until(agent.client_count == 2);
}

static sem_t disk;
static unsigned int store_requests_run, neighbours_place;

static void await_disk(struct work_item *work_item)
{
	sem_wait(&disk);
}

static void do_nothing(struct work_item *work_item)
{
}

static bool note_place(struct store *store, const struct workload_key *key, const void *data)
{
	if (key->uid == NEIGHBOUR)
		neighbours_place = store_requests_run;
	store_requests_run++;
	return true;
}

static const struct store_type number_type = { .size = sizeof(int), .write = note_place };

static void send_request(struct client *client)
{
	store_save(&(struct store_entry){ .client = &client->store, .type = &number_type },
		   &(int){ 0 });
}

static void users_take_turns_at_the_store(void **state)
{
	static struct work_item stuck = { .run = await_disk, .finish = do_nothing };

	start_child(STRANGER, NULL, join_as_the_runtime_does);
	serve_until(agent.client_count);
	start_child(NEIGHBOUR, NULL, join_as_the_runtime_does);
	serve_until(agent.client_count == 2);
	workqueue_flush(&agent.workqueue);
	sem_init(&disk, 0, 0);
	workqueue_submit(&agent.workqueue, &stuck);
	for (int count = 0; count < STORE_REQUESTS_PER_USER + 10; count++)
		send_request(TAILQ_FIRST(&agent.clients));
	send_request(TAILQ_NEXT(TAILQ_FIRST(&agent.clients), link));
	sem_post(&disk);
	workqueue_flush(&agent.workqueue);
	assert_int_equal(store_requests_run, STORE_REQUESTS_PER_USER + 1);
	assert_int_equal(neighbours_place, 1);
}

static void what_could_not_be_read_is_not_overwritten(void **state)
{
	struct store_entry entry = { .type = &number_type, .on_load = store_discard };
	struct client *client;
	int number = 0;

	join_well(0, 1);
	settle();
	workqueue_flush(&agent.workqueue);
	client = TAILQ_FIRST(&agent.clients);
	entry.client = &client->store;
	client->view.user->store_requests = STORE_REQUESTS_PER_USER;
	store_load(&entry, &number);
	client->view.user->store_requests = 0;
	store_save(&entry, &number);
	assert_int_equal(client->view.user->store_requests, 0);
}

static void a_full_log_holds_nothing_up_and_says_what_it_lost(void **state)
{
	int ends[2], own = dup(STDERR_FILENO);
	char text[PIPE_BUF + 1] = "";
	ssize_t first, second;

	assert_false(pipe(ends) || fcntl(ends[0], F_SETPIPE_SZ, PIPE_BUF) < 0 ||
		     fcntl(ends[0], F_SETFL, O_NONBLOCK) || dup2(ends[1], STDERR_FILENO) < 0);
	alarm(PATIENCE / SECOND);
	for (int line = 0; line < 10000; line++)
		agent_log("refused");
	alarm(0);
	first = read(ends[0], text, PIPE_BUF);
	fcntl(ends[0], F_SETPIPE_SZ, 4 * PIPE_BUF);
	agent_log("later");
	second = read(ends[0], text, PIPE_BUF);
	dup2(own, STDERR_FILENO);
	close(own);
	close(ends[0]);
	close(ends[1]);
	assert_true(first > 0 && second > 0);
	text[second] = '\0';
	assert_string_equal(text,
			    "corelend-agent: 9999 messages were left out, since the log was full\n"
			    "corelend-agent: later\n");
}

static char etc[] = P_tmpdir "/corelend-test-XXXXXX";

/* With no @text, removes the file. */
static void put(const char *name, const char *text)
{
	char file_path[PATH_MAX];
	FILE *file;

	snprintf(file_path, sizeof(file_path), "%s/%s", etc, name);
	unlink(file_path);
	file = text ? fopen(file_path, "w") : NULL;
	assert_true(!text || (file && fputs(text, file) >= 0 && !fclose(file)));
}

static void subordinate_ids_have_their_owners(void **state)
{
	struct subuids subuids = { .directory = etc };

	put("passwd", "root:x:0:0::/:\nann:x:1000:1000::/:\n");
	put("subuid", "# note:1:9\n\nann:100000:65536\r\n1001:200000:10\nremote:300000:10\n"
		      "remote:400000:10\nroot:1000000:1000000\nroot:0:5\nbroken:7");
	assert_int_equal(subuid_owner(&subuids, 100000), 1000);
	assert_int_equal(subuid_owner(&subuids, 165535), 1000);
	assert_int_equal(subuid_owner(&subuids, 165536), 165536);
	assert_int_equal(subuid_owner(&subuids, 200009), 1001);
	assert_int_equal(subuid_owner(&subuids, 400005), 300000);
	assert_int_equal(subuid_owner(&subuids, 1070000), 1065536);
	assert_int_equal(subuid_owner(&subuids, 3), 3);
	assert_int_equal(subuid_owner(&subuids, 7), 7);
	put("subuid", "1002:100000:1");
	assert_int_equal(subuid_owner(&subuids, 100000), 1002);
	put("subuid", NULL);
	assert_int_equal(subuid_owner(&subuids, 100000), 100000);
	subuids_free(&subuids);
}

static size_t count_seen_by(uid_t uid)
{
	int connection = ask(connect_as(uid), CORELEND_REQUEST_STATUS, 0, -1);
	json_t *status = answer(connection);
	size_t count = json_array_size(json_object_get(status, "clients"));

	json_decref(status);
	close(connection);
	return count;
}

static void subordinate_ids_share_a_limit_and_nothing_else(void **state)
{
	put("subuid", "1000:100000:65536\n");
	agent.subuids.directory = etc;
	agent.configuration.clients_per_user = 1;
	start_child(100001, NULL, join_as_the_runtime_does);
	serve_until(agent.client_count);
	start_child(100002, NULL, join_as_the_runtime_does);
	serve_until(agent.totals.joined + agent.totals.refused == 2);
	assert_int_equal(agent.totals.refused, 1);
	assert_int_equal(TAILQ_FIRST(&agent.clients)->store.key.uid, 100001);
	assert_int_equal(count_seen_by(100001), 1);
	assert_int_equal(count_seen_by(100002) + count_seen_by(1000), 0);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, finish)
	const struct CMUnitTest tests[] = {
		TEST(a_full_queue_keeps_nobody_out),
		TEST(a_request_does_not_wait_for_all_of_anothers),
		TEST(a_connection_past_the_limit_is_told_so),
		TEST(a_throttled_user_may_still_open_a_run_but_not_stay_silent),
		TEST(sockets_that_linger_hold_nothing_up),
		TEST(a_file_that_never_closes_hangs_neither_agent_nor_watchdog),
		TEST(pages_that_the_agent_allocates_do_not_outlast_the_client),
		TEST(a_killed_fd_proxy_is_replaced),
		TEST(users_take_turns_at_the_store),
		TEST(what_could_not_be_read_is_not_overwritten),
		TEST(subordinate_ids_share_a_limit_and_nothing_else),
		cmocka_unit_test(subordinate_ids_have_their_owners),
		cmocka_unit_test(a_full_log_holds_nothing_up_and_says_what_it_lost),
	};
	struct rlimit files;
	int failures;

	if (getrlimit(RLIMIT_NOFILE, &files) || !mkdtemp(etc))
		return 1;
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	failures = cmocka_run_group_tests(tests, NULL, NULL);
	put("subuid", NULL);
	put("passwd", NULL);
	return rmdir(etc) || failures;
}

/* SPDX-License-Identifier: MIT */
/* A whole local agent in the test's own process, which is also its client. */
#ifndef CORELEND_TESTS_LOCAL_AGENT_H
#define CORELEND_TESTS_LOCAL_AGENT_H

#include <corelend/channel.h>
#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/client.h"
#include "agent/controllers/table.h"
#include "agent/loop.h"
#include "agent/fd/deferred_close.h"
#include "agent/ipc/server.h"
#include "common/protocol.h"
#include "tests/unit/unit.h"

#define TOKEN 0x1234
#define STRANGER 54321
#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

static struct agent agent;
static struct server server;
static char path[64];
static struct corelend_channel *channel;
static int descriptors_before;

static inline int count_descriptors(void)
{
	DIR *directory = opendir("/proc/self/fd");
	int count = 0;

	while (directory && readdir(directory))
		count++;
	return directory && !closedir(directory) ? count : -1;
}

static inline int start_with(const struct controller_ops *const *controllers)
{
	descriptors_before = count_descriptors();
	memset(&agent, 0, sizeof(agent));
	snprintf(path, sizeof(path), P_tmpdir "/corelend-test-%d.sock", getpid());
	agent.watchdog.local = true;
	return platform_open_local(&agent.platform) || loop_start(&agent, controllers) ||
	       server_start(&server, &agent, protocol_listen(path));
}

static inline int start(void **state)
{
	return start_with(controller_table);
}

static inline void *state_of(const struct client *client, const struct controller_ops *ops)
{
	const struct controller *controller = client->controllers;

	while (controller->ops != ops)
		controller++;
	return controller->state;
}

static inline void run_round(struct client *client)
{
	client->due_ns = 0;
	loop_run_round(&agent);
}

static inline void await_closings(void)
{
	const struct user *user;

	LIST_FOREACH(user, &agent.users, link)
		while (deferred_close_backlog(user->uid))
			sched_yield();
}

static inline int stop(void **state)
{
	server_stop(&server);
	await_closings();
	loop_stop(&agent);
	return unlink(path) || count_descriptors() != descriptors_before;
}

static inline void settle(void)
{
	/* A round may be due again by the time that it is over. */
	for (int events = 0; events < 1000 && sd_event_run(agent.event, 0) > 0; events++)
		workqueue_flush(&agent.workqueue);
}

static inline int ask(int connection, enum corelend_request_kind kind, uint64_t token, int passed)
{
	const struct corelend_request request = {
		.version = CORELEND_UAPI_VERSION,
		.kind = kind,
		.run = token,
		.settings = { .fixed = 1 << CORELEND_KNOB_THREADS, .knobs.threads = 3 },
	};

	connection = connection < 0 ? protocol_connect(path) : connection;
	assert_int_equal(protocol_send(connection, &request, sizeof(request), passed), 0);
	return connection;
}

static inline json_t *answer(int connection)
{
	json_t *reply;

	settle();
	assert_int_equal(protocol_receive_json(connection, 0, &reply), 0);
	return reply;
}

static inline int make_channel(size_t size, int seals, uint32_t version, uint64_t commits)
{
	int memfd = memfd_create("test", MFD_ALLOW_SEALING);

	assert_int_equal(ftruncate(memfd, size) || fcntl(memfd, F_ADD_SEALS, seals), 0);
	channel = mmap(NULL, MAX(size, sizeof(*channel)), PROT_READ | PROT_WRITE, MAP_SHARED, memfd,
		       0);
	/* The watchdog is forked from this process, and must not pass for the program. */
	madvise(channel, MAX(size, sizeof(*channel)), MADV_DONTFORK);
	corelend_header_init(&channel->header);
	channel->header.version = version;
	channel->header.slots_used = 2;
	channel->slots[1].counts.commits = commits;
	return memfd;
}

static inline void join(size_t size, int seals, uint32_t version, uint64_t token, uint64_t commits)
{
	int memfd = make_channel(size, seals, version, commits);

	close(ask(-1, CORELEND_REQUEST_JOIN, token, memfd));
	close(memfd);
}

static inline void join_well(uint64_t token, uint64_t commits)
{
	join(sizeof(*channel), SEALS, CORELEND_UAPI_VERSION, token, commits);
}

static inline void assert_reported(int run, json_int_t processes, json_int_t commits,
				   const char *note)
{
	json_t *report = answer(ask(run, CORELEND_REQUEST_REPORT, 0, -1));
	char *notes = json_dumps(json_object_get(report, "notes"), 0);

	assert_int_equal(json_integer_value(json_object_get(report, "processes")), processes);
	assert_int_equal(json_integer_value(
				 json_object_get(json_object_get(report, "tm"), "commits")),
			 commits);
	assert_non_null(strstr(notes, note));
	free(notes);
	json_decref(report);
	close(run);
}

static inline void become(uid_t uid)
{
	assert_int_equal(chmod(path, 0777), 0);
	if (seteuid(uid)) {
		print_message("being another user needs root\n");
		skip();
	}
}

static inline int connect_as(uid_t uid)
{
	int connection;

	become(uid);
	connection = protocol_connect(path);
	assert_int_equal(seteuid(0), 0);
	return connection;
}

static inline void assert_refused(int connection, const char *cause)
{
	json_t *reply = answer(connection);

	assert_non_null(strstr(json_string_value(json_object_get(reply, "error")) ?: "", cause));
	json_decref(reply);
	close(connection);
}

#endif

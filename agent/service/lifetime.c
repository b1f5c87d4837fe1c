// SPDX-License-Identifier: MIT
#include "agent/service/lifetime.h"

#include <errno.h>
#include <linux/oom.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "common/process.h"
#include "common/socket_directory.h"
#include "common/units.h"
#include "common/clock.h"

/* What Linux allows by default: enough for over a hundred users, each at all of its limits. */
#define MOST_DESCRIPTORS (1 << 20)

/*
 * For an orderly end, with a commit on a slow disk and, for the system agent, thousands of clients.
 * After that the watchdog restores everything.
 */
#define LOCAL_EXIT_TIMEOUT_SECONDS 3
#define SYSTEM_EXIT_TIMEOUT_SECONDS 20

/*
 * How long an agent without clients stays for work on a disk, such as a wait for the store's lock.
 */
#define WORK_TIMEOUT (3 * SECOND)

/* CPU time without a return to the loop. By then every decision has long expired. */
#define SPIN_TIMEOUT_SECONDS 5

/* How soon an unused agent tries again to leave. */
#define LEAVING_PERIOD (100 * MILLISECOND)

static int exit_request = -1;
static unsigned int exit_timeout_seconds;

static struct {
	const char *socket_path;
	uint64_t unused_since_ns, spin_timer_set_ns;
} local_agent;

/* A user at all of its limits takes some 8,500. Only a privileged agent can pass the hard limit. */
static void allow_descriptors(void)
{
	rlim_t wanted = MOST_DESCRIPTORS;
	struct rlimit files;
	char text[32];

	if (read_text(text, sizeof(text), "/proc/sys/fs/nr_open"))
		wanted = MIN(wanted, strtoul(text, NULL, 10));
	if (!getrlimit(RLIMIT_NOFILE, &files) && wanted > files.rlim_max)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ wanted, wanted });
}

static void lift_soft_limit(int resource)
{
	struct rlimit limit;

	if (!getrlimit(resource, &limit))
		setrlimit(resource, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

void lifetime_set_limits(bool local)
{
	static const int resources[] = { RLIMIT_AS,    RLIMIT_DATA, RLIMIT_STACK,
					 RLIMIT_FSIZE, RLIMIT_CPU,  RLIMIT_NPROC };

	lift_soft_limit(RLIMIT_NOFILE);
	allow_descriptors();
	if (!local)
		return;
	for (size_t index = 0; index < ARRAY_SIZE(resources); index++)
		lift_soft_limit(resources[index]);
	/* A second thread's arena would take 64 MB of address space. */
	mallopt(M_ARENA_MAX, 1);
	/* When memory runs out, the programs lose their tuning before any loses its life. */
	process_set_oom_score(OOM_SCORE_ADJ_MAX);
}

/* Whoever started the agent may have left the signal blocked or ignored. */
static void take_signal(int number, sighandler_t handler)
{
	sigset_t only;

	signal(number, handler);
	sigemptyset(&only);
	sigaddset(&only, number);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
}

/* SIGALRM ends the process. A second call does not put it off. */
static void set_exit_deadline(void)
{
	unsigned int left = alarm(exit_timeout_seconds);

	if (left)
		alarm(left);
}

/* A handler and not a signalfd, which a loop that is stuck would never read. */
static void request_exit(int number)
{
	int saved_errno = errno;

	set_exit_deadline();
	eventfd_write(exit_request, 1);
	errno = saved_errno;
}

int lifetime_handle_signals(sd_event *event, bool local)
{
	exit_timeout_seconds = local ? LOCAL_EXIT_TIMEOUT_SECONDS : SYSTEM_EXIT_TIMEOUT_SECONDS;
	exit_request = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (exit_request < 0)
		return -errno;
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	take_signal(SIGALRM, SIG_DFL);
	take_signal(SIGTERM, request_exit);
	take_signal(SIGINT, request_exit);
	/* With no callback, the loop ends. */
	return MIN(sd_event_add_io(event, NULL, exit_request, EPOLLIN, NULL, NULL), 0);
}

/* SIGPROF ends the process. It counts CPU time, so a stop or a suspend does not bring it on. */
static void put_off_spin_timeout(uint64_t now_ns)
{
	if (now_ns - local_agent.spin_timer_set_ns < SECOND)
		return;
	local_agent.spin_timer_set_ns = now_ns;
	setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_sec = SPIN_TIMEOUT_SECONDS },
		  NULL);
}

static bool is_unused(const struct server *server)
{
	return TAILQ_EMPTY(&server->agent->clients) && TAILQ_EMPTY(&server->connections);
}

/* Returns false if it has to be tried again. */
static bool try_leaving(struct server *server)
{
	const char *path = local_agent.socket_path;
	int directory = socket_directory_open(path);

	if (directory >= 0 && flock(directory, LOCK_EX | LOCK_NB)) {
		close(directory);
		return false;
	}
	server_accept(server);
	if (is_unused(server)) {
		set_exit_deadline();
		/* From here on a connection is refused, and a new agent takes over the path. */
		shutdown(server->listener, SHUT_RD);
		unlink(path);
		socket_directory_sweep(path);
		sd_event_exit(server->agent->event, EXIT_SUCCESS);
	}
	if (directory >= 0)
		close(directory);
	return true;
}

static int after_event(sd_event_source *source, void *context)
{
	struct server *server = context;
	uint64_t now_ns = monotonic_ns();
	bool working = server->agent->workqueue.unfinished;

	put_off_spin_timeout(now_ns);
	local_agent.unused_since_ns = is_unused(server) ? local_agent.unused_since_ns ?: now_ns : 0;
	if (local_agent.unused_since_ns &&
	    ((working && now_ns - local_agent.unused_since_ns < WORK_TIMEOUT) ||
	     !try_leaving(server)))
		agent_reschedule(server->agent, LEAVING_PERIOD);
	server_finish_session(server);
	return 0;
}

int lifetime_end_when_unused(struct server *server, const char *socket_path)
{
	local_agent.socket_path = socket_path;
	server->defers_finish = true;
	take_signal(SIGPROF, SIG_DFL);
	put_off_spin_timeout(monotonic_ns());
	return MIN(sd_event_add_post(server->agent->event, NULL, after_event, server), 0);
}

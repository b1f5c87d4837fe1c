// SPDX-License-Identifier: MIT
/* corelend-gang UID GID: the tracer's start, its loop and its end. Only the agent runs it. */
#include <errno.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/gang/tracer/tracer.h"
#include "common/clock.h"
#include "common/stall_timer.h"

/* It exits when it has had nothing to watch for this long. The agent starts another if need be. */
#define IDLE_TIMEOUT (2 * SECOND)

/* Ticks are spaced so that they take at most one part in so many of a CPU, on average. */
#define COST_RATIO 10
#define LONGEST_TICK (200 * MILLISECOND)

/* The shortest that Linux allows. */
#define TIME_SLICE (100 * MICROSECOND)

struct tracer tracer = {
	.processes = TAILQ_HEAD_INITIALIZER(tracer.processes),
	.attached = TAILQ_HEAD_INITIALIZER(tracer.attached),
};

static volatile sig_atomic_t terminated;

/* From here on the kernel decides which processes the tracer may touch. */
static bool become(uid_t uid, gid_t gid)
{
	if (uid == geteuid())
		return true;
	return !setgroups(0, NULL) && !setresgid(gid, gid, gid) && !setresuid(uid, uid, uid);
}

/* Since Linux 6.12, a task with a short slice preempts others when it wakes. */
static void shorten_time_slice(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime, deadline, period;
	} attributes;

	if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) ||
	    attributes.policy != SCHED_OTHER)
		return;
	attributes.runtime = TIME_SLICE;
	syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void on_terminate(int number)
{
	terminated = true;
}

static void run(void)
{
	uint64_t now_ns = monotonic_ns(), used_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	uint64_t cost_ns = 0;

	tracer.ticked_ns = tracer.needed_ns = now_ns;
	while (!terminated &&
	       (now_ns - tracer.needed_ns < IDLE_TIMEOUT || !TAILQ_EMPTY(&tracer.attached)) &&
	       now_ns < __atomic_load_n(&tracer.page->expiry_ns, __ATOMIC_RELAXED)) {
		uint64_t period_ns, before_ns = used_ns;

		stall_timer_start();
		period_ns = tick(now_ns);
		period_ns = MIN(MAX(period_ns, COST_RATIO * cost_ns), LONGEST_TICK);
		if (!hold_serve(monotonic_ns() + period_ns, STDIN_FILENO))
			return;
		used_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
		cost_ns = (15 * cost_ns + used_ns - before_ns) / 16;
		now_ns = monotonic_ns();
	}
}

/* Exiting would release every thread too, but would leave the calls of some interrupted. */
static void release_all(void)
{
	struct process *process;

	for (;;) {
		for_each_process(process) {
			hold_release(process);
			if (process->record)
				process->record->takes_turns = false;
		}
		if (TAILQ_EMPTY(&tracer.attached))
			return;
		stall_timer_start();
		hold_serve(monotonic_ns() + 10 * MILLISECOND, -1);
		tree_update(monotonic_ns(), 0);
	}
}

int main(int argc, char **argv)
{
	tracer.page = mmap(NULL, sizeof(*tracer.page), PROT_READ | PROT_WRITE, MAP_SHARED,
			   GANG_PAGE_FD, 0);
	if (argc != 3 || tracer.page == MAP_FAILED) {
		fputs(GANG_TRACER_NAME ": only corelend-agent starts this program\n", stderr);
		return EINVAL;
	}
	close_range(GANG_PAGE_FD, ~0U, 0);
	/* The agent reports the status as an errno. */
	if (!become(strtoul(argv[1], NULL, 10), strtoul(argv[2], NULL, 10)) || !stall_timer_start())
		return errno;
	signal(SIGPIPE, SIG_IGN);
	signal(SIGTERM, on_terminate);
	signal(SIGINT, on_terminate);
	shorten_time_slice();
	hold_init();
	run();
	release_all();
	return 0;
}

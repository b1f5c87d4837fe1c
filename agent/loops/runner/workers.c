// SPDX-License-Identifier: MIT
#include "agent/loops/runner/workers.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/loops/runner/watchpoints.h"
#include "common/clock.h"
#include "common/cpus.h"

#define WORKER_NAME "corelend-worker"

/* One that dies without having answered is not replaced more often than this in a row. */
#define MOST_FAILED_STARTS 4

#define FILE_COUNT (CORELEND_LOOP_EVENT_FILE + 1)

/* The last is the helper. */
static struct worker workers[LOOP_WORKERS + 1], *const helper = &workers[LOOP_WORKERS];
static unsigned int failed_starts;

/* @files become its first descriptors. */
static pid_t spawn(const int files[FILE_COUNT])
{
	char own[PATH_MAX] = "", path[PATH_MAX + sizeof(WORKER_NAME)];
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none;
	pid_t pid = 0;

	if (readlink("/proc/self/exe", own, sizeof(own) - 1) < 0)
		return 0;
	snprintf(path, sizeof(path), "%s/" WORKER_NAME, dirname(own));
	posix_spawn_file_actions_init(&actions);
	for (int index = 0; index < FILE_COUNT; index++)
		posix_spawn_file_actions_adddup2(&actions, files[index], index);
	posix_spawn_file_actions_addclosefrom_np(&actions, FILE_COUNT);
	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	if (posix_spawn(&pid, path, &actions, &attributes, (char *[]){ WORKER_NAME, NULL },
			(char *[]){ NULL }))
		pid = 0;
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return pid;
}

static void forget(struct worker *worker)
{
	runner.page->workers[worker - workers] = 0;
	munmap(worker->shared, sizeof(*worker->shared));
	*worker = (struct worker){ 0 };
}

static bool confine(const struct worker *worker)
{
	struct corelend_cpus only = { 0 };

	cpus_add(&only, worker->cpu);
	return !cpus_set_affinity(worker->pid, &only) &&
	       (worker == helper ||
		!sched_setscheduler(worker->pid, SCHED_IDLE, &(struct sched_param){ 0 }));
}

/* It is reaped later, since a worker may have to wait for its CPU even to die. */
static void end(struct worker *worker)
{
	kill(worker->pid, SIGKILL);
	forget(worker);
}

static void start(struct worker *worker, unsigned int cpu)
{
	int files[] = { memfd_create(WORKER_NAME, MFD_CLOEXEC), runner_open("maps", O_RDONLY),
			runner_open("pagemap", O_RDONLY),
			fcntl(runner.events, F_DUPFD_CLOEXEC, FILE_COUNT) };
	struct corelend_loop_worker *shared = MAP_FAILED;

	/* A kernel may lack the last, and every page is then compared. */
	if (files[2] < 0)
		files[2] = open("/dev/null", O_RDONLY | O_CLOEXEC);
	if (files[0] >= 0 && !ftruncate(files[0], sizeof(*shared)))
		shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED, files[0],
			      0);
	if (shared != MAP_FAILED) {
		shared->address = runner.worker_address;
		shared->runner = getpid();
		shared->program = runner.pid;
		shared->control = runner.control_address;
		shared->code = runner.code;
		shared->marker = runner.marker;
		snprintf(shared->directory, sizeof(shared->directory), "/proc/%d/cwd", runner.pid);
		*worker = (struct worker){ .pid = spawn(files), .cpu = cpu, .shared = shared };
		runner.page->workers[worker - workers] = worker->pid;
		if (!worker->pid)
			forget(worker);
		else if (!confine(worker))
			end(worker);
	}
	failed_starts += !worker->pid;
	for (size_t index = 0; index < ARRAY_SIZE(files); index++)
		if (files[index] >= 0)
			close(files[index]);
}

static void reap(void)
{
	for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;) {
		for (struct worker *worker = workers; worker <= helper; worker++) {
			if (worker->pid != pid)
				continue;
			failed_starts = worker->shared->answered ? 0 : failed_starts + 1;
			forget(worker);
		}
	}
}

void workers_update(void)
{
	struct corelend_cpus vacant = runner.lent;
	bool has_any = false;

	reap();
	for (struct worker *worker = workers; worker <= helper; worker++) {
		if (worker->pid && !cpus_has(&runner.lent, worker->cpu))
			end(worker);
		if (worker->pid && worker != helper)
			cpus_remove(&vacant, worker->cpu);
	}
	for (size_t index = 0; index < LOOP_WORKERS; index++) {
		unsigned int cpu = cpus_next(&vacant, 0);

		if (!workers[index].pid && cpu < CORELEND_MAX_CPUS &&
		    failed_starts < MOST_FAILED_STARTS) {
			start(&workers[index], cpu);
			cpus_remove(&vacant, cpu);
		}
		has_any |= workers[index].pid;
	}
	if (!has_any && failed_starts >= MOST_FAILED_STARTS) {
		runner.page->obstacle = LOOP_OBSTACLE_NO_WORKER;
		runner.ending = true;
	}
}

bool worker_has_answered(const struct worker *worker)
{
	/* Pairs with the worker's store, after those of its answer. */
	return __atomic_load_n(&worker->shared->answered, __ATOMIC_ACQUIRE) ==
	       worker->shared->submitted;
}

size_t workers_find_free(struct worker *found[LOOP_WORKERS])
{
	size_t count = 0;

	for (struct worker *worker = workers; worker < workers + LOOP_WORKERS; worker++)
		if (worker->pid && worker_has_answered(worker))
			found[count++] = worker;
	return count;
}

struct worker *workers_find_helper(void)
{
	if (!helper->pid && cpus_count(&runner.lent) && failed_starts < MOST_FAILED_STARTS)
		start(helper, cpus_next(&runner.lent, 0));
	return helper->pid && worker_has_answered(helper) ? helper : NULL;
}

/* One that has been sent a request may have gone on already. */
struct worker *workers_find_asking(void)
{
	for (struct worker *worker = workers; worker <= helper; worker++)
		if (worker->pid && worker->shared->requested != worker->shared->submitted &&
		    __atomic_load_n(&worker->shared->asked, __ATOMIC_ACQUIRE))
			return worker;
	return NULL;
}

void worker_reply(struct worker *worker)
{
	/* The overlay before this; pairs with the load in the worker's overlay_extend(). */
	__atomic_store_n(&worker->shared->asked, 0, __ATOMIC_RELEASE);
	syscall(SYS_futex, &worker->shared->asked, FUTEX_WAKE, 1);
}

/* What goes with the word before the word; pairs with the worker's await(). */
static void publish(__u32 *word, uint32_t number)
{
	__atomic_store_n(word, number, __ATOMIC_RELEASE);
	syscall(SYS_futex, word, FUTEX_WAKE, 1);
}

void worker_submit(struct worker *worker)
{
	const struct corelend_loop_range *totals = worker->shared->job.frame_totals;

	if (memcmp(worker->watched, totals, sizeof(worker->watched)) != 0 &&
	    watchpoints_set(worker->pid, totals, ARRAY_SIZE(worker->watched)))
		memcpy(worker->watched, totals, sizeof(worker->watched));
	worker->shared->answer.has_snapshot = false;
	worker->shared->answer.ending = CORELEND_ENDING_NOT_YET;
	publish(&worker->shared->submitted, worker->shared->submitted + 1);
}

static void request(struct worker *worker, bool checks, bool trusts)
{
	worker->shared->checks = checks;
	worker->shared->trusts = trusts;
	publish(&worker->shared->requested, worker->shared->submitted);
	kill(worker->pid, CORELEND_LOOP_ATTENTION);
}

void worker_cancel(struct worker *worker)
{
	if (worker->shared->requested != worker->shared->submitted)
		request(worker, false, false);
}

bool worker_finish(struct worker *worker, bool checks, bool trusts, uint64_t timeout_ns)
{
	struct corelend_loop_worker *shared = worker->shared;
	uint64_t deadline_ns = monotonic_ns() + timeout_ns;

	request(worker, checks, trusts);
	while (!worker_has_answered(worker) && monotonic_ns() < deadline_ns)
		syscall(SYS_futex, &shared->answered, FUTEX_WAIT_BITSET, shared->submitted - 1,
			&(struct timespec){ deadline_ns / SECOND, deadline_ns % SECOND }, NULL,
			FUTEX_BITSET_MATCH_ANY);
	return worker_has_answered(worker);
}

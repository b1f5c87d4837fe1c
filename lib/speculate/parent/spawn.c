// SPDX-License-Identifier: MIT
/*
 * A worker is cloned with no exit signal. So the program gets no SIGCHLD for it, its own waits
 * neither return nor count it, and none of its fork handlers runs.
 */
#include "lib/speculate/parent/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/rseq.h>
#include <sys/wait.h>

#include "lib/client/client.h"
#include "lib/speculate/parent/affinity.h"
#include "lib/speculate/parent/dontfork.h"
#include "lib/speculate/parent/private_mmap.h"
#include "lib/speculate/parent/process_info.h"
#include "lib/speculate/worker/worker.h"

/* Setting up takes under a millisecond. These many naps allow for a loaded emulator. */
#define START_NAPS 200
#define START_NAP_NS (10 * MILLISECOND)

static void close_file(int file)
{
	if (file >= 0)
		SYSCALL(close, file);
}

static enum corelend_obstacle map_mailbox(struct worker_region *region, int file)
{
	/* After mlockall(), the mailbox would be filled in whole. Locked pages refuse this. */
	if (SYSCALL(madvise, region, PAGE_BYTES, MADV_DONTNEED))
		return CORELEND_OBSTACLE_LOCKED_MEMORY;
	if (SYSCALL(ftruncate, file, sizeof(struct mailbox)) ||
	    SYSCALL(mmap, region, sizeof(struct mailbox), PROT_READ | PROT_WRITE,
		    MAP_SHARED | MAP_FIXED, file) < 0)
		return CORELEND_OBSTACLE_SYSTEM;
	return CORELEND_OBSTACLE_NONE;
}

static enum corelend_obstacle check_file(int file)
{
	if (file >= 0)
		return CORELEND_OBSTACLE_NONE;
	if (file == -EMFILE || file == -ENFILE)
		return CORELEND_OBSTACLE_NO_DESCRIPTOR;
	return file == -EACCES ? CORELEND_OBSTACLE_NO_ACCESS : CORELEND_OBSTACLE_SYSTEM;
}

static enum corelend_obstacle clone_worker(struct worker_region *region, int cpu, pid_t *pid)
{
	enum corelend_obstacle obstacle;
	struct dontfork dontfork;

	worker_origin = (struct worker_origin){
		.program = SYSCALL(getpid, 0),
		.cpu = cpu,
		.mailbox_file = SYSCALL(memfd_create, "corelend-worker", MFD_CLOEXEC),
		.memory_file = SYSCALL(open, "/proc/self/mem", O_RDONLY | O_CLOEXEC),
		.maps_file = SYSCALL(open, "/proc/self/maps", O_RDONLY | O_CLOEXEC),
		.channel = corelend_client_channel(),
		.rseq = process_info.thread + __rseq_offset,
		.rseq_bytes = __rseq_size,
	};
	obstacle = check_file(worker_origin.mailbox_file) ?: check_file(worker_origin.memory_file);
	obstacle = obstacle ?: check_file(worker_origin.maps_file);
	obstacle = obstacle ?: map_mailbox(region, worker_origin.mailbox_file);
	if (!obstacle) {
		dontfork_begin(&dontfork);
		*pid = SYSCALL(clone, CLONE_UNTRACED);
		if (!*pid)
			worker_begin(region);
		dontfork_end(&dontfork);
		obstacle = *pid < 0 ? CORELEND_OBSTACLE_NO_PROCESS : CORELEND_OBSTACLE_NONE;
	}
	close_file(worker_origin.mailbox_file);
	close_file(worker_origin.memory_file);
	close_file(worker_origin.maps_file);
	return obstacle;
}

static bool has_died(pid_t pid)
{
	siginfo_t info = { 0 };

	return SYSCALL(waitid, P_PID, pid, &info, __WCLONE | WEXITED | WNOHANG | WNOWAIT) ||
	       info.si_pid;
}

static enum corelend_obstacle await_start(struct progress *progress, pid_t pid)
{
	const struct timespec nap = { .tv_nsec = START_NAP_NS };

	for (int naps = 0; naps < START_NAPS; naps++) {
		bool died = has_died(pid);
		/* Pairs with the worker's announce(). */
		uint32_t phase = __atomic_load_n(&progress->phase, __ATOMIC_ACQUIRE);

		if (phase != WORKER_STARTING)
			return progress->obstacle;
		if (died)
			break;
		SYSCALL(futex, &progress->phase, FUTEX_WAIT, WORKER_STARTING, &nap);
	}
	return CORELEND_OBSTACLE_SYSTEM;
}

static bool confine(pid_t pid, int cpu)
{
	const struct sched_param no_priority = { 0 };

	return affinity_pin(pid, cpu) &&
	       !SYSCALL(sched_setscheduler, pid, SCHED_IDLE, &no_priority);
}

enum corelend_obstacle spawn_worker(struct worker_process *process, int cpu)
{
	struct worker_region *region = private_mmap(worker_region_bytes, PROT_NONE);
	struct mailbox *mailbox = (struct mailbox *)region;
	enum corelend_obstacle obstacle;
	pid_t pid = 0;

	if (!region)
		return CORELEND_OBSTACLE_SYSTEM;
	obstacle = clone_worker(region, cpu, &pid);
	SYSCALL(madvise, region, worker_region_bytes, MADV_DONTFORK);
	SYSCALL(madvise, region, worker_region_bytes, MADV_DONTDUMP);
	/* It starts on our core at our priority, so that a busy lent core cannot hold us up. */
	obstacle = obstacle ?: await_start(&mailbox->progress, pid);
	if (!obstacle && confine(pid, cpu)) {
		*process = (struct worker_process){ pid, mailbox };
		return CORELEND_OBSTACLE_NONE;
	}
	if (pid > 0 && process_info.seccomp_mode && has_died(pid))
		process_info.allows_syscall_detect = false;
	if (pid > 0 && !SYSCALL(kill, pid, SIGKILL))
		SYSCALL(wait4, pid, NULL, __WCLONE);
	private_munmap(region, worker_region_bytes);
	return obstacle ?: CORELEND_OBSTACLE_SYSTEM;
}

bool spawn_reap(pid_t pid)
{
	return SYSCALL(wait4, pid, NULL, __WCLONE | WNOHANG);
}

void spawn_kill(struct worker_process *process)
{
	/* Only while it is our unreaped child is the number sure to be the worker's. */
	if (process->pid && spawn_reap(process->pid))
		process->pid = 0;
	/* A program that has changed its user may not signal it. */
	if (process->pid && SYSCALL(kill, process->pid, SIGKILL)) {
		__atomic_store_n(&process->mailbox->dismissed, true, __ATOMIC_RELAXED);
		SYSCALL(futex, &process->mailbox->submitted, FUTEX_WAKE, 1);
	}
	private_munmap(process->mailbox, worker_region_bytes);
	process->mailbox = NULL;
}

// SPDX-License-Identifier: MIT
/*
 * A parked program cannot wake the runner, since a seccomp filter might forbid that. So the runner
 * polls, more often as the program nears its limit. It is on a lent CPU, where it preempts a worker
 * at once and costs the program nothing.
 */
#include "agent/loops/runner/control.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>
#include <x86intrin.h>

#include "agent/loops/runner/machine.h"
#include "common/clock.h"

/* A poll takes some 5 us from a worker. The program waits for half of a period, on average. */
#define SHORTEST_POLL (30 * MICROSECOND)
#define LONGEST_POLL MILLISECOND
#define POLLS_PER_ITERATION 64

/*
 * The program waits this long for a runner that may be dead: for the first word, and for a check.
 */
#define PATIENCE (3 * LONGEST_POLL)
#define BLOCKED_PATIENCE (100 * MILLISECOND)
#define CALIBRATION_PAUSES 256

/* The runner spins this long for a step of the program's, and then sleeps: they may share a CPU. */
#define SPIN_TIME (200 * MICROSECOND)

/* A write may wait for its reader for hours. */
#define LONGEST_COMMIT_POLL (BLOCKED_PATIENCE / 20)

/* A loop has been left when its counter has stood still for both of these. */
#define STALL_TIME (1500 * MICROSECOND)
#define STALL_ITERATIONS 6

/* Iterations have grown so much longer that the jobs are probably beyond the loop's end. */
#define LATE_FACTOR 6
#define LATE_TIME (20 * MILLISECOND)

/* It takes this long to start afresh. */
#define MOOT_TIME MILLISECOND
#define MOOT_ITERATIONS 3

/* The kernel keeps other mappings this far from a stack. */
#define STACK_GAP (1UL << 20)

#define HUGE_PAGE_BYTES (2UL << 20)
#define COMMIT_BYTES                                                      \
	(CORELEND_LOOP_CALL_BYTES + sizeof(struct corelend_loop_worker) - \
	 offsetof(struct corelend_loop_worker, commit))

/* A repetition has room of its own, since the program may yet go on with the commit that stopped. */
#define STAGING_BYTES (2 * COMMIT_BYTES)

#define FIELD(member) (runner.control_address + offsetof(struct corelend_loop_control, member))

/* The program's memory for commits, once it has been mapped. */
static uintptr_t staging;

/* The last wait that was given a command, and when. */
static uint64_t commanded, commanded_ns;

static bool write_memory(uintptr_t address, const void *data, size_t size)
{
	return pwrite(runner.memory, data, size, address) == (ssize_t)size;
}

static bool write_word(uintptr_t address, uint64_t word)
{
	return write_memory(address, &word, sizeof(word));
}

static bool read_control(size_t size)
{
	if (pread(runner.memory, &runner.control, size, runner.control_address) != (ssize_t)size)
		runner.ending = true;
	return !runner.ending;
}

bool control_read(void)
{
	return read_control(offsetof(struct corelend_loop_control, machine));
}

static double time_pause(void)
{
	uint64_t least_ns = UINT64_MAX;

	for (int round = 0; round < 4; round++) {
		uint64_t began_ns = monotonic_ns();

		for (int pause = 0; pause < CALIBRATION_PAUSES; pause++)
			_mm_pause();
		least_ns = MIN(least_ns, monotonic_ns() - began_ns);
	}
	return (double)MAX(least_ns, 1) / CALIBRATION_PAUSES;
}

bool control_find_stack(void)
{
	FILE *maps = fdopen(runner_open("maps", O_RDONLY), "r");
	char *line = NULL, *end;
	size_t size = 0;

	runner.stack = (struct corelend_loop_range){ 0 };
	while (maps && getline(&line, &size, maps) > 0) {
		if (strchr(line, '/') || !strstr(line, " [stack]"))
			continue;
		runner.stack.start = strtoul(line, &end, 16);
		runner.stack.end = strtoul(end + 1, NULL, 16);
	}
	free(line);
	if (maps)
		fclose(maps);
	return runner.stack.start && write_word(FIELD(stack_end), runner.stack.end) &&
	       write_word(FIELD(stack_start), runner.stack.start - STACK_GAP);
}

bool control_prepare(void)
{
	double pause_ns = time_pause();

	/* An earlier runner may have died with limits set. */
	for (int slot = 0; slot < CORELEND_LOOP_SLOTS; slot++)
		control_set_limit(slot, 0);
	return write_word(FIELD(on_limit), runner.code + CORELEND_LOOP_PARK) &&
	       write_word(FIELD(components), machine_components()) &&
	       write_word(FIELD(patience), PATIENCE / pause_ns) &&
	       write_word(FIELD(blocked_patience), BLOCKED_PATIENCE / pause_ns) &&
	       control_find_stack();
}

static uintptr_t counter_address(int slot)
{
	return FIELD(counters) + slot * sizeof(struct corelend_loop_counter);
}

void control_set_limit(int slot, uint64_t limit)
{
	write_word(counter_address(slot) + offsetof(struct corelend_loop_counter, limit), limit);
}

/* The second reading starts after the wait did, so it has all that was published before. */
static bool has_parked(void)
{
	uint64_t number = runner.control.waiting;

	return number && number != commanded && read_control(sizeof(runner.control)) &&
	       runner.control.waiting == number;
}

enum arrival control_await(int slot, uint64_t limit, double iteration_ns, uint64_t grace_ns,
			   bool is_counted, bool (*is_moot)(void))
{
	uint64_t began_ns = monotonic_ns(), moved_ns = began_ns, late_ns = 0, seen = 0;

	while (control_read()) {
		uint64_t hits = runner.control.counters[slot].hits, now_ns = monotonic_ns();
		double left_ns = saturating_delta(hits + 1, limit) * iteration_ns;

		if (has_parked())
			return ARRIVAL_PARKED;
		/* Iterations can grow longer, as in a triangular nest. */
		if (seen && hits > seen && is_counted)
			iteration_ns +=
				((double)(now_ns - moved_ns) / (hits - seen) - iteration_ns) / 4;
		if (hits != seen)
			moved_ns = now_ns;
		seen = hits;
		late_ns = late_ns ?:
				    now_ns + LATE_TIME + grace_ns +
					  LATE_FACTOR * (left_ns + iteration_ns);
		if (hits > limit || (now_ns > late_ns && !is_counted))
			return ARRIVAL_MISSED;
		if (left_ns > MOOT_TIME + MOOT_ITERATIONS * iteration_ns && is_moot())
			return ARRIVAL_MOOT;
		if (now_ns - moved_ns > STALL_TIME + STALL_ITERATIONS * iteration_ns + grace_ns ||
		    !runner_has_loan())
			break;
		runner_sleep(fmin(fmax(left_ns / 2,
				       fmax(iteration_ns / POLLS_PER_ITERATION, SHORTEST_POLL)),
				  LONGEST_POLL));
	}
	return ARRIVAL_NEVER;
}

static bool send_command(enum corelend_loop_verb verb, const long arguments[7])
{
	struct corelend_loop_command command = { .verb = verb };

	if (!runner.control.waiting || runner.control.waiting == commanded)
		return false;
	commanded = runner.control.waiting;
	commanded_ns = monotonic_ns();
	if (arguments)
		memcpy(command.arguments, arguments, sizeof(command.arguments));
	return write_memory(FIELD(command), &command, sizeof(command)) &&
	       write_word(FIELD(command_number), commanded);
}

static bool await_next_wait(void)
{
	while (control_read() && runner.control.waiting != commanded + 1) {
		uint64_t waited_ns = monotonic_ns() - commanded_ns;

		if (waited_ns > PATIENCE || runner.control.waits > commanded + 1)
			return false;
		if (waited_ns > SPIN_TIME)
			runner_sleep(SHORTEST_POLL);
	}
	return !runner.ending;
}

/*
 * No limit is set meanwhile, so the wait that follows is part of the same park. Only a program that
 * has left it and reached a worker's old limit could start another, and that obeys nothing but
 * CORELEND_LOOP_BLOCK.
 */
static bool take_step(enum corelend_loop_verb verb, const long arguments[7])
{
	return send_command(verb, arguments) && await_next_wait() && has_parked();
}

bool control_block(void)
{
	return take_step(CORELEND_LOOP_BLOCK, NULL);
}

void control_resume(void)
{
	/* A step that was given up on may have been taken since. */
	if (runner.control.waiting == commanded || !runner.control.waiting)
		control_read();
	send_command(CORELEND_LOOP_RESUME, NULL);
}

long control_call(enum corelend_loop_verb verb, const long arguments[7])
{
	return take_step(verb, arguments) ? runner.control.result : -ETIME;
}

bool control_keep_parked(void)
{
	/* It may be slow to get there, and then waits all the same. */
	if (runner.control.waiting == commanded || !runner.control.waiting)
		return control_read() && (has_parked() || runner.control.waits <= commanded + 1);
	if (monotonic_ns() - commanded_ns > BLOCKED_PATIENCE / 8)
		control_block();
	return !runner.ending;
}

static bool advise_staging(int advice)
{
	return control_call(CORELEND_LOOP_CALL,
			    (long[7]){ SYS_madvise, staging, STAGING_BYTES, advice }) != -ETIME;
}

/*
 * Not where the kernel would put it: the program may have freed that range to map it again. Its start
 * cannot be a huge page, which would take longer to clear than a small commit takes.
 */
static bool map_staging(void)
{
	long address = roundup(runner_far_address(), HUGE_PAGE_BYTES) + PAGE_BYTES;

	if (control_call(CORELEND_LOOP_CALL,
			 (long[7]){ SYS_mmap, address, STAGING_BYTES, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE |
					    MAP_FIXED_NOREPLACE,
				    -1 }) != address)
		return false;
	staging = address;
	return advise_staging(MADV_DONTFORK) && advise_staging(MADV_HUGEPAGE);
}

/*
 * Several times as fast as write_memory(). A process that has called exec meanwhile, or has taken
 * the PID, has nothing at that random address.
 */
static bool write_staging(uintptr_t address, const struct corelend_loop_worker *job,
			  size_t change_bytes)
{
	const struct iovec parts[] = {
		{ (void *)&job->commit, sizeof(job->commit) },
		{ (void *)job->calls, job->commit.call_bytes },
		{ (void *)job->frees, job->commit.free_count * sizeof(*job->frees) },
		{ (void *)job->changes, change_bytes },
	};
	struct iovec whole = { (void *)address, 0 };

	for (size_t index = 0; index < ARRAY_SIZE(parts); index++)
		whole.iov_len += parts[index].iov_len;
	return process_vm_writev(runner.pid, parts, ARRAY_SIZE(parts), &whole, 1, 0) ==
	       (ssize_t)whole.iov_len;
}

/* Each conclusion rests on a reading that began after the one which suggested it. */
static enum commit_result await_commit(uint64_t commits)
{
	for (bool has_left = false, has_stopped = false; control_read();) {
		const struct corelend_loop_control *control = &runner.control;
		uint64_t waited_ns = monotonic_ns() - commanded_ns;

		if (control->commits == commits && control->obeyed == commanded)
			return COMMIT_DONE;
		if (has_left && control->obeyed < commanded)
			break;
		if (has_stopped && has_parked())
			return COMMIT_STOPPED;
		has_left = control->waiting != commanded;
		has_stopped = control->waiting > commanded;
		if (waited_ns > SPIN_TIME && !has_stopped)
			runner_sleep(MIN(MAX(waited_ns / 16, SHORTEST_POLL), LONGEST_COMMIT_POLL));
	}
	return COMMIT_MISSED;
}

enum commit_result control_commit(struct corelend_loop_worker *job, int slot,
				  struct corelend_loop_counter counter)
{
	const struct {
		struct corelend_change counter_change;
		struct corelend_loop_counter counter;
		struct corelend_change commits_change;
		__u64 commits;
		struct corelend_change end;
	} last = {
		.counter_change = { counter_address(slot), sizeof(counter) },
		.counter = counter,
		.commits_change = { FIELD(commits), sizeof(__u64) },
		.commits = runner.control.commits + 1,
	};
	size_t bytes = job->answer.change_bytes;
	uintptr_t address;

	if (bytes > sizeof(job->changes) - sizeof(last) || (!staging && !map_staging()))
		return COMMIT_MISSED;
	memcpy(job->changes + bytes, &last, sizeof(last));
	job->commit.free = job->job.libc.free;
	job->commit.errno_location = job->job.libc.errno_location;
	address = staging + (job->job.failure.call ? COMMIT_BYTES : 0) + CORELEND_LOOP_CALL_BYTES;
	if (!write_staging(address, job, bytes + sizeof(last)) ||
	    !send_command(CORELEND_LOOP_COMMIT, (long[7]){ address }))
		return COMMIT_MISSED;
	return await_commit(last.commits);
}

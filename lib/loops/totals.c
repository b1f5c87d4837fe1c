// SPDX-License-Identifier: MIT
/*
 * A job does not know the totals that the program will have. So it skips each instruction that uses
 * one, and logs that instruction's other operands. When the program has arrived, the same
 * instructions run in the same order on the true values, which keeps every bit of a sum.
 *
 * Meanwhile a total's register holds a placeholder. Any other use of a total in memory shows: in a
 * moved page by its maps, and on the stack by a watchpoint.
 */
#include "lib/loops/worker.h"

#define MXCSR_OFFSET 24

/* totals_run.S */
void totals_run(struct corelend_machine *machine, const void *log);
__attribute__((visibility("hidden"))) void totals_end(void);

static uint32_t *mxcsr_of(struct corelend_machine *machine)
{
	return (uint32_t *)(machine->xsave + MXCSR_OFFSET);
}

static void start_log(struct corelend_machine *machine)
{
	worker->shared.totals.cursor = (uintptr_t)worker->updates;
	worker->shared.totals.negated_mxcsr = -(uint64_t)*mxcsr_of(machine);
}

void totals_begin_job(void)
{
	struct corelend_loop_worker *shared = &worker->shared;

	for (size_t index = 0; index < CORELEND_LOOP_FRAME_TOTALS; index++)
		shared->totals.negated_addresses[index] = -shared->job.frame_totals[index].start;
	start_log(&shared->job.start.machine);
}

bool totals_cover(uintptr_t address, size_t size)
{
	const struct corelend_loop_range *totals = worker->shared.job.frame_totals;

	for (size_t index = 0; index < CORELEND_LOOP_FRAME_TOTALS; index++)
		if (address < totals[index].end && address + size > totals[index].start)
			return true;
	return false;
}

/* Some hypervisors ignore watchpoints. */
static bool is_watched(uintptr_t address)
{
	size_t hits = worker->watchpoint_hits;

	(void)*(volatile char *)address;
	return worker->watchpoint_hits != hits;
}

bool totals_take_snapshot(void)
{
	start_log(&worker->shared.answer.snapshot);
	for (size_t index = 0; index < CORELEND_LOOP_FRAME_TOTALS; index++) {
		struct corelend_loop_range total = worker->shared.job.frame_totals[index];
		const struct block *block;

		if (!total.start)
			continue;
		pages_open(total.start, FAULT_WAS_STORE, 0);
		block = pages_find_block(total.start, false);
		if (!block || !(block->flags[index_of(total.start)] & PAGE_WRITABLE) ||
		    !is_watched(total.start) || !is_watched(total.end - 1))
			return false;
	}
	return true;
}

bool totals_fetch(void)
{
	for (size_t index = 0; index < CORELEND_LOOP_FRAME_TOTALS; index++) {
		struct corelend_loop_range total = worker->shared.job.frame_totals[index];
		const struct block *block = pages_find_block(total.start, false);
		uint8_t *value = worker->shared.totals.frame[index];

		if (!total.start)
			continue;
		if (!pages_read(value, total.start, total.end - total.start))
			return false;
		copy_bytes((char *)&worker->before[block->before[index_of(total.start)]] +
				   total.start % PAGE_BYTES,
			   value, total.end - total.start);
	}
	return true;
}

/* A callee may have saved a total's register. */
static void replace_on_stack(void)
{
	const struct corelend_loop_job *job = &worker->shared.job;
	uintptr_t start = worker->shared.commit.machine.registers[REG_RSP] & ~7UL;
	uintptr_t end = worker->dead.parts[0].end + CORELEND_LOOP_STUB_STACK;

	/* The red zone is in use too. */
	start = larger(start - CORELEND_LOOP_STUB_STACK, job->stack.start);
	for (uintptr_t address = start; address < end; address += sizeof(memory_word)) {
		const struct block *block = pages_find_block(address, false);
		memory_word *word = (memory_word *)address;

		if (block && block->flags[index_of(address)] & PAGE_WRITABLE &&
		    *word - job->placeholder < CORELEND_LOOP_LOW_PARTS)
			*word = worker->replayed.registers[*word - job->placeholder];
	}
}

bool totals_replay(void)
{
	struct corelend_loop_worker *shared = &worker->shared;

	if (!shared->job.placeholder)
		return true;
	if (shared->totals.cursor == (uintptr_t)&worker->updates_guard)
		return false;
	*(uintptr_t *)shared->totals.cursor = (uintptr_t)totals_end;
	worker->replayed = shared->actual;
	totals_run(&worker->replayed, worker->updates);
	corelend_replace_placeholders(&shared->commit.machine, &worker->replayed,
				      shared->job.placeholder);
	replace_on_stack();
	for (size_t index = 0; index < CORELEND_LOOP_FRAME_TOTALS; index++) {
		struct corelend_loop_range total = shared->job.frame_totals[index];

		copy_bytes((void *)total.start, shared->totals.frame[index],
			   total.end - total.start);
	}
	/* The job may have tested the flags, and has not seen a new one. */
	return *mxcsr_of(&worker->replayed) == *mxcsr_of(&shared->actual);
}

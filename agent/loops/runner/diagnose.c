// SPDX-License-Identifier: MIT
/*
 * A job can fail for want of a better guess, and each kind has a remedy: a page that was opened in
 * vain is not opened ahead again, a page that keeps changing is predicted, and anything else may be
 * mended by a longer warm-up. It can also fail for want of one of struct remedies. Those make jobs
 * slower, and so are taken up one by one. What no remedy mends is a dependence, and the last cause
 * stands.
 */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "agent/loops/runner/libc.h"
#include "agent/loops/runner/machine.h"
#include "agent/loops/runner/rounds.h"
#include "common/clock.h"

/* Reserves grow fourfold whenever one is used up. glibc maps any larger block apart. */
#define FIRST_RESERVE (1UL << 20)
#define LARGEST_RESERVE (30UL << 20)

/* The program waits for a bridge with its signals blocked. */
#define LONGEST_BRIDGE (20 * MILLISECOND)

/* The program is parked meanwhile. */
#define SEARCH_TIME (500 * MICROSECOND)

/* Bytes are tracked at once if a warm-up would take this long to fill a page, or this part of a pass. */
#define SLOW_WARMUP (2 * MILLISECOND)
#define WARMUPS_PER_PASS 24

/* A column's pages are at least so many, and their first bytes are mostly equal. */
#define SHORTEST_COLUMN 32
#define PAGE_START_BYTES 64

/* A warm-up of fewer iterations than this is doubled, and a longer one grows fourfold. */
#define SHORT_WARMUP 4

static void blame(struct level *level, enum loop_outcome outcome, const char *cause)
{
	level->record.outcome = outcome;
	snprintf(level->record.cause, sizeof(level->record.cause), "%s", cause);
}

/*
 * One failure among successes is a rare dependence, which no warm-up helps. But a single iteration
 * may be too few for only some rows, since a hook can lie in the middle of a row's work.
 */
static void lengthen_warmup(struct level *level, const struct corelend_loop_job *job)
{
	uint64_t warmup = job->snapshot_hits - job->start.hits;

	if (level->failures++ || !level->record.committed_jobs || warmup == 1)
		level->values.warmup_shift += warmup < SHORT_WARMUP ? 1 : 2;
}

static bool watch(struct level *level, uintptr_t page)
{
	uintptr_t stack = level->plain_stack & ~(PAGE_BYTES - 1);

	if (page - stack < STACK_IMAGES * PAGE_BYTES || level->watched_count == WATCHED_PAGES ||
	    is_among(page, level->watched, level->watched_count))
		return false;
	level->watched[level->watched_count++] = page;
	return true;
}

static bool take_up(bool *remedy)
{
	bool is_new = !*remedy;

	*remedy = true;
	return is_new;
}

static bool defer_calls(struct remedies *remedies)
{
	if (!remedies->defers_calls)
		overlays_invalidate();
	return take_up(&remedies->defers_calls);
}

/* Each of these returns whether it has taken up a remedy. */
static bool remedy_calls(struct remedies *remedies, const struct corelend_loop_answer *answer)
{
	size_t reserve_bytes = remedies->reserve_bytes;

	remedies->has_used_calls |= answer->has_allocated || answer->has_calls;
	if (answer->ending == CORELEND_ENDING_NO_HEAP)
		remedies->reserve_bytes = MIN(4 * reserve_bytes, LARGEST_RESERVE);
	if (answer->has_allocated && !reserve_bytes && overlays_libc())
		remedies->reserve_bytes = FIRST_RESERVE;
	if (answer->ending != CORELEND_ENDING_SYSTEM_CALL ||
	    (answer->system_call != SYS_write && answer->system_call != SYS_openat))
		return remedies->reserve_bytes != reserve_bytes;
	remedies->has_used_calls = true;
	return defer_calls(remedies) |
	       (answer->system_call == SYS_openat && take_up(&remedies->reads_files)) |
	       (remedies->reserve_bytes != reserve_bytes);
}

/* The generated code needs BMI2. */
static bool can_rewrite(void)
{
	return __builtin_cpu_supports("bmi2");
}

static bool remedy_total(struct level *level, struct total_hint hint)
{
	hint.stack_pointer = level->plain_stack + CORELEND_LOOP_STUB_STACK;
	hint.frame_pointer = runner.control.machine.registers[REG_RBP];
	if (level->remedies.has_no_totals || !can_rewrite() || !libc_find() ||
	    !totals_add(runner.program, level->loop, &level->remedies.totals, &hint))
		return false;
	overlays_invalidate();
	return true;
}

/* One that has been steady so far, such as a count or the index of a maximum, would spoil a long job. */
static void add_further_totals(struct level *level)
{
	uint64_t deadline_ns = monotonic_ns() + SEARCH_TIME;
	uint64_t dead = (uint16_t)level->loop->dead_registers | 1 << REG_RSP |
			level->loop->dead_vectors << CORELEND_LOOP_LOW_PARTS;

	for (unsigned int part = 0;
	     part < CORELEND_LOOP_UPPER_PARTS && monotonic_ns() < deadline_ns; part++)
		if (!((dead | level->remedies.totals.parts) >> part & 1))
			remedy_total(level, (struct total_hint){ .parts = 1UL << part,
								 .is_optional = true });
}

static bool remedy_registers(struct level *level, struct corelend_machine *snapshot)
{
	uint64_t parts = machine_differing_parts(&runner.control.machine, snapshot, level->loop);
	bool has_any = parts && remedy_total(level, (struct total_hint){ .parts = parts });

	for (uint64_t rest = has_any || powerof2(parts) ? 0 : parts; rest; rest &= rest - 1)
		has_any |= remedy_total(level, (struct total_hint){ .parts = rest & -rest });
	if (has_any)
		add_further_totals(level);
	return has_any;
}

static bool remedy_leftovers(struct level *level)
{
	return level->remedies.has_used_calls && level->iteration_ns < LONGEST_BRIDGE &&
	       take_up(&level->remedies.bridges);
}

static bool remedy_page(struct remedies *remedies, uintptr_t opener)
{
	if (!opener || !can_rewrite() || remedies->opener_count == CORELEND_LOOP_OPENERS ||
	    is_among(opener, remedies->openers, remedies->opener_count))
		return false;
	remedies->openers[remedies->opener_count++] = opener;
	return true;
}

static bool has_many_conflicts(const struct corelend_loop_answer *answer)
{
	return answer->conflict_count == CORELEND_LOOP_CONFLICTS;
}

/* Pages that differ from their start have been computed anew, as in a time step. */
static bool has_columns(const struct corelend_loop_answer *answer)
{
	size_t count = 0;

	for (size_t index = 0; index < CORELEND_LOOP_CONFLICTS; index++)
		count += answer->conflicts[index].address % PAGE_BYTES >= PAGE_START_BYTES;
	return count > CORELEND_LOOP_CONFLICTS / 2 && answer->shared_pages >= SHORTEST_COLUMN;
}

/* Tracking bytes slows a job most, so a longer warm-up gets its chances first. */
static bool needs_bytes(const struct level *level, const struct corelend_loop_answer *answer)
{
	double slow_ns = fmin(SLOW_WARMUP, level_pass_ns(level) / WARMUPS_PER_PASS);

	if (level->remedies.opener_count)
		return true;
	if (has_many_conflicts(answer))
		return has_columns(answer);
	return level->failures >= 2 || answer->busy_ns > slow_ns * MAX(answer->written_pages, 1);
}

static bool remedy_conflict(struct level *level, const struct corelend_loop_answer *answer,
			    const struct corelend_loop_conflict *conflict)
{
	if (conflict->address >= runner.stack.start && conflict->address < runner.stack.end)
		return remedy_total(level,
				    (struct total_hint){ .stack_address = conflict->address }) ||
		       remedy_leftovers(level);
	switch (conflict->kind) {
	case CORELEND_CONFLICT_BYTES:
	case CORELEND_CONFLICT_DEFERRED:
		if (has_many_conflicts(answer))
			return false;
		/* What libc has changed in the middle of an iteration, it changes back. */
		if (libc_has(conflict->instruction))
			return watch(level, conflict->address & ~(PAGE_BYTES - 1)) ||
			       remedy_leftovers(level);
		return (conflict->instruction &&
			remedy_total(level,
				     (struct total_hint){
					     .instruction = conflict->instruction })) ||
		       watch(level, conflict->address & ~(PAGE_BYTES - 1)) ||
		       remedy_leftovers(level);
	case CORELEND_CONFLICT_READ:
	case CORELEND_CONFLICT_PREDICTED:
		return needs_bytes(level, answer) &&
		       remedy_page(&level->remedies, conflict->instruction);
	default:
		return false;
	}
}

/* The first job is predicted from two observations, which cannot show that. */
static bool remedy_curves(struct level *level)
{
	static struct corelend_loop_state unused;

	return rounds.observations > 2 &&
	       machine_predict(&unused, rounds.first, observation(1), observation(0), 0) &&
	       take_up(&level->has_curves);
}

/* The analysis only guesses where the frame is, and who else uses it. Jobs end where it was wrong. */
static void doubt_totals(struct level *level, const struct corelend_loop_answer *answer)
{
	if (!level->remedies.totals.deferral_count || level->record.committed_jobs ||
	    !level->failures ||
	    (answer->ending != CORELEND_ENDING_UNTRACKED &&
	     answer->ending != CORELEND_ENDING_UNUSABLE))
		return;
	level->remedies.totals = (struct totals){ 0 };
	level->remedies.has_no_totals = true;
	overlays_invalidate();
}

/* What a job calls shows only once functions are taken over, so that is tried after any failure. */
static bool take_remedies(struct level *level, struct corelend_loop_answer *answer,
			  bool is_register)
{
	struct remedies *remedies = &level->remedies;
	size_t count = MIN(answer->conflict_count, CORELEND_LOOP_CONFLICTS);
	size_t opener_count = remedies->opener_count;
	bool has_any = remedy_calls(remedies, answer);

	if (can_rewrite())
		defer_calls(remedies);
	if (answer->has_snapshot && remedy_curves(level))
		return true;
	doubt_totals(level, answer);
	if (is_register)
		return remedy_registers(level, &answer->snapshot) || has_any ||
		       remedy_leftovers(level);
	for (size_t index = has_any ? count : 0; index < count; index++)
		has_any |= remedy_conflict(level, answer, &answer->conflicts[index]);
	if (remedies->opener_count && !opener_count)
		level->values.warmup_shift = 0;
	return has_any;
}

static void diagnose_memory(struct level *level, const struct corelend_loop_worker *worker,
			    bool is_remedied)
{
	const struct corelend_loop_answer *answer = &worker->answer;
	size_t count = MIN(answer->conflict_count, CORELEND_LOOP_CONFLICTS), dependences = 0;
	uintptr_t pages[CORELEND_LOOP_CONFLICTS] = { 0 }, cause = 0;
	bool watches = false, is_predicted = false, is_new = false, is_random = false;

	for (size_t index = 0; index < count; index++) {
		const struct corelend_loop_conflict *conflict = &answer->conflicts[index];

		pages[index] = conflict->address & ~(PAGE_BYTES - 1);
		if (conflict->kind == CORELEND_CONFLICT_GUESSED) {
			is_new = level->exact_count < CORELEND_LOOP_EXACT_PAGES;
			level->exact[level->exact_count++ % CORELEND_LOOP_EXACT_PAGES] =
				pages[index];
			continue;
		}
		cause = cause ?: conflict->address;
		dependences += conflict->kind == CORELEND_CONFLICT_BYTES;
		is_random |= libc_is_generator(conflict->instruction);
		is_predicted |= conflict->kind == CORELEND_CONFLICT_PREDICTED ||
				conflict->kind == CORELEND_CONFLICT_BYTES;
		/* So many are the program's data, and not its counters. */
		if (count < CORELEND_LOOP_CONFLICTS && !is_remedied &&
		    is_among(pages[index], level->last_conflicts, CORELEND_LOOP_CONFLICTS))
			watches |= watch(level, pages[index]);
	}
	memcpy(level->last_conflicts, pages, sizeof(pages));
	level->record.outcome = LOOP_MEMORY;
	program_describe_address(runner.program, cause ?: pages[0], level->record.cause,
				 sizeof(level->record.cause));
	if (is_random)
		blame(level, LOOP_GENERATOR, "");
	if ((is_random || dependences == CORELEND_LOOP_CONFLICTS) && !level->record.committed_jobs)
		level->failures = MOST_FAILURES;
	if (watches)
		level->values.warmup_shift = 0;
	else if (is_predicted && !is_remedied)
		lengthen_warmup(level, &worker->job);
	else
		level->failures += !is_remedied && (cause || !is_new);
}

void diagnose(struct corelend_loop_worker *worker, const char *reg)
{
	const struct corelend_loop_answer *answer = &worker->answer;
	struct level *level = rounds.level;
	bool is_remedied = take_remedies(level, &worker->answer, reg);
	char number[16];

	if (is_remedied) {
		level->failures = 0;
		rounds.remedied_ns = monotonic_ns();
	}
	if (reg) {
		blame(level, LOOP_REGISTER, reg);
		if (!is_remedied)
			lengthen_warmup(level, &worker->job);
		return;
	}
	if (answer->conflict_count) {
		diagnose_memory(level, worker, is_remedied);
		return;
	}
	snprintf(number, sizeof(number), "%u", answer->system_call);
	if (answer->ending == CORELEND_ENDING_SYSTEM_CALL)
		blame(level, LOOP_SYSTEM_CALL, number);
	else if (answer->ending == CORELEND_ENDING_UNTRACKED)
		blame(level, LOOP_UNTRACKED, "");
	else if (level->record.outcome == LOOP_UNTRIED)
		blame(level,
		      answer->ending == CORELEND_ENDING_EXIT ? LOOP_TOO_SHORT : LOOP_UNPREDICTABLE,
		      "");
	level->failures += !is_remedied;
}

void diagnose_bridge(const struct corelend_loop_answer *answer)
{
	for (size_t index = 0; index < MIN(answer->conflict_count, CORELEND_LOOP_CONFLICTS);
	     index++)
		if (answer->conflicts[index].kind != CORELEND_CONFLICT_MAPPING)
			remedy_page(&rounds.level->remedies, answer->conflicts[index].instruction);
}

void diagnose_success(const struct corelend_loop_worker *worker)
{
	struct remedies *remedies = &rounds.level->remedies;

	remedy_calls(remedies, &worker->answer);
	if (remedies->defers_calls && !remedies->has_used_calls) {
		remedies->defers_calls = false;
		overlays_invalidate();
	}
}

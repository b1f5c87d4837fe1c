// SPDX-License-Identifier: MIT
/* Chooses among struct remedies. Each makes jobs slower, so it is taken up only after a failure. */
#include <sys/param.h>
#include <sys/syscall.h>

#include "agent/loops/runner/libc.h"
#include "agent/loops/runner/machine.h"
#include "agent/loops/runner/rounds.h"
#include "common/clock.h"

/* Reserves grow fourfold whenever one is used up. */
#define FIRST_RESERVE (1UL << 20)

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

/* An array shows by so many failures. The estimate of its end is rough, and may be wrong. */
#define RISING_FAILURES 3
#define MOST_PAUSES 3

static bool remedy_counter(struct level *level, uintptr_t page)
{
	uintptr_t stack = level->plain_stack & ~(PAGE_BYTES - 1);

	if (page - stack < STACK_IMAGES * PAGE_BYTES || level->watched_count == WATCHED_PAGES ||
	    is_among(page, level->watched, level->watched_count))
		return false;
	level->watched[level->watched_count++] = page;
	level->values.warmup_shift = 0;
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
	remedies->streams = answer->streams;
	if (answer->ending == CORELEND_ENDING_NO_HEAP)
		remedies->reserve_bytes = MIN(4 * reserve_bytes, CORELEND_LARGEST_RESERVE);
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

/* One that has gone leaves a watchpoint on other data, at which jobs end. */
static bool remedy_stack_stream(struct remedies *remedies,
				const struct corelend_loop_answer *answer)
{
	bool is_new = answer->stack_stream && !remedies->stack_stream;

	if (is_new || answer->ending == CORELEND_ENDING_UNUSABLE)
		remedies->stack_stream = answer->stack_stream;
	remedies->has_used_calls |= is_new;
	return is_new;
}

/* The generated code needs BMI2. */
static bool can_rewrite(void)
{
	return __builtin_cpu_supports("bmi2");
}

static bool remedy_total(struct level *level, struct total_hint hint)
{
	hint.stack_pointer = level->plain_stack + CORELEND_LOOP_STUB_STACK;
	hint.is_optional |= level->record.committed_jobs > 0;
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
	uint64_t live = machine_live_parts(level->loop);

	for (unsigned int part = 0;
	     part < CORELEND_LOOP_UPPER_PARTS && monotonic_ns() < deadline_ns; part++)
		if ((live & ~level->remedies.totals.parts) >> part & 1)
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

/*
 * The page of the loop's frame cannot be tracked by the byte. If job after job fails further up in
 * it, the loop is filling an array, and no job is made until that has reached the next page.
 */
static bool remedy_frame_array(struct level *level, uintptr_t address)
{
	struct frame_array *array = &level->remedies.frame_array;
	uint64_t hits = observation(0)->hits, iterations;

	if (!array->failures || address <= array->last || hits <= array->first_hits) {
		array->first = address;
		array->first_hits = hits;
		array->failures = 0;
	}
	array->last = address;
	if (++array->failures < RISING_FAILURES || array->pauses == MOST_PAUSES ||
	    address - array->first < hits - array->first_hits)
		return false;
	iterations = (PAGE_BYTES - address % PAGE_BYTES) * (hits - array->first_hits) /
		     (address - array->first);
	*array = (struct frame_array){ .end_hits = hits + iterations, .pauses = array->pauses + 1 };
	level->values.warmup_shift = level->attempts = 0;
	return true;
}

static bool remedy_conflict(struct level *level, const struct corelend_loop_answer *answer,
			    const struct corelend_loop_conflict *conflict)
{
	uintptr_t page = conflict->address & ~(PAGE_BYTES - 1);

	if (conflict->address >= runner.stack.start && conflict->address < runner.stack.end) {
		if (remedy_total(level,
				 (struct total_hint){ .stack_address = conflict->address }) ||
		    remedy_leftovers(level))
			return true;
		if (page <= level->plain_stack + CORELEND_LOOP_STUB_STACK)
			return remedy_frame_array(level, conflict->address);
	}
	switch (conflict->kind) {
	case CORELEND_CONFLICT_BYTES:
	case CORELEND_CONFLICT_DEFERRED:
		if (has_many_conflicts(answer))
			return false;
		/* A prediction costs nothing, and also serves for what an iteration changes back. */
		return remedy_counter(level, page) ||
		       (conflict->instruction && !libc_has(conflict->instruction) &&
			remedy_total(level,
				     (struct total_hint){
					     .instruction = conflict->instruction })) ||
		       remedy_leftovers(level);
	case CORELEND_CONFLICT_READ:
	case CORELEND_CONFLICT_PREDICTED:
		if (!has_many_conflicts(answer) && !level->remedies.opener_count &&
		    is_among(page, level->last_conflicts, CORELEND_LOOP_CONFLICTS) &&
		    remedy_counter(level, page))
			return true;
		return needs_bytes(level, answer) &&
		       remedy_page(&level->remedies, conflict->instruction);
	case CORELEND_CONFLICT_GUESSED:
		/* That instruction is slow already, and reads among what the program writes. */
		return is_among(conflict->instruction, level->remedies.accesses,
				level->remedies.access_count) &&
		       remedy_page(&level->remedies, conflict->instruction);
	default:
		return false;
	}
}

/* The first job is predicted from two observations, which cannot show that. */
static bool remedy_curves(struct level *level)
{
	static struct corelend_loop_state unused;

	return !level->has_curves && rounds.observations > 2 &&
	       machine_predict(&unused, rounds.first, observation(1), observation(0), 0) &&
	       take_up(&level->has_curves);
}

void remedies_drop_totals(struct remedies *remedies)
{
	remedies->totals = (struct totals){ 0 };
	remedies->has_no_totals = true;
	overlays_invalidate();
}

/* The analysis only guesses where the frame is, and who else uses it. Jobs end where it was wrong. */
static void doubt_totals(struct level *level, const struct corelend_loop_answer *answer)
{
	if (!level->remedies.totals.deferral_count || level->record.committed_jobs ||
	    !level->failures ||
	    (answer->ending != CORELEND_ENDING_UNTRACKED &&
	     answer->ending != CORELEND_ENDING_UNUSABLE))
		return;
	remedies_drop_totals(&level->remedies);
}

/* What a job calls shows only once functions are taken over, so that is tried after any failure. */
bool remedies_take(struct level *level, struct corelend_loop_answer *answer, bool is_register)
{
	struct remedies *remedies = &level->remedies;
	size_t count = count_conflicts(answer);
	size_t opener_count = remedies->opener_count;
	bool has_any = remedy_calls(remedies, answer);

	has_any |= remedy_stack_stream(remedies, answer);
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
	if (remedies->opener_count && !opener_count && !remedies->bridges)
		level->values.warmup_shift = 0;
	return has_any;
}

bool remedies_add_exact(struct level *level, uintptr_t page)
{
	level->exact[level->exact_count++ % CORELEND_LOOP_EXACT_PAGES] = page;
	return level->exact_count <= CORELEND_LOOP_EXACT_PAGES;
}

void remedies_after_bridge(const struct corelend_loop_worker *helper)
{
	for (size_t index = 0; index < count_conflicts(&helper->answer); index++) {
		const struct corelend_loop_conflict *conflict = &helper->answer.conflicts[index];

		if (!helper->job.flush)
			remedies_add_exact(rounds.level, conflict->address & ~(PAGE_BYTES - 1));
		else if (conflict->kind != CORELEND_CONFLICT_MAPPING)
			remedy_page(&rounds.level->remedies, conflict->instruction);
	}
}

void remedies_after_delay(const struct corelend_loop_answer *answer)
{
	remedy_calls(&rounds.level->remedies, answer);
}

void remedies_after_success(const struct corelend_loop_worker *worker)
{
	struct remedies *remedies = &rounds.level->remedies;

	remedy_calls(remedies, &worker->answer);
	if (remedies->defers_calls && !remedies->has_used_calls) {
		remedies->defers_calls = false;
		overlays_invalidate();
	}
}

/* How they are stored. The bits below these are the parts of the machine that hold totals. */
enum stored_remedy {
	STORED_CALLS = CORELEND_LOOP_PARTS,
	STORED_FILES,
	STORED_HEAP,
	STORED_BRIDGES,
	STORED_CURVES,
	STORED_FLUSHES,
};

static uint64_t bit(unsigned int number, bool is_set)
{
	return (uint64_t)is_set << number;
}

void remedies_store(struct level *level)
{
	const struct remedies *remedies = &level->remedies;

	level->values.remedies =
		remedies->totals.parts | bit(STORED_CALLS, remedies->has_used_calls) |
		bit(STORED_FILES, remedies->reads_files) |
		bit(STORED_HEAP, remedies->reserve_bytes) | bit(STORED_BRIDGES, remedies->bridges) |
		bit(STORED_CURVES, level->has_curves) | bit(STORED_FLUSHES, level->flushes) |
		(level->is_early ? LOOP_IS_EARLY : 0);
}

/* Each passes the same tests as after a failure, so a wrong one costs only speed. */
void remedies_recall(struct level *level)
{
	uint64_t stored = level->values.remedies, parts = stored & machine_live_parts(level->loop);
	struct remedies *remedies = &level->remedies;

	level->values.remedies = 0;
	level->has_curves = stored >> STORED_CURVES & 1;
	level->flushes = stored >> STORED_FLUSHES & 1;
	if (parts)
		remedy_total(level, (struct total_hint){ .parts = parts });
	if (!(stored >> STORED_CALLS & 1) || !can_rewrite())
		return;
	defer_calls(remedies);
	remedies->has_used_calls = true;
	remedies->reads_files = stored >> STORED_FILES & 1;
	if (stored >> STORED_HEAP & 1 && overlays_libc())
		remedies->reserve_bytes = FIRST_RESERVE;
	if (stored >> STORED_BRIDGES & 1)
		remedy_leftovers(level);
}

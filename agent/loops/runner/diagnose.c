// SPDX-License-Identifier: MIT
/*
 * A job can fail for want of a better guess, and each kind has a remedy: a page that was opened in
 * vain is not opened ahead again, and what remedies.c does not mend, a longer warm-up may. What no
 * remedy mends is a dependence, and the last cause stands.
 */
#include <stdio.h>
#include <string.h>

#include "agent/loops/runner/libc.h"
#include "agent/loops/runner/rounds.h"
#include "common/clock.h"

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

static void diagnose_memory(struct level *level, const struct corelend_loop_worker *worker,
			    bool is_remedied)
{
	const struct corelend_loop_answer *answer = &worker->answer;
	size_t count = count_conflicts(answer), dependences = 0;
	uintptr_t pages[CORELEND_LOOP_CONFLICTS] = { 0 }, cause = 0;
	bool is_predicted = false, is_new = false;

	for (size_t index = 0; index < count; index++) {
		const struct corelend_loop_conflict *conflict = &answer->conflicts[index];

		pages[index] = conflict->address & ~(PAGE_BYTES - 1);
		if (conflict->kind == CORELEND_CONFLICT_GUESSED) {
			is_new = remedies_add_exact(level, pages[index]);
			continue;
		}
		cause = cause ?: conflict->address;
		dependences += conflict->kind == CORELEND_CONFLICT_BYTES;
		is_predicted |= conflict->kind == CORELEND_CONFLICT_PREDICTED ||
				conflict->kind == CORELEND_CONFLICT_BYTES;
	}
	memcpy(level->last_conflicts, pages, sizeof(pages));
	level->record.outcome = LOOP_MEMORY;
	program_describe_address(runner.program, cause ?: pages[0], level->record.cause,
				 sizeof(level->record.cause));
	if (dependences == CORELEND_LOOP_CONFLICTS && !level->record.committed_jobs)
		level->failures = MOST_FAILURES;
	if (is_predicted && !is_remedied)
		lengthen_warmup(level, &worker->job);
	else
		level->failures += !is_remedied && (cause || !is_new);
}

static bool has_drawn(const struct corelend_loop_answer *answer)
{
	size_t count = count_conflicts(answer);

	while (count && !libc_is_generator(answer->conflicts[count - 1].instruction))
		count--;
	return count;
}

void diagnose(struct corelend_loop_worker *worker, const char *reg)
{
	const struct corelend_loop_answer *answer = &worker->answer;
	struct level *level = rounds.level;
	bool is_remedied;
	char number[16];

	if (!level->record.committed_jobs && has_drawn(answer)) {
		blame(level, LOOP_GENERATOR, "");
		level->failures = MOST_FAILURES;
		return;
	}
	is_remedied = remedies_take(level, &worker->answer, reg);
	if (is_remedied) {
		level->failures = rounds.parks = 0;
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

// SPDX-License-Identifier: MIT
/* Keeps one overlay up to date with a loop's remedies, and gives each worker a copy. */
#include <string.h>

#include "agent/loops/runner/libc.h"
#include "agent/loops/runner/rounds.h"
#include "common/hash.h"

#define MOST_RELATED 16

static struct corelend_loop_overlay overlay;

/* What it was built for. The generation changes with anything but a further access. */
static const struct level *built_level;
static bool has_totals;
static uint64_t generation;

static uint64_t hash_overlay(void)
{
	uint64_t hash = hash_bytes(HASH_START, overlay.pages,
				   overlay.page_count * sizeof(*overlay.pages));

	for (size_t index = 0; index < overlay.page_count; index++) {
		const uint64_t *words = (const void *)overlay.contents[index].worker;

		for (size_t word = 0; word < PAGE_BYTES / sizeof(*words); word++)
			hash = (hash ^ hash >> 32 ^ words[word]) * HASH_PRIME;
	}
	return hash ?: 1;
}

/* A commit calls those functions, so the loop must not be in the middle of one. */
const struct libc *overlays_libc(void)
{
	const struct level *level = rounds.level;

	return level->remedies.defers_calls && !libc_has(level->loop->site) ? libc_find() : NULL;
}

/* A worker remaps the generated code only if the version differs. */
static bool build(const struct level *level, bool extends)
{
	const struct remedies *remedies = &level->remedies;
	const struct libc *libc = overlays_libc();
	struct overlay_request request = {
		.loop = level->loop,
		.totals = has_totals ? &remedies->totals : NULL,
		.accesses = remedies->accesses,
		.access_count = remedies->access_count,
		.worker = runner.worker_address,
		.placeholder = runner.placeholder,
		.extends = extends,
	};

	if (libc) {
		request.functions = libc->functions;
		request.function_count = libc->function_count;
		request.buffer_tests = libc->buffer_tests;
		request.buffer_test_count = libc->buffer_test_count;
	} else if (has_totals && remedies->totals.deferral_count && libc_find()) {
		request.functions = libc_find()->functions;
		request.function_count = libc_find()->context_count;
	}
	if (!overlay_build(runner.program, &request, &overlay))
		return false;
	overlay.version = hash_overlay();
	return true;
}

void overlays_give(struct worker *worker)
{
	struct corelend_loop_overlay *copy = &worker->shared->overlay;

	if (copy->version == overlay.version && worker->overlay_generation == generation)
		return;
	worker->overlay_generation = generation;
	memcpy(copy, &overlay, (char *)&overlay.points[overlay.point_count] - (char *)&overlay);
	memcpy(copy->pages, overlay.pages, sizeof(overlay.pages));
	memcpy(copy->contents, overlay.contents, overlay.page_count * sizeof(*overlay.contents));
}

void overlays_invalidate(void)
{
	built_level = NULL;
}

/* What cannot be built is given up, the likeliest cause first. */
static bool drop_remedy(struct remedies *remedies)
{
	if (remedies->access_count) {
		remedies->access_count = 0;
	} else if (has_totals && remedies->totals.deferral_count) {
		remedies_drop_totals(remedies);
	} else if (remedies->defers_calls) {
		remedies->defers_calls = remedies->bridges = false;
		remedies->reserve_bytes = 0;
	} else {
		return false;
	}
	return true;
}

bool overlays_prepare(bool defers_totals)
{
	struct level *level = rounds.level;

	if (built_level == level && has_totals == defers_totals)
		return true;
	generation++;
	has_totals = defers_totals;
	built_level = NULL;
	while (!build(level, false))
		if (!drop_remedy(&level->remedies))
			return false;
	built_level = level;
	return true;
}

/* Each build takes some hundreds of microseconds, so it adds what will probably be asked for next. */
static bool add_access(struct remedies *remedies, uintptr_t instruction)
{
	size_t old_count = remedies->access_count, count;
	uintptr_t related[MOST_RELATED];

	if (old_count == MOST_ACCESSES)
		return false;
	remedies->accesses[remedies->access_count++] = instruction;
	count = program_find_related(runner.program, instruction, related,
				     MIN(MOST_RELATED, (MOST_ACCESSES - old_count) / 4));
	for (size_t index = 0; index < count; index++)
		if (!is_among(related[index], remedies->accesses, old_count))
			remedies->accesses[remedies->access_count++] = related[index];
	if (build(built_level, true))
		return true;
	remedies->access_count = old_count + 1;
	if (count && build(built_level, true))
		return true;
	remedies->refused_access = instruction;
	remedies->access_count = old_count;
	if (!build(built_level, true))
		overlays_invalidate();
	return false;
}

static void extend(struct worker *worker, uintptr_t instruction)
{
	struct remedies *remedies = &rounds.level->remedies;

	if (built_level && worker->overlay_generation == generation &&
	    instruction != remedies->refused_access &&
	    (is_among(instruction, remedies->accesses, remedies->access_count) ||
	     add_access(remedies, instruction)))
		overlays_give(worker);
}

void overlays_serve(void)
{
	for (struct worker *worker; (worker = workers_find_asking());) {
		extend(worker, worker->shared->asked);
		worker_reply(worker);
	}
}

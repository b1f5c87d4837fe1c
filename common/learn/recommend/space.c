// SPDX-License-Identifier: MIT
#include "common/learn/recommend/space.h"

#include <math.h>
#include <sys/param.h>

#include "common/knobs.h"
#include "common/units.h"

/* What two configurations still share when they differ wholly in one knob. */
#define SHARED_ACROSS_CAPACITY 0.8
#define SHARED_ACROSS_BUDGET 0.6
#define SHARED_ACROSS_OTHERS 0.4

static const uint32_t budgets[] = { 2, 5, 16 };

struct listing {
	const struct search_bounds *bounds;
	const struct corelend_settings *settings;
	struct corelend_knobs *columns;
	size_t count;
};

static void add(struct listing *listing, const struct corelend_knobs *knobs)
{
	if (listing->columns)
		listing->columns[listing->count] = *knobs;
	listing->count++;
}

static void vary_placement(struct listing *listing, struct corelend_knobs knobs)
{
	add(listing, &knobs);
	if (!(listing->settings->flags & CORELEND_RUN_AUTO_PLACEMENT))
		return;
	for (knobs.placement++; knobs.placement < CORELEND_PLACEMENT_COUNT; knobs.placement++)
		add(listing, &knobs);
}

/* 2, 3, 4, 6, 8, 12 and so on, but never past @cpus without stopping there. */
static unsigned int next_limit(unsigned int limit, unsigned int cpus)
{
	unsigned int next = powerof2(limit) ? limit + limit / 2 : limit + limit / 3;

	return limit < cpus ? MIN(next, cpus) : next;
}

static void vary_threads(struct listing *listing, struct corelend_knobs knobs)
{
	const struct search_bounds *bounds = listing->bounds;

	vary_placement(listing, knobs);
	/* A lock admits one thread at a time under any limit. */
	if (knob_is_fixed(listing->settings, CORELEND_KNOB_THREADS) ||
	    knobs.backend == CORELEND_BACKEND_LOCK)
		return;
	for (knobs.threads = 2; knobs.threads < bounds->threads && knobs.threads <= bounds->cpus;
	     knobs.threads = next_limit(knobs.threads, bounds->cpus))
		vary_placement(listing, knobs);
}

static void vary_hardware(struct listing *listing, struct corelend_knobs knobs)
{
	bool budget_fixed = knob_is_fixed(listing->settings, CORELEND_KNOB_BUDGET);
	bool capacity_fixed = knob_is_fixed(listing->settings, CORELEND_KNOB_CAPACITY);

	vary_threads(listing, knobs);
	if (!backend_uses_hardware(knobs.backend))
		return;
	for (size_t index = 0; index < (budget_fixed ? 1 : ARRAY_SIZE(budgets)); index++) {
		struct corelend_knobs varied = knobs;

		if (!budget_fixed) {
			varied.budget = budgets[index];
			vary_threads(listing, varied);
		}
		while (!capacity_fixed && ++varied.capacity < CORELEND_CAPACITY_COUNT)
			vary_threads(listing, varied);
	}
}

size_t space_enumerate(const struct search_bounds *bounds, const struct corelend_settings *settings,
		       struct corelend_knobs *columns)
{
	struct listing listing = { bounds, settings, columns, 0 };
	bool backend_free = bounds->backends && !knob_is_fixed(settings, CORELEND_KNOB_BACKEND);
	struct corelend_knobs knobs = settings->knobs;

	/* One thread at a time runs uninstrumented, so that back ends make no difference to it. */
	if (knobs.threads == 1) {
		vary_placement(&listing, knobs);
		return listing.count;
	}
	vary_hardware(&listing, knobs);
	for (uint32_t backend = 1; backend_free && backend < CORELEND_BACKEND_COUNT; backend++) {
		knobs.backend = backend;
		if (backend != CORELEND_BACKEND_DEFAULT && bounds->backends & (1U << backend))
			vary_hardware(&listing, knobs);
	}
	if (!knob_is_fixed(settings, CORELEND_KNOB_THREADS)) {
		knobs.backend = backend_free ? CORELEND_BACKEND_LOCK : settings->knobs.backend;
		knobs.threads = 1;
		vary_placement(&listing, knobs);
	}
	return listing.count;
}

unsigned int space_admitted(const struct search_bounds *bounds, const struct corelend_knobs *knobs)
{
	return MAX(1, knobs->threads ? MIN(knobs->threads, bounds->threads) : bounds->threads);
}

static double likeness(double shared, double closeness)
{
	return shared + (1 - shared) * closeness;
}

static double closeness(unsigned int one, unsigned int other)
{
	return exp(-fabs(log2(MAX(one, 1)) - log2(MAX(other, 1))));
}

double space_similarity(const struct search_bounds *bounds, const struct corelend_knobs *one,
			const struct corelend_knobs *other)
{
	return likeness(SHARED_ACROSS_OTHERS, one->backend == other->backend) *
	       likeness(SHARED_ACROSS_OTHERS,
			closeness(space_admitted(bounds, one), space_admitted(bounds, other))) *
	       likeness(SHARED_ACROSS_OTHERS, one->placement == other->placement) *
	       likeness(SHARED_ACROSS_BUDGET, closeness(one->budget, other->budget)) *
	       likeness(SHARED_ACROSS_CAPACITY, one->capacity == other->capacity);
}

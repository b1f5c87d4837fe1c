// SPDX-License-Identifier: MIT
/*
 * The workloads that the recommender knows before it has met any: every combination of a few
 * traits, each run through a bottleneck model of the back ends. Being a function of the thread and
 * CPU counts, it fits any machine with no profiling.
 *
 * A configuration's throughput is the lesser of what its threads can do side by side and what its
 * serial section lets through. The figures need only be right enough to order the trials, since
 * what is chosen is always something that was measured.
 */
#include "common/learn/recommend/prior.h"

#include <math.h>

#include "common/knobs.h"
#include "common/units.h"

/* Moving a cache line between cores. */
#define TRANSFER_NS 40.0

/* Hardware transactions outgrow the cache at about this many accesses. */
#define HARDWARE_CAPACITY 2000.0

/* What each thread beyond the CPUs' number costs, as a power: lock holders get preempted. */
#define CROWDING_EXPONENT 0.25

/* What is left of the throughput of threads that wait for each other, when they take long turns. */
#define COUPLED_SHARE 0.2

/* What packing threads together gains, and spreading them loses, if they share most data. */
#define PLACEMENT_EFFECT 0.1

static const double bodies_ns[] = { 5, 50, 500, 5000 };
static const double access_spacings_ns[] = { 1, 10, 200 };
static const double outside_ratios[] = { 0.1, 3 };
static const double update_shares[] = { 0.1, 1 };
static const double overlaps[] = { 0.002, 0.05, 0.7 };
static const double turn_shares[] = { 1, COUPLED_SHARE };

/**
 * struct workload - one row
 * @body_ns: how long a transaction takes uninstrumented
 * @accesses: how many shared words it touches
 * @outside_ns: how long a thread works between transactions
 * @updates: the share of transactions that write
 * @overlap: the chance that one writer conflicts with one other transaction
 * @turn_share: what is left of its throughput when threads take long turns
 */
struct workload {
	double body_ns, accesses, outside_ns, updates, overlap, turn_share;
};

/**
 * struct costs - a back end
 * @fixed_ns: to begin and commit
 * @access_ns: for each access
 * @serial_transfers: cache line transfers for which a commit that writes holds up all others
 * @abort_factor: scales the chance that a conflict ends in an abort
 */
static const struct costs {
	double fixed_ns, access_ns, serial_transfers, abort_factor;
} backend_costs[CORELEND_BACKEND_COUNT] = {
	[CORELEND_BACKEND_LOCK] = { 10, 0, 0, 0 },
	[CORELEND_BACKEND_NOREC] = { 12, 1.5, 2, 0.6 },
	[CORELEND_BACKEND_TL2] = { 16, 2.2, 1, 1.1 },
	[CORELEND_BACKEND_TINYSTM] = { 14, 2, 1, 1 },
	[CORELEND_BACKEND_SWISSTM] = { 18, 2.4, 1, 0.7 },
	[CORELEND_BACKEND_HTM] = { 25, 0, 0, 1.5 },
	[CORELEND_BACKEND_HYBRID] = { 30, 0, 1, 1.5 },
};

size_t prior_rows(void)
{
	return ARRAY_SIZE(bodies_ns) * ARRAY_SIZE(access_spacings_ns) * ARRAY_SIZE(outside_ratios) *
	       ARRAY_SIZE(update_shares) * ARRAY_SIZE(overlaps) * ARRAY_SIZE(turn_shares);
}

static double take_trait(size_t *row, const double *values, size_t count)
{
	double value = values[*row % count];

	*row /= count;
	return value;
}

#define TAKE_TRAIT(row, values) take_trait(row, values, ARRAY_SIZE(values))

static struct workload describe(size_t row)
{
	struct workload workload = { .body_ns = TAKE_TRAIT(&row, bodies_ns) };

	workload.accesses = fmax(2, workload.body_ns / TAKE_TRAIT(&row, access_spacings_ns));
	workload.outside_ns = workload.body_ns * TAKE_TRAIT(&row, outside_ratios);
	workload.updates = TAKE_TRAIT(&row, update_shares);
	workload.overlap = TAKE_TRAIT(&row, overlaps);
	workload.turn_share = TAKE_TRAIT(&row, turn_shares);
	return workload;
}

static double in_turns(const struct workload *workload)
{
	return workload->turn_share / (backend_costs[CORELEND_BACKEND_LOCK].fixed_ns / 2 +
				       workload->body_ns + workload->outside_ns);
}

static double under_lock(const struct workload *workload, double running)
{
	double held_ns = backend_costs[CORELEND_BACKEND_LOCK].fixed_ns + workload->body_ns +
			 (running > 1) * TRANSFER_NS * (1 + workload->updates);

	return fmin(running / (held_ns + workload->outside_ns), 1 / held_ns);
}

static double conflict_chance(const struct workload *workload, const struct costs *costs,
			      double running)
{
	double each = fmin(workload->overlap * workload->updates * costs->abort_factor, 1);

	/* Someone always wins, so that a thread commits one attempt in @running at worst. */
	return fmin(1 - pow(1 - each, running - 1), 1 - 1 / running);
}

static double optimistically(const struct workload *workload, const struct costs *costs,
			     double running)
{
	double transfer_ns = (running > 1) * workload->updates * TRANSFER_NS;
	double attempt_ns = costs->fixed_ns + workload->body_ns +
			    workload->accesses * costs->access_ns + 2 * transfer_ns;
	double commit_ns = attempt_ns / (1 - conflict_chance(workload, costs, running));

	return 1 / fmax((commit_ns + workload->outside_ns) / running,
			costs->serial_transfers * transfer_ns);
}

static double in_hardware(const struct workload *workload, const struct corelend_knobs *knobs,
			  double running)
{
	const struct costs *costs = &backend_costs[knobs->backend];
	double budget = knobs->budget ?: 5;
	double too_large = fmin(workload->accesses / HARDWARE_CAPACITY, 1);
	double wasted[CORELEND_CAPACITY_COUNT] = { 1, budget, 1 + log2(budget) };
	double falls_back = too_large +
			    (1 - too_large) *
				    pow(conflict_chance(workload, costs, running), budget);
	double fallback = knobs->backend == CORELEND_BACKEND_HTM ?
				  under_lock(workload, running) :
				  optimistically(workload, &backend_costs[CORELEND_BACKEND_NOREC],
						 running);

	return 1 / ((1 - falls_back) / optimistically(workload, costs, running) +
		    falls_back / fallback +
		    too_large * wasted[knobs->capacity] * workload->body_ns / running);
}

double prior_throughput(size_t row, const struct search_bounds *bounds,
			const struct corelend_knobs *knobs)
{
	enum corelend_backend backend = knobs->backend ?: CORELEND_BACKEND_DEFAULT;
	struct workload workload = describe(row);
	double admitted = space_admitted(bounds, knobs);
	double running = fmin(admitted, fmax(bounds->cpus, 1));
	double throughput;

	if (admitted == 1)
		return in_turns(&workload);
	if (backend == CORELEND_BACKEND_LOCK)
		throughput = under_lock(&workload, running);
	else if (backend_uses_hardware(backend))
		throughput = in_hardware(&workload, knobs, running);
	else
		throughput = optimistically(&workload, &backend_costs[backend], running);

	throughput *= pow(running / admitted, CROWDING_EXPONENT);
	if (admitted < bounds->threads)
		throughput *= sqrt(workload.turn_share);
	if (knobs->placement)
		throughput *= 1 + PLACEMENT_EFFECT * (2 * workload.updates - 1) *
					  (knobs->placement == CORELEND_PLACEMENT_COMPACT ? 1 : -1);
	return throughput;
}

// SPDX-License-Identifier: MIT
/* corelend sim on a trace of calls. */
#include <math.h>
#include <sys/param.h>

#include "common/units.h"
#include "tools/corelend/commands.h"
#include "tools/corelend/sim/sim.h"
#include "tools/sim/calls/call_sim.h"

/* In microseconds, or as percentages for POLICY_CONFIDENT. */
static const double time_thresholds[] = { 0, 10, 30, 100, 1000, 1000000 };
static const double confidence_thresholds[] = { 0, 25, 50, 75, 90, 99 };

static struct setting setting_of(enum policy policy, double threshold)
{
	return (struct setting){
		.policy = policy,
		.threshold = threshold * (policy == POLICY_CONFIDENT ? 0.01 : MICROSECOND),
	};
}

static double tune(struct call_sim_request run, enum policy policy)
{
	const double *thresholds = policy == POLICY_CONFIDENT ? confidence_thresholds :
								time_thresholds;
	double best = 0, best_speedup = 0;

	for (size_t index = 0; index < ARRAY_SIZE(time_thresholds); index++) {
		double speedup;

		run.setting = setting_of(policy, thresholds[index]);
		speedup = call_sim(&run).speedup;
		if (speedup > best_speedup) {
			best = thresholds[index];
			best_speedup = speedup;
		}
	}
	return best;
}

/* Runs the program once under each seed. A learner goes on from that seed's entry of @tables. */
static void set_scores(json_t *object, struct call_sim_request run, uint32_t seeds,
		       struct q_table *tables)
{
	double speedups[SIM_MOST_SEEDS], committed[SIM_MOST_SEEDS];

	for (uint32_t seed = 0; seed < seeds; seed++, run.seed++) {
		struct call_sim_result result;

		run.table = run.setting.policy == POLICY_LEARNER ? &tables[seed] : NULL;
		result = call_sim(&run);
		speedups[seed] = result.speedup;
		committed[seed] = (double)result.committed / (double)(result.dispatched ?: 1);
	}
	sim_set_mean(object, "speedup", speedups, seeds);
	if (run.setting.policy != POLICY_ORACLE)
		sim_set_mean(object, "committed", committed, seeds);
}

static void add_runs(json_t *result, struct call_sim_request run, uint32_t seeds, bool drawn)
{
	struct q_table *tables = allocate(seeds, sizeof(*tables));
	json_t *curve = json_array();

	for (uint32_t seed = 0; seed < seeds; seed++)
		q_table_init(&tables[seed]);
	for (int number = 1; number <= (drawn ? SIM_CURVE_RUNS : 1); number++) {
		json_t *point = json_object();

		set_scores(point, run, seeds, tables);
		sim_add_run(result, curve, point);
		run.seed += seeds;
	}
	if (drawn)
		json_object_set(result, "curve", curve);
	json_decref(curve);
	free(tables);
}

static json_t *compare_policies(const struct sim_request *request, struct call_sim_request run)
{
	json_t *results = json_array();

	for (size_t index = 0; index < request->policy_count; index++) {
		enum policy policy = request->policies[index];
		double threshold = request->threshold;
		json_t *result;

		if (policy == POLICY_PAPER)
			continue;
		result = json_pack("{ss}", "policy", policy_names[policy]);
		if (policy >= POLICY_LARGEST && policy != POLICY_ORACLE) {
			threshold = isnan(threshold) ? tune(run, policy) : threshold;
			json_object_set_new(result, "threshold", json_real(threshold));
		}
		run.setting = setting_of(policy, threshold);
		add_runs(result, run, request->seeds, request->as_svg && policy == POLICY_LEARNER);
		json_array_append_new(results, result);
	}
	return results;
}

static json_t *look_ahead(const struct sim_request *request, struct call_sim_request run)
{
	json_t *outlook = json_array();

	run.setting.policy = POLICY_LEARNER;
	for (size_t index = 0; index < SIM_MACHINES; index++) {
		json_t *result = json_pack("{si}", "cpus", sim_machines[index]);

		run.cpus = sim_machines[index];
		add_runs(result, run, request->seeds, false);
		json_array_append_new(outlook, result);
	}
	return outlook;
}

static bool is_usable(const struct sim_request *request, const struct trace *trace)
{
	if (request->path_option)
		complain("--%s is for a trace of paths, but %s is a trace of calls",
			 request->path_option, request->path);
	else if (!trace->length)
		complain("%s: the trace has no calls", request->path);
	else if (!script_is_plausible(
			 &(struct script){ trace->calls, NULL, trace->length, trace->tail_ns }))
		complain("%s: the trace's calls last over a year, so it must be corrupt",
			 request->path);
	else
		return true;
	return false;
}

bool sim_calls(struct sim_request *request, const struct trace *trace, json_t *report)
{
	struct call_sim_request run = {
		.script = { trace->calls, NULL, trace->length, trace->tail_ns },
		.costs = &live_costs,
		.cpus = request->training.environment.cpus,
		.load = request->training.environment.load,
		.burst_ns = SIM_BURST_NS,
		.seed = request->seed,
	};
	uint32_t *symbols;

	if (!is_usable(request, trace))
		return false;
	for (size_t index = 0; request->names_policies && index < request->policy_count; index++) {
		if (request->policies[index] == POLICY_PAPER) {
			complain(
				"the policy 'paper' needs a trace of paths, but %s is a trace of calls",
				request->path);
			return false;
		}
	}
	run.script.symbols = symbols = trace_expand(trace);
	require_memory(symbols);
	json_object_set_new(report, "serial_seconds",
			    json_real((double)script_serial_ns(&run.script) / SECOND));
	json_object_set_new(report, "policies", compare_policies(request, run));
	json_object_set_new(report, "outlook", look_ahead(request, run));
	free(symbols);
	return true;
}

// SPDX-License-Identifier: MIT
/* corelend sim on a trace of loops. */
#include <math.h>
#include <stdlib.h>

#include "common/units.h"
#include "tools/corelend/commands.h"
#include "tools/corelend/sim/sim.h"
#include "tools/sim/loops/loop_sim.h"

/* Each run of the curve goes on from what the last has learnt under the same seed. */
static void add_runs(json_t *result, struct loop_sim_request run, uint32_t seeds, bool drawn)
{
	struct loop_policy *policies = allocate(seeds, sizeof(*policies));
	json_t *curve = json_array();

	for (int number = 1; number <= (drawn ? SIM_CURVE_RUNS : 1); number++) {
		double speedups[SIM_MOST_SEEDS], committed[SIM_MOST_SEEDS];
		json_t *point = json_object();

		for (uint32_t seed = 0; seed < seeds; seed++, run.seed++) {
			struct loop_sim_result outcome;

			run.policy = &policies[seed];
			outcome = loop_sim(&run);
			speedups[seed] = outcome.speedup;
			committed[seed] = outcome.committed;
		}
		sim_set_mean(point, "speedup", speedups, seeds);
		sim_set_mean(point, "committed", committed, seeds);
		sim_add_run(result, curve, point);
	}
	if (drawn)
		json_object_set(result, "curve", curve);
	json_decref(curve);
	free(policies);
}

static bool applies(enum policy policy)
{
	return policy == POLICY_LEARNER || policy == POLICY_NEVER || policy == POLICY_ORACLE;
}

static json_t *compare_policies(const struct sim_request *request, struct loop_sim_request run)
{
	json_t *results = json_array();

	for (size_t index = 0; index < request->policy_count; index++) {
		enum policy policy = request->policies[index];
		uint32_t cpus = policy == POLICY_ORACLE ? run.cpus : 1;
		json_t *result;

		if (!applies(policy))
			continue;
		result = json_pack("{ss}", "policy", policy_names[policy]);
		if (policy == POLICY_LEARNER)
			add_runs(result, run, request->seeds, request->as_svg);
		else
			json_object_set_new(result, "speedup",
					    json_real(fmax(loop_sim_ideal_ns(run.trace, 1), 1) /
						      fmax(loop_sim_ideal_ns(run.trace, cpus), 1)));
		json_array_append_new(results, result);
	}
	return results;
}

static json_t *look_ahead(const struct sim_request *request, struct loop_sim_request run)
{
	json_t *outlook = json_array();

	for (size_t index = 0; index < SIM_MACHINES; index++) {
		json_t *result = json_pack("{si}", "cpus", sim_machines[index]);

		run.cpus = sim_machines[index];
		add_runs(result, run, request->seeds, false);
		json_array_append_new(outlook, result);
	}
	return outlook;
}

static bool is_usable(const struct sim_request *request)
{
	const char *option = isnan(request->threshold) ? request->path_option : "threshold";

	if (option) {
		complain("--%s does not apply to %s, which is a trace of loops", option,
			 request->path);
		return false;
	}
	for (size_t index = 0; request->names_policies && index < request->policy_count; index++) {
		if (!applies(request->policies[index])) {
			complain(
				"the policy '%s' does not apply to %s, which is a trace of loops: choose learner, never or oracle",
				policy_names[request->policies[index]], request->path);
			return false;
		}
	}
	return true;
}

bool sim_loops(struct sim_request *request, const struct trace *trace, json_t *report)
{
	struct loop_sim_request run = {
		.trace = trace,
		.cpus = request->training.environment.cpus,
		.load = request->training.environment.load,
		.burst_ns = SIM_BURST_NS,
		.seed = request->seed,
	};
	uint32_t *symbols;

	if (!is_usable(request))
		return false;
	run.symbols = symbols = trace_expand(trace);
	require_memory(symbols);
	json_object_set_new(report, "serial_seconds",
			    json_real(loop_sim_ideal_ns(trace, 1) / SECOND));
	json_object_set_new(report, "policies", compare_policies(request, run));
	json_object_set_new(report, "outlook", look_ahead(request, run));
	free(symbols);
	return true;
}

// SPDX-License-Identifier: MIT
/* corelend sim on a trace of paths. */
#include <math.h>
#include <sys/param.h>

#include "common/units.h"
#include "tools/corelend/commands.h"
#include "tools/corelend/sim/sim.h"
#include "tools/corelend/trace/trace.h"

/* A short trace is cut into this many portions, so that both halves sample all of it. */
#define FEWEST_PORTIONS 16

static const struct {
	const char *key;
	size_t offset;
} measures[] = {
	{ "speedup", offsetof(struct path_score, speedup) },
	{ "gross_work", offsetof(struct path_score, gross_work) },
	{ "useful_work", offsetof(struct path_score, useful_work) },
	{ "committed", offsetof(struct path_score, committed) },
	{ "invalid", offsetof(struct path_score, invalid) },
	{ "reward", offsetof(struct path_score, reward) },
};

static void set_scores(json_t *object, const struct curve *curves, size_t seeds, size_t checkpoint)
{
	for (size_t measure = 0; measure < ARRAY_SIZE(measures); measure++) {
		double numbers[SIM_MOST_SEEDS];

		for (size_t seed = 0; seed < seeds; seed++)
			numbers[seed] =
				*(const double *)((const char *)&curves[seed].scores[checkpoint] +
						  measures[measure].offset);
		sim_set_mean(object, measures[measure].key, numbers, seeds);
	}
}

static void add_learner(json_t *result, const struct sim_request *request, enum policy policy,
			struct curve *curves)
{
	bool drawn = request->as_svg || request->as_json;
	json_t *points = json_array();

	for (uint32_t seed = 0; seed < request->seeds; seed++) {
		struct curve *curve = &curves[seed];
		struct path_score last = training_train(&request->training, policy,
							(uint64_t)request->seed + seed,
							drawn ? curve : NULL);

		curve->scores[curve->count] = last;
	}
	set_scores(result, curves, request->seeds, curves->count);
	for (size_t checkpoint = 0; checkpoint < curves->count; checkpoint++) {
		json_t *point = json_pack("{sI}", "episodes",
					  (json_int_t)curves->episodes[checkpoint]);

		set_scores(point, curves, request->seeds, checkpoint);
		json_array_append_new(points, point);
	}
	json_object_set_new(result, "curve", points);
}

static void add_baseline(json_t *result, const struct sim_request *request, enum policy policy,
			 struct curve *curves)
{
	struct setting setting = { .policy = policy };

	if (policy >= POLICY_LARGEST) {
		setting = training_tune(&request->training, policy,
					policy == POLICY_ORACLE ? NAN : request->threshold,
					request->seed);
		json_object_set_new(result, "threshold", json_real(setting.threshold));
	}
	if (setting.piece)
		json_object_set_new(result, "piece", json_integer(setting.piece));
	for (uint32_t seed = 0; seed < request->seeds; seed++)
		curves[seed].scores[0] = training_score(&request->training, setting,
							(uint64_t)request->seed + seed);
	set_scores(result, curves, request->seeds, 0);
}

static void add_results(const struct sim_request *request, json_t *report)
{
	const struct training *training = &request->training;
	const struct environment *environment = &training->environment;
	json_t *results = json_array();

	json_object_update_new(
		report,
		json_pack("{sb si ss si si ss sf sf si si}", "own_grammar", !request->grammar_path,
			  "predictions", request->predictions, "actions",
			  environment->splits > 1 ? "split" : "single", "cost", environment->cost,
			  "penalty", environment->penalty, "reward", reward_names[training->reward],
			  "others", training->others, "discount", training->discount, "episodes",
			  training->episodes, "portion", training->portion));
	for (size_t index = 0; index < request->policy_count; index++) {
		enum policy policy = request->policies[index];
		struct curve *curves = allocate(request->seeds, sizeof(*curves));
		json_t *result = json_pack("{ss}", "policy", policy_names[policy]);

		(policy <= POLICY_PAPER ? add_learner : add_baseline)(result, request, policy,
								      curves);
		json_array_append_new(results, result);
		free(curves);
	}
	json_object_set_new(report, "policies", results);
}

static bool is_usable(const char *path, const struct trace *trace)
{
	if (trace->kind != TRACE_PATHS)
		complain(
			"%s: a trace of calls cannot predict a trace of paths: give --grammar a trace of paths",
			path);
	else if (trace->length < FEWEST_PORTIONS)
		complain(
			"%s: the trace has %u paths, and a simulation needs %d: record a longer run",
			path, trace->length, FEWEST_PORTIONS);
	else if (trace->length > PREDICTION_INDEX_LONGEST)
		complain(
			"%s: the trace has %u paths, and the simulator holds at most %u: record a shorter run",
			path, trace->length, PREDICTION_INDEX_LONGEST);
	else
		return true;
	return false;
}

static bool share_a_path(const struct trace *known, const struct trace *run)
{
	uint32_t *numbers = trace_match(known, run);
	bool shared = false;

	require_memory(numbers);
	for (uint32_t symbol = 0; symbol < run->symbol_count; symbol++)
		shared |= numbers[symbol] < known->symbol_count;
	free(numbers);
	return shared;
}

static struct prediction_index *index_from_other_trace(const struct sim_request *request,
						       const struct trace *run)
{
	struct trace *known = load_trace(request->grammar_path);
	struct prediction_index *index = NULL;

	if (!known)
		return NULL;
	if (is_usable(request->grammar_path, known)) {
		if (share_a_path(known, run))
			index = prediction_index_create(known, run, request->predictions);
		else
			complain("%s has no path in common with %s: record both from one build",
				 request->grammar_path, request->path);
	}
	trace_free(known);
	return index;
}

bool sim_paths(struct sim_request *request, const struct trace *trace, json_t *report)
{
	struct training *training = &request->training;
	struct prediction_index *index;

	if (!is_usable(request->path, trace))
		return false;
	if (training->portion > trace->length / 2) {
		complain("--portion must be at most half of the trace's %u paths", trace->length);
		return false;
	}
	if (!training->portion)
		training->portion = MIN(training_default(NULL).portion,
					trace->length / FEWEST_PORTIONS);
	index = request->grammar_path ? index_from_other_trace(request, trace) :
					prediction_index_create(trace, trace, request->predictions);
	if (!index)
		return false;
	training->environment.prediction_index = index;
	add_results(request, report);
	prediction_index_free(index);
	return true;
}

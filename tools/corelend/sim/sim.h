/* SPDX-License-Identifier: MIT */
/* The parts of corelend sim. The report is JSON, and the table and the plot are drawn from that. */
#ifndef CORELEND_COMMAND_SIM_SIM_H
#define CORELEND_COMMAND_SIM_SIM_H

#include <jansson.h>

#include "tools/sim/paths/training.h"

#define SIM_MOST_SEEDS 100

/* A curve for calls or loops follows the program through so many runs, each with the last one's values. */
#define SIM_CURVE_RUNS 8

/* Other work runs for long enough that the agent mostly takes its core back. */
#define SIM_BURST_NS (200 * MILLISECOND)

/* The numbers of CPUs for which the gain of calls or loops is always estimated. */
#define SIM_MACHINES 4
extern const int sim_machines[SIM_MACHINES];

/**
 * struct sim_request - the command line
 * @path: the trace to run
 * @grammar_path: the trace whose grammar predicts it, or NULL for itself
 * @policies: those to compare, in order
 * @policy_count: their number
 * @training: the machine and the learner; its portion is 0 until the trace is known
 * @predictions: how many are made at each step
 * @threshold: for the heuristics, or NaN to have it tuned
 * @seed: the first
 * @seeds: their number
 * @path_option: an option that was given, and that means something only for a trace of paths
 * @names_policies: they were listed one by one
 * @as_json: --json
 * @as_svg: --svg
 */
struct sim_request {
	const char *path;
	const char *grammar_path;
	enum policy policies[POLICY_COUNT];
	size_t policy_count;
	struct training training;
	uint32_t predictions;
	double threshold;
	uint32_t seed;
	uint32_t seeds;
	const char *path_option;
	bool names_policies, as_json, as_svg;
};

/* Returns as parse_options() does. */
int sim_parse_options(struct sim_request *request, int argc, char **argv);

/* Each adds its results to @report, or complains and returns false. */
bool sim_paths(struct sim_request *request, const struct trace *trace, json_t *report);
bool sim_calls(struct sim_request *request, const struct trace *trace, json_t *report);
bool sim_loops(struct sim_request *request, const struct trace *trace, json_t *report);

/* Appends the scores of one more run to @curve. Those of the first are also the @result's. */
void sim_add_run(json_t *result, json_t *curve, json_t *scores);

/* Sets @key to the mean of @count @numbers, and @key with "_interval" to its bounds. */
void sim_set_mean(json_t *object, const char *key, const double *numbers, size_t count);

void sim_print_table(const json_t *report);
void sim_print_plot(const json_t *report);

#endif

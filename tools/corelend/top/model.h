/* SPDX-License-Identifier: MIT */
/* What "corelend top" knows: rates, from one look at the CPUs and the agent to the next. Pure. */
#ifndef CORELEND_COMMAND_TOP_MODEL_H
#define CORELEND_COMMAND_TOP_MODEL_H

#include <corelend/decision.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

#include "common/cpu_numbering.h"

#define TOP_TREND 32

enum top_cpu_state {
	TOP_OFFLINE,
	TOP_BUSY,
	TOP_IDLE,
	TOP_LENT,
	TOP_CPU_STATES
};

enum top_order {
	TOP_BY_PID,
	TOP_BY_NAME,
	TOP_BY_RATE,
	TOP_BY_GAIN,
	TOP_ORDERS
};

/* What is not known is NAN. */
struct top_client {
	json_t *seen; /* in the overview */
	double rate, abort_rate, hit_rate, gain;
	double trend[TOP_TREND]; /* the latest rates, oldest first */
	int trend_length;
	char tag; /* stands for it among the CPUs while cores are lent to it; otherwise 0 */
};

struct top_cpu {
	bool online, lent;
	unsigned long long busy_ticks, all_ticks;
	double load;
	const struct top_client *borrower; /* NULL if it is another user's */
};

/**
 * struct top_model - zero it to start
 * @overview: the agent's last reply, or NULL if there is no agent
 * @error: why the agent has not replied since, or empty
 * @clients: in @order
 * @client_count: how many
 * @order: takes effect with the next top_update_overview() or top_sort()
 * @numbering: of /proc/stat, set by the caller
 * @cpus: by number
 * @cpu_count: one more than the highest that is online
 */
struct top_model {
	json_t *overview;
	char error[256];
	struct top_client *clients;
	size_t client_count;
	enum top_order order;
	struct cpu_numbering numbering;
	struct top_cpu cpus[CORELEND_MAX_CPUS];
	int cpu_count;
};

extern const char *const top_cpu_state_names[TOP_CPU_STATES];

/* Reads the text of /proc/stat. */
void top_update_cpus(struct top_model *model, FILE *stat);

/* Takes over @overview. NULL says that no agent runs, and frees all that the model holds. */
void top_update_overview(struct top_model *model, json_t *overview);

void top_sort(struct top_model *model);

enum top_cpu_state top_cpu_state(const struct top_cpu *cpu);

json_t *top_to_json(const struct top_model *model);

#endif

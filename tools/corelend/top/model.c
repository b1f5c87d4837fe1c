// SPDX-License-Identifier: MIT
#include "tools/corelend/top/model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/cpus.h"
#include "tools/corelend/run/summary.h"
#include "tools/corelend/util/json_get.h"
#include "common/proc_stat.h"

/* The share of a core that other work may use while the agent still takes it for idle. */
#define IDLE_LOAD 0.25

#define TAGS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define SHARED_TAG '+'

const char *const top_cpu_state_names[TOP_CPU_STATES] = { "offline", "busy", "idle", "lent" };

static void take_cpu(struct top_cpu *cpu, const struct cpu_ticks *ticks)
{
	unsigned long long busy = ticks->busy, all = busy + ticks->idle;

	if (all > cpu->all_ticks && busy >= cpu->busy_ticks)
		cpu->load = fmin((double)(busy - cpu->busy_ticks) / (all - cpu->all_ticks), 1);
	cpu->busy_ticks = busy;
	cpu->all_ticks = all;
	cpu->online = true;
}

void top_update_cpus(struct top_model *model, FILE *stat)
{
	struct cpu_ticks ticks;

	for (int cpu = 0; cpu < model->cpu_count; cpu++)
		model->cpus[cpu].online = false;
	model->cpu_count = 0;
	while (proc_stat_read_cpu(stat, &ticks)) {
		unsigned int cpu = cpu_numbering_translate(&model->numbering, ticks.number);

		if (cpu >= CORELEND_MAX_CPUS)
			continue;
		take_cpu(&model->cpus[cpu], &ticks);
		model->cpu_count = cpu + 1;
	}
}

enum top_cpu_state top_cpu_state(const struct top_cpu *cpu)
{
	if (!cpu->online)
		return TOP_OFFLINE;
	return cpu->lent ? TOP_LENT : cpu->load > IDLE_LOAD ? TOP_BUSY : TOP_IDLE;
}

static int compare_reals(double one, double other)
{
	return (one > other) - (one < other);
}

static int compare_pids(const void *one, const void *other)
{
	const struct top_client *first = one, *second = other;

	return compare_reals(get_real(first->seen, "pid"), get_real(second->seen, "pid"));
}

static int compare_clients(const void *one, const void *other, void *model)
{
	const struct top_client *first = one, *second = other;
	enum top_order order = ((struct top_model *)model)->order;
	int result = 0;

	if (order == TOP_BY_NAME)
		result = strcmp(get_text(first->seen, "name"), get_text(second->seen, "name"));
	else if (order == TOP_BY_RATE)
		result = compare_reals(fmax(second->rate, -1), fmax(first->rate, -1));
	else if (order == TOP_BY_GAIN)
		result = compare_reals(fmax(second->gain, -1), fmax(first->gain, -1));
	return result ?: compare_pids(one, other);
}

static double growth(const json_t *before, const json_t *after, const char *group, const char *key)
{
	return fmax(get_real(json_object_get(after, group), key) -
			    get_real(json_object_get(before, group), key),
		    0);
}

static double share(double part, double whole)
{
	return whole ? fmin(part / whole, 1) : NAN;
}

/* After an exec, or a change of KPI, the totals that were seen are of something else. */
static bool continues(const json_t *before, const json_t *after)
{
	return get_real(after, "age_ms") >= get_real(before, "age_ms") &&
	       !strcmp(get_text(json_object_get(before, "work"), "kpi"),
		       get_text(json_object_get(after, "work"), "kpi"));
}

/* With nothing seen @before, the rates are those of the client's whole life. */
static void measure(struct top_client *client, const json_t *before)
{
	const json_t *now = client->seen;
	double elapsed_ms = growth(before, now, "work", "at_ms");
	double aborts = growth(before, now, "tm", "aborts");

	client->gain = summary_gain(now) ?: NAN;
	if (!elapsed_ms)
		return;
	client->rate = 1000 * growth(before, now, "work", "total") / elapsed_ms;
	client->abort_rate = share(aborts, aborts + growth(before, now, "tm", "commits"));
	client->hit_rate = share(growth(before, now, "speculation", "committed"),
				 growth(before, now, "speculation", "calls") ?:
					 growth(before, now, "speculation", "dispatched"));
	if (client->trend_length == TOP_TREND)
		memmove(client->trend, client->trend + 1, --client->trend_length * sizeof(double));
	client->trend[client->trend_length++] = client->rate;
}

static void follow(struct top_client *client, json_t *seen, const struct top_model *model)
{
	const struct top_client *before = NULL;

	*client = (struct top_client){ seen, .rate = NAN, .abort_rate = NAN, .hit_rate = NAN };
	if (model->client_count)
		before = bsearch(client, model->clients, model->client_count, sizeof(*client),
				 compare_pids);
	if (before && !continues(before->seen, seen))
		before = NULL;
	if (before)
		*client = *before;
	client->seen = seen;
	measure(client, before ? before->seen : NULL);
}

/* A borrower keeps its letter for as long as cores are lent to it. */
static void give_tags(struct top_model *model)
{
	struct top_client *client, *end = model->clients + model->client_count;
	bool taken[128] = { false };
	const char *next = TAGS;

	for (client = model->clients; client < end; client++) {
		if (!*get_text(client->seen, "lent_cpus") || client->tag == SHARED_TAG)
			client->tag = 0;
		taken[(int)client->tag] = true;
	}
	for (client = model->clients; client < end; client++) {
		if (client->tag || !*get_text(client->seen, "lent_cpus"))
			continue;
		while (*next && taken[(int)*next])
			next++;
		client->tag = *next ? *next++ : SHARED_TAG;
	}
}

static void mark_lent_cpus(struct top_model *model, const json_t *holder,
			   const struct top_client *borrower)
{
	struct corelend_cpus lent;

	if (!cpus_parse(get_text(holder, "lent_cpus"), &lent))
		return;
	for_each_cpu_in(cpu, &lent) {
		model->cpus[cpu].lent = true;
		model->cpus[cpu].borrower = borrower;
	}
}

void top_sort(struct top_model *model)
{
	if (model->client_count)
		qsort_r(model->clients, model->client_count, sizeof(*model->clients),
			compare_clients, model);
	for (int cpu = 0; cpu < CORELEND_MAX_CPUS; cpu++) {
		model->cpus[cpu].lent = false;
		model->cpus[cpu].borrower = NULL;
	}
	mark_lent_cpus(model, model->overview, NULL);
	for (size_t index = 0; index < model->client_count; index++)
		mark_lent_cpus(model, model->clients[index].seen, &model->clients[index]);
}

void top_update_overview(struct top_model *model, json_t *overview)
{
	const json_t *list = json_object_get(overview, "clients");
	size_t count = json_array_size(list);
	struct top_client *clients = count ? calloc(count, sizeof(*clients)) : NULL;

	if (count && !clients) {
		snprintf(model->error, sizeof(model->error), "out of memory");
		json_decref(overview);
		return;
	}
	if (model->client_count)
		qsort(model->clients, model->client_count, sizeof(*clients), compare_pids);
	for (size_t index = 0; index < count; index++)
		follow(&clients[index], json_array_get(list, index), model);
	free(model->clients);
	json_decref(model->overview);
	model->overview = overview;
	model->clients = clients;
	model->client_count = count;
	model->error[0] = '\0';
	if (count)
		give_tags(model);
	top_sort(model);
}

static json_t *client_to_json(const struct top_client *client)
{
	const json_t *seen = client->seen;

	/* json_real() makes nothing of a NAN, which comes out as null. */
	return json_pack("{s:I, s:s, s:s, s:s, s:s, s:s, s:o?, s:o?, s:o?, s:o?}", "pid",
			 get_integer(seen, "pid"), "name", get_text(seen, "name"), "configuration",
			 get_text(seen, "configuration"), "lent_cpus", get_text(seen, "lent_cpus"),
			 "reason", get_text(seen, "reason"), "kpi",
			 get_text(json_object_get(seen, "work"), "kpi"), "per_second",
			 json_real(client->rate), "abort_rate", json_real(client->abort_rate),
			 "hit_rate", json_real(client->hit_rate), "gain", json_real(client->gain));
}

json_t *top_to_json(const struct top_model *model)
{
	json_t *cpus = json_array(), *clients = json_array();

	for (int number = 0; number < model->cpu_count; number++) {
		const struct top_cpu *cpu = &model->cpus[number];

		json_array_append_new(
			cpus,
			json_pack("{s:i, s:s, s:o?, s:O?}", "cpu", number, "state",
				  top_cpu_state_names[top_cpu_state(cpu)], "load",
				  cpu->online ? json_real(cpu->load) : NULL, "borrower",
				  cpu->borrower ? json_object_get(cpu->borrower->seen, "pid") :
						  NULL));
	}
	for (size_t index = 0; index < model->client_count; index++)
		json_array_append_new(clients, client_to_json(&model->clients[index]));
	return json_pack("{s:O?, s:o, s:o, s:O?}", "agent",
			 json_object_get(model->overview, "agent"), "cpus", cpus, "clients",
			 clients, "busy", json_object_get(model->overview, "busy"));
}

// SPDX-License-Identifier: MIT
#include "agent/service/metrics.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/busy.h"
#include "agent/client.h"
#include "common/cpus.h"
#include "common/escape.h"
#include "common/units.h"
#include "common/version.h"

static const struct counter {
	const char *name, *help;
	size_t offset;
} counters[] = {
#define COUNTER(field, help)                                                   \
	{                                                                      \
#field "_total", help, offsetof(struct corelend_counts, field) \
	}
	COUNTER(commits, "Transactions committed."),
	COUNTER(aborts, "Transactions restarted."),
	COUNTER(calls, "Calls of corelend_call()."),
	COUNTER(calls_dispatched, "Predicted calls handed to a worker."),
	COUNTER(calls_committed, "Calls whose result was taken from a worker."),
#undef COUNTER
};

static uint64_t read_counter(const void *counts, const struct counter *counter)
{
	return *(const __u64 *)((const char *)counts + counter->offset);
}

static void introduce(FILE *file, const char *prefix, const char *name, const char *type,
		      const char *help)
{
	fprintf(file, "# HELP corelend_%s%s %s\n", prefix, name, help);
	fprintf(file, "# TYPE corelend_%s%s %s\n", prefix, name, type);
}

static void print_single(FILE *file, const char *name, const char *type, const char *help,
			 uint64_t value)
{
	introduce(file, "", name, type, help);
	fprintf(file, "corelend_%s %" PRIu64 "\n", name, value);
}

static void print_machine(FILE *file, const struct agent *agent, bool reloaded)
{
	struct corelend_counts totals = agent->totals.departed;
	unsigned int clients = 0, lent = 0;
	const struct client *client;

	TAILQ_FOREACH(client, &agent->clients, link) {
		counts_accumulate(&totals, NULL, &client->view.totals);
		lent += cpus_count(&client->decision.lent_cpus);
		clients += !client_is_hidden(client);
	}
	introduce(file, "", "agent_info", "gauge", "The agent that wrote this file.");
	fprintf(file, "corelend_agent_info{version=\"%s\",platform=\"%s\"} 1\n", CORELEND_VERSION,
		agent->platform.name);
	print_single(file, "dry_run", "gauge", "Whether the agent only observes.",
		     agent->configuration.dry_run);
	print_single(file, "last_reload_successful", "gauge",
		     "Whether the configuration file was accepted when last read.", reloaded);
	print_single(file, "clients", "gauge", "Programs being tuned.", clients);
	print_single(file, "lent_cpus", "gauge", "CPUs lent to workers.", lent);
	print_single(file, "clients_joined_total", "counter", "Programs that have joined.",
		     agent->totals.joined);
	print_single(file, "clients_refused_total", "counter",
		     "Programs that were refused, and ran untuned.", agent->totals.refused);
	for (const struct counter *counter = counters; counter < counters + ARRAY_SIZE(counters);
	     counter++)
		print_single(file, counter->name, "counter", counter->help,
			     read_counter(&totals, counter));
}

/* @name is printable UTF-8 already, which leaves two characters for the format to quote. */
static void print_labels(FILE *file, pid_t pid, uid_t uid, const char *name)
{
	fprintf(file, "{pid=\"%d\",uid=\"%u\",name=\"", pid, uid);
	for (const char *next = name; *next; next++) {
		if (*next == '\\' || *next == '"')
			putc('\\', file);
		putc(*next, file);
	}
	putc('"', file);
}

static void print_series(FILE *file, const char *name, const struct client *client)
{
	fprintf(file, "corelend_program_%s", name);
	print_labels(file, client->handle.pid, client->handle.uid, client->name);
	fputs("} ", file);
}

static void print_programs(FILE *file, const struct agent *agent)
{
	const struct client *client;

	for (const struct counter *counter = counters; counter < counters + ARRAY_SIZE(counters);
	     counter++) {
		introduce(file, "program_", counter->name, "counter", counter->help);
		TAILQ_FOREACH(client, &agent->clients, link) {
			if (client->view.discovered)
				continue;
			print_series(file, counter->name, client);
			fprintf(file, "%" PRIu64 "\n", read_counter(&client->view.totals, counter));
		}
	}
	introduce(file, "program_", "lent_cpus", "gauge", "CPUs lent to its workers.");
	TAILQ_FOREACH(client, &agent->clients, link) {
		if (client_is_hidden(client))
			continue;
		print_series(file, "lent_cpus", client);
		fprintf(file, "%u\n", cpus_count(&client->decision.lent_cpus));
	}
	introduce(file, "program_", "gain_ratio", "gauge",
		  "The speed of its whole run over the untuned program's, as estimated.");
	TAILQ_FOREACH(client, &agent->clients, link) {
		double speedup = client_stats(client).speedup;

		if (!speedup)
			continue;
		print_series(file, "gain_ratio", client);
		fprintf(file, "%.4g\n", speedup);
	}
}

static void print_load(FILE *file, const struct agent *agent)
{
	const struct busy_process *process;
	unsigned int attachable = 0;

	print_single(file, "busy_processes", "gauge", "Processes that run or wait for a CPU.",
		     agent->observer.count);
	introduce(file, "", "processes", "gauge", "Busy processes in each state.");
	for (size_t bit = 0; bit < ARRAY_SIZE(busy_state_names); bit++) {
		unsigned int count = 0;

		for_each_busy_process(process, &agent->observer)
			count += process->states >> bit & 1;
		fprintf(file, "corelend_processes{state=\"%s\"} %u\n", busy_state_names[bit],
			count);
	}
	for_each_busy_process(process, &agent->observer)
		attachable += !strcmp(busy_action(agent, process).word, "attach");
	print_single(file, "attachable_processes", "gauge",
		     "Processes that corelend would try to help if root named them.", attachable);
	introduce(file, "", "cpu_idle_seconds_total", "counter",
		  "How long each CPU has been idle.");
	for (unsigned int cpu = 0; cpu < CORELEND_MAX_CPUS; cpu++)
		if (agent->cpus[cpu].time_ns)
			fprintf(file, "corelend_cpu_idle_seconds_total{cpu=\"%u\"} %.3f\n", cpu,
				(double)agent->cpus[cpu].idle_ns / SECOND);
}

/* Leaves the labels open. */
static void begin_process_series(FILE *file, const char *name, const struct busy_process *process)
{
	char escaped[ESCAPED_SIZE(CORELEND_NAME_SIZE)];

	fprintf(file, "corelend_process_%s", name);
	print_labels(file, process->pid, process->uid, escape_text(process->name, escaped));
}

static void print_processes(FILE *file, const struct agent *agent)
{
	static const struct counter times[] = {
		{ "run_seconds_total", "Time on a CPU.", offsetof(struct busy_process, run_ns) },
		{ "wait_seconds_total", "Time waiting for a CPU.",
		  offsetof(struct busy_process, wait_ns) },
		{ "spin_seconds_total", "Time spinning.", offsetof(struct busy_process, spin_ns) },
	};
	const struct busy_process *process;

	for (const struct counter *time = times; time < times + ARRAY_SIZE(times); time++) {
		introduce(file, "process_", time->name, "counter", time->help);
		for_each_busy_process(process, &agent->observer) {
			begin_process_series(file, time->name, process);
			fprintf(file, "} %.3f\n", (double)read_counter(process, time) / SECOND);
		}
	}
	introduce(file, "process_", "info", "gauge", "Its states, and what corelend would do.");
	for_each_busy_process(process, &agent->observer) {
		begin_process_series(file, "info", process);
		fprintf(file, ",state=\"%s\",action=\"%s\"} 1\n", busy_states(process).text,
			busy_action(agent, process).word);
	}
}

/* The file starts out for its owner alone. Totals name nobody, so anyone may read those. */
static int open_to_readers(int descriptor, const struct metrics_settings *settings)
{
	if (!settings->programs)
		return fchmod(descriptor, 0644);
	return settings->group[0] ?
		       fchown(descriptor, -1, settings->gid) ?: fchmod(descriptor, 0640) :
		       0;
}

/* Closes @descriptor. */
static int fill(int descriptor, const struct agent *agent, bool reloaded)
{
	const struct metrics_settings *settings = &agent->configuration.metrics;
	FILE *file = open_to_readers(descriptor, settings) ? NULL : fdopen(descriptor, "w");
	int error;

	if (!file) {
		error = -errno;
		close(descriptor);
		return error;
	}
	print_machine(file, agent, reloaded);
	if (settings->programs)
		print_programs(file, agent);
	if (observer_is_running(&agent->observer))
		print_load(file, agent);
	if (observer_is_running(&agent->observer) && settings->programs)
		print_processes(file, agent);
	error = ferror(file) ? -errno : 0;
	return fclose(file) ? -errno : error;
}

int metrics_write(const struct agent *agent, bool reloaded)
{
	const char *path = agent->configuration.metrics.file;
	char temporary[PATH_MAX + sizeof(".XXXXXX")];
	int descriptor, error;

	/* The collector reads only names that end in .prom. */
	snprintf(temporary, sizeof(temporary), "%s.XXXXXX", path);
	descriptor = mkostemp(temporary, O_CLOEXEC);
	if (descriptor < 0)
		return -errno;
	error = fill(descriptor, agent, reloaded);
	if (!error && rename(temporary, path))
		error = -errno;
	if (error)
		unlink(temporary);
	return error;
}

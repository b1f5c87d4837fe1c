// SPDX-License-Identifier: MIT
#include "agent/service/metrics.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/client.h"
#include "common/cpus.h"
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

static uint64_t read_counter(const struct corelend_counts *counts, const struct counter *counter)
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

/*
 * A client's name is printable UTF-8 already, which leaves two characters for the format to quote.
 */
static void print_series(FILE *file, const char *name, const struct client *client)
{
	fprintf(file, "corelend_program_%s{pid=\"%d\",uid=\"%u\",name=\"", name, client->handle.pid,
		client->handle.uid);
	for (const char *next = client->name; *next; next++) {
		if (*next == '\\' || *next == '"')
			putc('\\', file);
		putc(*next, file);
	}
	fputs("\"} ", file);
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
		  "Its speed over the untuned program's, as the last search measured it.");
	TAILQ_FOREACH(client, &agent->clients, link) {
		double speedup = client_stats(client).speedup;

		if (!speedup)
			continue;
		print_series(file, "gain_ratio", client);
		fprintf(file, "%.4g\n", speedup);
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

// SPDX-License-Identifier: MIT
#include "agent/loan.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "common/cpus.h"
#include "common/knobs.h"

/* How often the shared limits are read: sooner while they allow few more workers than it has. */
#define LIMITS_PERIOD SECOND
#define NEAR_LIMIT_PERIOD (20 * MILLISECOND)
#define NEAR_LIMIT_FACTOR 16

unsigned int loan_most_workers(struct loan_limits *limits, const struct client_view *client,
			       uint64_t now_ns)
{
	uint64_t lent = cpus_count(&client->cpus->grant.lent);
	bool is_near = limits->max_workers < NEAR_LIMIT_FACTOR * lent;

	if (!limits->read_ns ||
	    now_ns - limits->read_ns >= (is_near ? NEAR_LIMIT_PERIOD : LIMITS_PERIOD)) {
		limits->shared = shared_limits_read(client->pid, client->uid,
						    (uint64_t)TASKS_PER_WORKER * client->cpu_limit);
		limits->max_workers = MIN(limits->shared.tasks.left / TASKS_PER_WORKER,
					  limits->shared.memory.left / BYTES_PER_WORKER);
		limits->read_ns = now_ns;
	}
	return MIN(limits->max_workers, knob_is_fixed(&client->settings, CORELEND_KNOB_WORKERS) ?
						client->settings.knobs.workers :
						CORELEND_MAX_CPUS);
}

static void explain_limits(const struct shared_limits *limits, char *text, size_t size)
{
	if (limits->tasks.left < TASKS_PER_WORKER)
		snprintf(text, size,
			 "no core lent: %s is %" PRIu64
			 ", and a worker starts only with %d tasks free",
			 limits->tasks.name, limits->tasks.value, TASKS_PER_WORKER);
	else
		snprintf(text, size,
			 "no core lent: %s is %" PRIu64
			 " MB, and a worker runs only with %llu MB free",
			 limits->memory.name, limits->memory.value >> 20, BYTES_PER_WORKER >> 20);
}

static const char *why_no_loan(const struct client_view *client, const char *unwanted)
{
	const struct arbiter_client *cpus = client->cpus;

	if (settings_forbid_workers(&client->settings))
		return "the user turned speculation off";
	if (!cpus_count(&client->mask))
		return "it exited before the agent had registered it";
	if (client->cpu_limit < 2)
		return client->quota < 2 ? "its cgroup's CPU quota is less than two CPUs" :
					   "its affinity allows one CPU";
	if (!cpus->demand.workers)
		return unwanted;
	if (!cpus_count(&client->arbiter->online))
		return "/proc/stat does not show which of its CPUs are idle; see \"corelend doctor\"";
	if (!cpus->crowding.relieved)
		return "the program itself has to wait for a CPU";
	return cpus->grant.reclaimed ?: arbiter_why_no_loan(client->arbiter, cpus);
}

void loan_explain(const struct loan_limits *limits, const struct client_view *client,
		  const char *unwanted, char *text, size_t size)
{
	const struct corelend_cpus *lent = &client->cpus->grant.lent;
	char cpus[CPUS_TEXT_SIZE];

	if (cpus_count(lent))
		snprintf(text, size, "%s idle CPU%s %.60s",
			 is_dry_run(client) ? "would lend" : "lent",
			 cpus_count(lent) > 1 ? "s" : "", cpus_format(lent, cpus, sizeof(cpus)));
	else if (limits->read_ns && !limits->max_workers)
		explain_limits(&limits->shared, text, size);
	else
		snprintf(text, size, "no core lent: %s", why_no_loan(client, unwanted));
}

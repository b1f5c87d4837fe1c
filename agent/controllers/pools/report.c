// SPDX-License-Identifier: MIT
#include "agent/controllers/pools/report.h"

#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "agent/controllers/pools/runtimes.h"
#include "common/cpus.h"
#include "common/knobs.h"
#include "common/to_json.h"

/* What a region pays for a thread without a CPU, at least: it is switched to twice, and away. */
#define SURPLUS_THREAD_COST (4 * MICROSECOND)

/* Resizing is advised if those costs come to this much of its CPU time, and to this long. */
#define ADVICE_SHARE 0.1
#define ADVICE_LEAST (10 * MILLISECOND)

/* The busiest are not sought out: few programs have more. */
#define LISTED_SITES 32

static unsigned int count_serial(const struct pools_state *pools)
{
	unsigned int count = 0;

	for (size_t index = 0; index < pools->site_count; index++)
		count += team_size_is_serial(&pools->team_size, pools->sites[index].key);
	return count;
}

static void explain_cpus(const struct pools_state *pools, char *text, size_t size)
{
	const struct cgroup_quota *tightest = pools->client->cpus->cgroup_quotas[0];
	unsigned int allowed = cpus_count(&pools->mask);
	const char *why = pools->load_unknown ? "of unknown load" : "to itself";
	bool is_crowded = pools->cpus < MIN(allowed, pools->client->quota);
	double cpus = pools->cpus;

	if (!is_crowded && tightest && tightest->quota.exact < allowed) {
		why = "under its quota";
		cpus = tightest->quota.exact;
	} else if (is_crowded || pools->sharers > 1) {
		why = "beside other work";
	}
	if (pools->fewest_cpus && pools->fewest_cpus < MIN(floor(cpus), pools->widest))
		snprintf(text, size, "%.4g CPUs %s now, and had %u earlier", cpus, why,
			 pools->fewest_cpus);
	else
		snprintf(text, size, "%.4g CPU%s %s", cpus, cpus == 1 ? "" : "s", why);
}

static const char *why_waiting(const struct pools_state *pools)
{
	switch (pools->wait_policy.verdict) {
	case WAIT_POLICY_LIMITED:
		return "sleep when they wait, which measured faster";
	case WAIT_POLICY_UNTUNED:
		return "wait as their library chose, as sleeping measured no faster";
	case WAIT_POLICY_RARE:
		return "sleep when they wait, since they wait too rarely for that to matter";
	case WAIT_POLICY_UNCOUNTED:
		return "wait as their library chose, as the cost of sleeping cannot be measured";
	default:
		if (pools->wait_policy.stage != WAIT_POLICY_RESTING)
			return "alternate between sleeping and spinning, to measure which is faster";
		return pools->widest <= pools->free_cpus ?
			       "wait as their library chose, until sleeping has been measured" :
			       "sleep when they wait, until spinning has been measured";
	}
}

static void explain_waiting(const struct pools_state *pools, char *text, size_t size)
{
	if (pools->lead->flags & CORELEND_POOL_WAIT_SET)
		snprintf(text, size, "its threads wait as the user set it");
	else if (pools->lead->flags & CORELEND_POOL_WAIT_KEPT)
		snprintf(text, size, "teams of %u wait as their library chose", pools->widest);
	else if (pools->client->takes_turns)
		snprintf(text, size, "teams of %u take turns on the CPUs with other programs",
			 pools->widest);
	else if (pools->widest <= pools->cpus)
		snprintf(text, size, "teams of %u spin while they have work", pools->widest);
	else if (is_dry_run(pools->client))
		snprintf(text, size, "teams of %u would sleep if that measured faster",
			 pools->widest);
	else
		snprintf(text, size, "teams of %u %s", pools->widest, why_waiting(pools));
}

static void explain_sizes(const struct pools_state *pools, char *text, size_t size)
{
	unsigned int width = pools->team_size.model.width, serial = count_serial(pools);
	unsigned int limit = MIN(pools->imposed_threads ?: pools->cpus, width ?: UINT_MAX);
	char sites[64] = "";

	limit = MIN(limit, pools->widest);
	if (is_dry_run(pools->client)) {
		snprintf(text, size, "the sizes of its teams would be tuned");
		return;
	}
	if (knob_is_fixed(&pools->client->settings, CORELEND_KNOB_THREADS)) {
		snprintf(text, size, "teams are as the user set them");
		return;
	}
	if (pools->wait_policy.verdict == WAIT_POLICY_UNTUNED) {
		snprintf(text, size,
			 "its library sizes its teams, as smaller ones measured no faster");
		return;
	}
	if (serial && limit > 1)
		snprintf(sites, sizeof(sites), "; %u of %zu regions measured faster with one",
			 serial, pools->site_count);
	snprintf(text, size, "teams have up to %u thread%s%s%s", limit, limit > 1 ? "s" : "",
		 limit == width && width < pools->cpus ? ", as more measured slower" : "", sites);
}

bool pools_explain(const void *state, char *text, size_t size)
{
	const struct pools_state *pools = state;
	char choice[CORELEND_REASON_SIZE], cpus[72];
	const char *name = "OpenMP";

	if (!pools->lead) {
		snprintf(text, size, "its thread pools have had no work yet");
		return false;
	}
	if (pools->lead->runtime == CORELEND_RUNTIME_OPENBLAS)
		name = runtime_name(pools->lead->runtime);
	if (!pools->cpus) {
		snprintf(text, size, "%s: it exited before the agent had sampled it", name);
		return true;
	}
	if (pools->widest < 2)
		snprintf(choice, sizeof(choice), "it asks for one thread");
	else if (pools->permitted)
		explain_sizes(pools, choice, sizeof(choice));
	else
		explain_waiting(pools, choice, sizeof(choice));
	explain_cpus(pools, cpus, sizeof(cpus));
	snprintf(text, size, "%s has %s: %.120s", name, cpus, choice);
	return true;
}

static json_t *site_to_json(const struct pools_state *pools, const struct corelend_team_site *site)
{
	double regions = 0, ns = 0;

	for (enum corelend_team_arm arm = 0; arm < CORELEND_ARM_COUNT; arm++) {
		regions += site->tallies[arm].regions;
		ns += site->tallies[arm].ns;
	}
	return json_pack("{s:o, s:I, s:b, s:b, s:I, s:o?}", "place", text_to_json(site->place),
			 "requested", (json_int_t)site->requested, "resizable", !!site->most,
			 "serial", team_size_is_serial(&pools->team_size, site->key), "regions",
			 (json_int_t)site->regions, "region_us",
			 regions ? json_real(round(ns / regions) / MICROSECOND) : NULL);
}

static const char *advise(const struct pools_state *pools)
{
	double cost_ns = pools->surplus_threads * SURPLUS_THREAD_COST;

	if (pools->client->settings.knobs.resize)
		return NULL;
	if (cost_ns > MAX(ADVICE_SHARE * pools->own_ns, ADVICE_LEAST))
		return "its OpenMP teams have more threads than it has CPUs, and smaller teams should be faster; if the last bits of its results may change, use --set resize=yes, or OMP_DYNAMIC=true if it is right with any team size";
	if (pools->client->settings.knobs.threads &&
	    pools->client->settings.knobs.threads < pools->widest && !pools->resizable)
		return "the threads setting does not limit its OpenMP teams; if the last bits of its results may change, use --set resize=yes, or OMP_DYNAMIC=true if it is right with any team size";
	return NULL;
}

static json_t *causes_to_json(const struct pools_state *pools)
{
	return json_pack("{s:I, s:I, s:I}", "cpus",
			 (json_int_t)pools->resized_for[CORELEND_CAUSE_CPUS], "choice",
			 (json_int_t)pools->resized_for[CORELEND_CAUSE_CHOICE], "trial",
			 (json_int_t)pools->resized_for[CORELEND_CAUSE_TRIAL]);
}

static void add_details(const struct pools_state *pools, json_t *object)
{
	const char *advice;
	json_t *sites = json_array();

	for (size_t index = 0; index < MIN(pools->site_count, LISTED_SITES); index++)
		json_array_append_new(sites, site_to_json(pools, &pools->sites[index]));
	json_object_set_new(object, "openmp",
			    json_pack("{s:I, s:I, s:I, s:o, s:I, s:i, s:i, s:o}", "regions",
				      (json_int_t)pools->regions, "resizable_regions",
				      (json_int_t)pools->resizable, "resized_regions",
				      (json_int_t)pools->resized, "resized_for",
				      causes_to_json(pools), "sleeping_regions",
				      (json_int_t)pools->sleeping, "cpus", pools->cpus, "trials",
				      pools->team_size.trials, "sites", sites));
	advice = advise(pools);
	if (advice)
		json_object_set_new(object, "advice", json_string(advice));
}

void pools_report(const void *state, const struct report_options *options, json_t *client)
{
	const struct pools_state *pools = state;

	if (options->detail == REPORT_FULL)
		json_object_set_new(client, "pools", runtimes_to_json(pools));
	if (options->detail == REPORT_FULL && pools)
		add_details(pools, client);
	else if (options->detail == REPORT_FULL)
		json_object_set_new(client, "openmp", json_null());
	else if (options->detail == REPORT_OVERVIEW && pools && pools->regions)
		json_object_set_new(client, "openmp", json_pack("{s:i}", "cpus", pools->cpus));
}

// SPDX-License-Identifier: MIT
/* What was done for an OpenMP client, in words and as JSON. */
#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "agent/controllers/pools/pools.h"
#include "agent/report/report.h"
#include "common/cpus.h"
#include "common/knobs.h"
#include "common/units.h"

/* What a region pays for a thread without a CPU, at least: it is switched to twice, and away. */
#define SURPLUS_THREAD_COST (4 * MICROSECOND)

/* Resizing is advised if those costs come to this much of its CPU time, and to this long. */
#define ADVICE_SHARE 0.1
#define ADVICE_LEAST (10 * MILLISECOND)

/* The busiest are not sought out: few programs have more. */
#define LISTED_SITES 32

static unsigned int count_serial(const struct teams *teams)
{
	unsigned int count = 0;

	for (size_t index = 0; index < teams->site_count; index++)
		count += sizer_is_serial(&teams->sizer, teams->sites[index].key);
	return count;
}

static void explain_cpus(const struct client *client, char *text, size_t size)
{
	const struct cgroup_quota *tightest = client->consumer.cgroup_quotas[0];
	const struct teams *teams = client->teams;
	unsigned int allowed = cpus_count(&teams->mask);
	const char *why = teams->load_unknown ? "of unknown load" : "to itself";
	bool is_crowded = teams->cpus < MIN(allowed, client->quota);
	double cpus = teams->cpus;

	if (!is_crowded && tightest && tightest->quota.exact < allowed) {
		why = "under its quota";
		cpus = tightest->quota.exact;
	} else if (is_crowded || teams->sharers > 1) {
		why = "beside other work";
	}
	if (teams->fewest_cpus && teams->fewest_cpus < MIN(floor(cpus), teams->widest))
		snprintf(text, size, "%.4g CPUs %s now, and had %u earlier", cpus, why,
			 teams->fewest_cpus);
	else
		snprintf(text, size, "%.4g CPU%s %s", cpus, cpus == 1 ? "" : "s", why);
}

static const char *why_waiting(const struct teams *teams)
{
	switch (teams->waits.verdict) {
	case WAITS_LIMITED:
		return "sleep when they wait, which measured faster";
	case WAITS_UNTUNED:
		return "wait as libgomp chose, as sleeping measured no faster";
	case WAITS_RARE:
		return "sleep when they wait, which is too seldom to slow them";
	case WAITS_UNCOUNTED:
		return "wait as libgomp chose, as the cost of sleeping cannot be measured";
	default:
		if (teams->waits.stage != WAITS_RESTING)
			return "sleep and spin by turns, to measure which is faster";
		return teams->widest <= teams->free_cpus ?
			       "wait as libgomp chose, until sleeping has been measured" :
			       "sleep when they wait, until spinning has been measured";
	}
}

static bool is_dry(const struct client *client)
{
	return client->settings.flags & CORELEND_RUN_DRY;
}

static void explain_waiting(const struct client *client, char *text, size_t size)
{
	const struct teams *teams = client->teams;

	if (teams->flags & CORELEND_TEAMS_WAIT_SET)
		snprintf(text, size, "its threads wait as the user set it");
	else if (teams->flags & CORELEND_TEAMS_WAIT_HIDDEN || teams->widest <= teams->cpus)
		snprintf(text, size, "teams of %u wait as libgomp chose", teams->widest);
	else if (is_dry(client))
		snprintf(text, size, "teams of %u would sleep if that measured faster",
			 teams->widest);
	else
		snprintf(text, size, "teams of %u %s", teams->widest, why_waiting(teams));
}

static void explain_sizes(const struct client *client, char *text, size_t size)
{
	const struct teams *teams = client->teams;
	unsigned int width = teams->sizer.model.width, serial = count_serial(teams);
	unsigned int limit = MIN(client->tuner.knobs.threads ?: teams->cpus, width ?: UINT_MAX);
	char sites[64] = "";

	limit = MIN(limit, teams->widest);
	if (is_dry(client)) {
		snprintf(text, size, "the sizes of its teams would be tuned");
		return;
	}
	if (knob_is_fixed(&client->settings, CORELEND_KNOB_THREADS)) {
		snprintf(text, size, "teams are as the user set them");
		return;
	}
	if (teams->waits.verdict == WAITS_UNTUNED) {
		snprintf(text, size, "libgomp sizes its teams, as smaller ones measured no faster");
		return;
	}
	if (serial && limit > 1)
		snprintf(sites, sizeof(sites), "; %u of %zu sites measured faster with one", serial,
			 teams->site_count);
	snprintf(text, size, "teams have up to %u thread%s%s%s", limit, limit > 1 ? "s" : "",
		 limit == width && width < teams->cpus ? ", as more measured slower" : "", sites);
}

void teams_explain(const struct client *client, char *text, size_t size)
{
	const struct teams *teams = client->teams;
	char choice[CORELEND_REASON_SIZE], cpus[72];

	text[0] = '\0';
	if (!teams)
		return;
	if (!teams->regions || !teams->cpus) {
		snprintf(text, size, "OpenMP: %s",
			 teams->regions ? "it ended before its first round" :
					  "no parallel region seen yet");
		return;
	}
	if (teams->widest < 2)
		snprintf(choice, sizeof(choice), "it asks for one thread");
	else if (teams->permitted)
		explain_sizes(client, choice, sizeof(choice));
	else
		explain_waiting(client, choice, sizeof(choice));
	explain_cpus(client, cpus, sizeof(cpus));
	snprintf(text, size, "OpenMP has %s: %.120s", cpus, choice);
}

static json_t *describe_site(const struct teams *teams, const struct corelend_team_site *site)
{
	double regions = 0, ns = 0;

	for (enum corelend_team_arm arm = 0; arm < CORELEND_ARM_COUNT; arm++) {
		regions += site->tallies[arm].regions;
		ns += site->tallies[arm].ns;
	}
	return json_pack("{s:o, s:I, s:b, s:b, s:I, s:o?}", "place", describe_text(site->place),
			 "requested", (json_int_t)site->requested, "resizable", !!site->most,
			 "serial", sizer_is_serial(&teams->sizer, site->key), "regions",
			 (json_int_t)site->regions, "region_us",
			 regions ? json_real(round(ns / regions) / MICROSECOND) : NULL);
}

static const char *advise(const struct client *client)
{
	const struct teams *teams = client->teams;
	double cost_ns = teams->surplus_threads * SURPLUS_THREAD_COST;

	if (cost_ns > MAX(ADVICE_SHARE * teams->own_ns, ADVICE_LEAST))
		return "its OpenMP teams outnumber the CPUs, and smaller ones should be faster; if it is right with any size of team, permit them with OMP_DYNAMIC=true";
	if (client->settings.knobs.threads && client->settings.knobs.threads < teams->widest &&
	    !teams->resizable)
		return "the threads setting does not limit its OpenMP teams; if it is right with any size of team, permit that with OMP_DYNAMIC=true";
	return NULL;
}

static json_t *describe_causes(const struct teams *teams)
{
	return json_pack("{s:I, s:I, s:I}", "cpus",
			 (json_int_t)teams->resized_for[CORELEND_CAUSE_CPUS], "choice",
			 (json_int_t)teams->resized_for[CORELEND_CAUSE_CHOICE], "trial",
			 (json_int_t)teams->resized_for[CORELEND_CAUSE_TRIAL]);
}

void teams_describe(const struct client *client, json_t *object)
{
	const struct teams *teams = client->teams;
	const char *advice;
	json_t *sites;

	if (!teams) {
		json_object_set_new(object, "openmp", json_null());
		return;
	}
	sites = json_array();
	for (size_t index = 0; index < MIN(teams->site_count, LISTED_SITES); index++)
		json_array_append_new(sites, describe_site(teams, &teams->sites[index]));
	json_object_set_new(object, "openmp",
			    json_pack("{s:I, s:I, s:I, s:o, s:I, s:i, s:i, s:o}", "regions",
				      (json_int_t)teams->regions, "resizable_regions",
				      (json_int_t)teams->resizable, "resized_regions",
				      (json_int_t)teams->resized, "resized_for",
				      describe_causes(teams), "sleeping_regions",
				      (json_int_t)teams->sleeping, "cpus", teams->cpus, "trials",
				      teams->sizer.trials, "sites", sites));
	advice = advise(client);
	if (advice)
		json_object_set_new(object, "advice", json_string(advice));
}

// SPDX-License-Identifier: MIT
/* The summary that "corelend run" prints when the program has exited. */
#include "tools/corelend/run/summary.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "common/units.h"
#include "tools/corelend/run/loop_summary.h"
#include "tools/corelend/run/pool_summary.h"
#include "tools/corelend/util/format.h"
#include "tools/corelend/util/json_get.h"

/* A build may run thousands of processes. Only those that lived longest are shown. */
#define SUMMARISED_CLIENTS 3

double summary_gain(const json_t *client)
{
	const json_t *speculation = json_object_get(client, "speculation");
	double tuned = get_real(json_object_get(client, "tuning"), "gain");
	double age_ms = get_real(client, "age_ms");

	if (tuned || !get_integer(speculation, "dispatched") || age_ms <= 0)
		return tuned;
	return fmax(1 + get_real(speculation, "saved_ms") / age_ms, 0);
}

const char *summary_reason(const json_t *client)
{
	return *get_text(client, "reason") ? get_text(client, "reason") :
					     "it exited before the agent had registered it";
}

/* Returns how many phases have a choice. If there are several, each gets a line. */
static size_t print_phases(const char *name, const json_t *tuning, FILE *stream)
{
	const json_t *phases = json_object_get(tuning, "phases"), *phase;
	size_t index, count = 0;

	json_array_foreach(phases, index, phase)
		count += !!*get_text(phase, "chosen");
	json_array_foreach(phases, index, phase)
		if (count > 1 && *get_text(phase, "chosen"))
			fprintf(stream, SUMMARY_PREFIX "%s: phase %lld took %s and chose %s\n",
				name, get_integer(phase, "phase"),
				format_duration(get_real(phase, "milliseconds")).text,
				get_text(phase, "chosen"));
	return count;
}

static void print_choice(const char *name, const json_t *tuning, FILE *stream)
{
	size_t phases = print_phases(name, tuning, stream);
	bool kept = get_real(tuning, "trial_gain") == 1;
	long long searches = get_integer(tuning, "searches");
	double gain = get_real(tuning, "gain");

	if (phases > 1)
		fprintf(stream, SUMMARY_PREFIX "%s: followed %zu phases: ", name, phases);
	else
		fprintf(stream, SUMMARY_PREFIX "%s: %s %s: ", name, kept ? "kept" : "chose",
			get_text(tuning, "chosen"));
	if (phases <= 1 && kept)
		fputs("no other setting was faster\n", stream);
	else if (gain)
		fprintf(stream, "the whole run was about %.*f times as fast as untuned\n",
			gain < 3 ? 2 : 1, gain);
	else
		fputs("what the whole run gained could not be measured well enough\n", stream);
	if (json_array_size(json_object_get(tuning, "phases")) <= 1 && searches > 1)
		fprintf(stream,
			SUMMARY_PREFIX
			"%s: %lld searches were started, and that is the result of the last to finish\n",
			name, searches);
}

static void print_tuning(const json_t *client, FILE *stream)
{
	const json_t *tuning = json_object_get(client, "tuning");
	size_t trials = json_array_size(json_object_get(tuning, "trials"));
	const char *name = get_text(client, "name");

	if (*get_text(tuning, "chosen"))
		print_choice(name, tuning, stream);
	else if (get_integer(tuning, "searches"))
		fprintf(stream,
			SUMMARY_PREFIX
			"%s: nothing was chosen: the search was interrupted after %zu trial%s\n",
			name, trials, plural(trials));
	else
		fprintf(stream, SUMMARY_PREFIX "%s: %s\n", name, summary_reason(client));
}

/* Gives the commonest cause, if failures and the attempts that went with them outnumber commits. */
static void print_root_cause(const char *name, const json_t *speculation, FILE *stream)
{
	const json_t *function, *finding, *root = NULL;
	double discarded = 0, lost = 0;
	size_t index, other;

	json_array_foreach(json_object_get(speculation, "functions"), index, function) {
		json_array_foreach(json_object_get(function, "findings"), other, finding) {
			lost += get_real(finding, "attempts");
			if (is_discarded(finding))
				discarded += get_real(finding, "attempts");
			else if (get_integer(finding, "attempts") > get_integer(root, "attempts"))
				root = finding;
		}
	}
	if (!root || lost <= get_real(speculation, "committed"))
		return;
	fprintf(stream, SUMMARY_PREFIX "%s: %lld attempt%s failed because %s", name,
		get_integer(root, "attempts"), plural(get_integer(root, "attempts")),
		get_text(root, "cause"));
	if (discarded)
		fprintf(stream, "; %.0f more %s discarded", discarded,
			discarded > 1 ? "were" : "was");
	fputc('\n', stream);
}

static void print_speculation(const json_t *client, FILE *stream)
{
	const json_t *speculation = json_object_get(client, "speculation");
	long long committed = get_integer(speculation, "committed") -
			      loop_summary_iterations(client);
	double saved_ms = get_real(speculation, "saved_ms");
	const char *name = get_text(client, "name");

	fprintf(stream,
		SUMMARY_PREFIX "%s: %lld of %lld calls ran ahead on lent cores; %s %s in %s", name,
		committed, get_integer(speculation, "calls"), format_duration(fabs(saved_ms)).text,
		saved_ms < 0 ? "lost" : "saved", format_duration(get_real(client, "age_ms")).text);
	if (!get_real(json_object_get(client, "tuning"), "gain"))
		fprintf(stream, " (%s)", format_gain(summary_gain(client)).text);
	fputc('\n', stream);
	print_root_cause(name, speculation, stream);
}

static bool was_lent_cores(const json_t *client)
{
	const json_t *decision;
	size_t index;

	json_array_foreach(json_object_get(json_object_get(client, "history"), "decisions"), index,
			   decision)
		if (*get_text(decision, "lent_cpus"))
			return true;
	return false;
}

static void print_regions(const char *name, const json_t *openmp, FILE *stream)
{
	static const char *const causes[][2] = {
		{ "cpus", "for lack of CPUs" },
		{ "choice", "because it was faster or you set it" },
		{ "trial", "in trials" },
	};
	long long regions = get_integer(openmp, "regions");
	bool listed = false;

	fprintf(stream, SUMMARY_PREFIX "%s: %lld OpenMP region%s: %lld with a smaller team", name,
		regions, plural(regions), get_integer(openmp, "resized_regions"));
	for (size_t index = 0; index < ARRAY_SIZE(causes); index++) {
		long long count = get_integer(json_object_get(openmp, "resized_for"),
					      causes[index][0]);

		if (count)
			fprintf(stream, "%s%lld %s", listed ? ", " : " (", count, causes[index][1]);
		listed = listed || count;
	}
	fputs(listed ? ")\n" : "\n", stream);
}

static void print_client(const json_t *client, FILE *stream)
{
	const json_t *speculation = json_object_get(client, "speculation");
	const char *name = get_text(client, "name");
	const json_t *openmp = json_object_get(client, "openmp");
	bool searched = get_integer(json_object_get(client, "tuning"), "searches");

	if (get_integer(openmp, "resized_regions"))
		print_regions(name, openmp, stream);
	if (loop_summary_applies(client) && !searched) {
		loop_summary_print(client, stream);
	} else if (get_integer(speculation, "dispatched") && get_integer(speculation, "calls")) {
		if (searched)
			print_tuning(client, stream);
		print_speculation(client, stream);
	} else if (!searched && get_integer(speculation, "calls") && was_lent_cores(client) &&
		   !*get_text(speculation, "obstacle")) {
		fprintf(stream,
			SUMMARY_PREFIX
			"%s: cores were lent, but none of its %lld calls was predictable and long enough to run on one\n",
			name, get_integer(speculation, "calls"));
	} else {
		print_tuning(client, stream);
	}
	/* A search or the loops replace the reason, but say nothing of teams or of a CPU limit. */
	if ((searched || loop_summary_applies(client)) &&
	    (get_integer(openmp, "regions") || json_is_true(json_object_get(client, "bound"))))
		fprintf(stream, SUMMARY_PREFIX "%s: %s\n", name, summary_reason(client));
	if (*get_text(client, "advice"))
		fprintf(stream, SUMMARY_PREFIX "%s: hint: %s\n", name, get_text(client, "advice"));
}

size_t summary_longest_lived(const json_t *report, const json_t **chosen, size_t most)
{
	const json_t *client;
	size_t index, count = 0;

	json_array_foreach(json_object_get(report, "clients"), index, client) {
		size_t place = count;

		count += count < most;
		for (; place && get_real(client, "age_ms") > get_real(chosen[place - 1], "age_ms");
		     place--)
			if (place < most)
				chosen[place] = chosen[place - 1];
		if (place < most)
			chosen[place] = client;
	}
	return count;
}

static bool are_alike(const json_t *one, const json_t *other)
{
	return !strcmp(get_text(one, "name"), get_text(other, "name")) &&
	       !strcmp(summary_reason(one), summary_reason(other));
}

/* Then the line about its pool has said all. */
static bool has_only_unused_pools(const json_t *report, const json_t *client)
{
	const json_t *pool;
	size_t index;

	if (get_integer(json_object_get(client, "openmp"), "regions") ||
	    get_integer(json_object_get(client, "speculation"), "calls") ||
	    get_integer(json_object_get(client, "tm"), "commits") ||
	    get_integer(client, "progress") || loop_summary_applies(client))
		return false;
	json_array_foreach(json_object_get(report, "pools"), index, pool)
		if (get_integer(pool, "pid") == get_integer(client, "pid"))
			return true;
	return false;
}

/* A process that computes before it loads a runtime is a client twice. */
static bool is_prelude(const json_t *const *shown, size_t index)
{
	if (!loop_summary_applies(shown[index]) || summary_gain(shown[index]) > 1)
		return false;
	for (size_t other = 0; other < index; other++)
		if (get_integer(shown[other], "pid") == get_integer(shown[index], "pid"))
			return true;
	return false;
}

void summary_print(const json_t *report, FILE *stream)
{
	const json_t *shown[SUMMARISED_CLIENTS];
	size_t count = summary_longest_lived(report, shown, SUMMARISED_CLIENTS);
	long long others = get_integer(report, "processes");
	long long forks = get_integer(report, "untuned_forks");

	pool_summary_print(json_object_get(report, "pools"), stream);
	if (!count && json_array_size(json_object_get(report, "pools")))
		return;
	if (!count) {
		fputs(SUMMARY_PREFIX "nothing to tune: no process ran " SUMMARY_WAYS_TO_JOIN "\n",
		      stream);
		return;
	}
	for (size_t index = 0; index < count; index++) {
		if (index && are_alike(shown[index - 1], shown[index]))
			continue;
		if (!has_only_unused_pools(report, shown[index]) && !is_prelude(shown, index))
			print_client(shown[index], stream);
		others--;
	}
	if (forks)
		fprintf(stream,
			SUMMARY_PREFIX
			"%lld forked process%s had work but ran untuned: the program can install a seccomp filter, which might kill a child that connects to the agent\n",
			forks, forks == 1 ? "" : "es");
	if (others > 0)
		fprintf(stream, SUMMARY_PREFIX "%lld more process%s used corelend; ", others,
			others == 1 ? "" : "es");
	else
		fputs(SUMMARY_PREFIX, stream);
	fputs("\"corelend explain\" shows each decision\n", stream);
}

// SPDX-License-Identifier: MIT
/* The lines with which "corelend run" ends. */
#include "tools/corelend/run/summary.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "common/units.h"
#include "tools/corelend/util/format.h"
#include "tools/corelend/util/json_get.h"

/* A build may run thousands of processes. Those that lived longest speak for them. */
#define SUMMARISED_CLIENTS 3

#define PREFIX "corelend: "

double summary_gain(const json_t *client)
{
	const json_t *speculation = json_object_get(client, "speculation");
	double tuned = real_at(json_object_get(client, "tuning"), "gain");
	double age_ms = real_at(client, "age_ms");

	if (tuned || !number_at(speculation, "dispatched") || age_ms <= 0)
		return tuned;
	return fmax(1 + real_at(speculation, "saved_ms") / age_ms, 0);
}

const char *summary_reason(const json_t *client)
{
	return *text_at(client, "reason") ? text_at(client, "reason") :
					    "it ended before the agent met it";
}

static void print_tuning(const json_t *client, FILE *stream)
{
	const json_t *tuning = json_object_get(client, "tuning");
	const json_t *trials = json_object_get(tuning, "trials");
	const char *name = text_at(client, "name"), *chosen = text_at(tuning, "chosen");
	const char *kpi = text_at(json_array_get(trials, json_array_size(trials) - 1), "kpi");
	long long searches = number_at(tuning, "searches");

	if (json_is_true(json_object_get(tuning, "uneven")))
		fprintf(stream,
			PREFIX
			"%s: chose %s: %.2f times the untuned commits a second at the site that gained least\n",
			name, chosen, real_at(tuning, "gain"));
	else if (real_at(tuning, "gain") > 1)
		fprintf(stream, PREFIX "%s: chose %s: %.2f times the untuned %s a second\n", name,
			chosen, real_at(tuning, "gain"), kpi);
	else if (*chosen)
		fprintf(stream, PREFIX "%s: kept %s: nothing did better\n", name, chosen);
	else if (searches)
		fprintf(stream,
			PREFIX "%s: nothing chosen: the search was cut short after %zu trial%s\n",
			name, json_array_size(trials), plural(json_array_size(trials)));
	else
		fprintf(stream, PREFIX "%s: %s\n", name, summary_reason(client));
	if (*chosen && searches > 1)
		fprintf(stream, PREFIX "%s: that was the last finished search, of %lld begun\n",
			name, searches);
}

/* Gives the commonest cause, if failures and the attempts that went with them outnumber commits. */
static void print_root_cause(const char *name, const json_t *speculation, FILE *stream)
{
	const json_t *function, *finding, *root = NULL;
	double discarded = 0, lost = 0;
	size_t index, other;

	json_array_foreach(json_object_get(speculation, "functions"), index, function) {
		json_array_foreach(json_object_get(function, "findings"), other, finding) {
			lost += real_at(finding, "attempts");
			if (is_discarded(finding))
				discarded += real_at(finding, "attempts");
			else if (number_at(finding, "attempts") > number_at(root, "attempts"))
				root = finding;
		}
	}
	if (!root || lost <= real_at(speculation, "committed"))
		return;
	fprintf(stream, PREFIX "%s: %lld attempt%s failed because %s", name,
		number_at(root, "attempts"), plural(number_at(root, "attempts")),
		text_at(root, "cause"));
	if (discarded)
		fprintf(stream, "; %.0f more %s discarded", discarded,
			discarded > 1 ? "were" : "was");
	fputc('\n', stream);
}

static void print_speculation(const json_t *client, FILE *stream)
{
	const json_t *speculation = json_object_get(client, "speculation");
	long long committed = number_at(speculation, "committed");
	double saved_ms = real_at(speculation, "saved_ms");
	const char *name = text_at(client, "name");

	fprintf(stream, PREFIX "%s: %lld of %lld calls ran ahead on lent cores; %s %s in %s", name,
		committed, number_at(speculation, "calls"), words_duration(fabs(saved_ms)).text,
		saved_ms < 0 ? "lost" : "saved", words_duration(real_at(client, "age_ms")).text);
	if (!real_at(json_object_get(client, "tuning"), "gain"))
		fprintf(stream, " (%s)", words_gain(summary_gain(client)).text);
	fputc('\n', stream);
	print_root_cause(name, speculation, stream);
}

static bool was_lent_cores(const json_t *client)
{
	const json_t *decision;
	size_t index;

	json_array_foreach(json_object_get(json_object_get(client, "history"), "decisions"), index,
			   decision)
		if (*text_at(decision, "lent_cpus"))
			return true;
	return false;
}

static void print_regions(const char *name, const json_t *openmp, FILE *stream)
{
	static const char *const causes[][2] = {
		{ "cpus", "for lack of CPUs" },
		{ "choice", "as measured or set" },
		{ "trial", "in trials" },
	};
	long long regions = number_at(openmp, "regions");
	bool listed = false;

	fprintf(stream, PREFIX "%s: %lld OpenMP region%s: %lld with a smaller team", name, regions,
		plural(regions), number_at(openmp, "resized_regions"));
	for (size_t index = 0; index < ARRAY_SIZE(causes); index++) {
		long long count = number_at(json_object_get(openmp, "resized_for"),
					    causes[index][0]);

		if (count)
			fprintf(stream, "%s%lld %s", listed ? ", " : " (", count, causes[index][1]);
		listed = listed || count;
	}
	fprintf(stream, "%s, %lld sleeping for lack of CPUs\n", listed ? ")" : "",
		number_at(openmp, "sleeping_regions"));
}

static void print_client(const json_t *client, FILE *stream)
{
	const json_t *speculation = json_object_get(client, "speculation");
	const char *name = text_at(client, "name");
	const json_t *openmp = json_object_get(client, "openmp");
	bool searched = number_at(json_object_get(client, "tuning"), "searches");

	if (number_at(openmp, "regions"))
		print_regions(name, openmp, stream);
	if (number_at(speculation, "dispatched")) {
		if (searched)
			print_tuning(client, stream);
		print_speculation(client, stream);
	} else if (!searched && was_lent_cores(client) && !*text_at(speculation, "obstacle")) {
		fprintf(stream,
			PREFIX
			"%s: cores were lent, but none of its %lld calls was both foreseen and worth one\n",
			name, number_at(speculation, "calls"));
	} else {
		print_tuning(client, stream);
	}
	/* A search's result stands in for the reason, but says nothing of teams or of a share. */
	if (searched &&
	    (number_at(openmp, "regions") || json_is_true(json_object_get(client, "bound"))))
		fprintf(stream, PREFIX "%s: %s\n", name, summary_reason(client));
	if (*text_at(client, "advice"))
		fprintf(stream, PREFIX "%s: hint: %s\n", name, text_at(client, "advice"));
}

size_t summary_longest_lived(const json_t *report, const json_t **chosen, size_t most)
{
	const json_t *client;
	size_t index, count = 0;

	json_array_foreach(json_object_get(report, "clients"), index, client) {
		size_t place = count;

		count += count < most;
		for (; place && real_at(client, "age_ms") > real_at(chosen[place - 1], "age_ms");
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
	return !strcmp(text_at(one, "name"), text_at(other, "name")) &&
	       !strcmp(summary_reason(one), summary_reason(other));
}

void summary_print(const json_t *report, FILE *stream)
{
	const json_t *shown[SUMMARISED_CLIENTS];
	size_t count = summary_longest_lived(report, shown, SUMMARISED_CLIENTS);
	long long others = number_at(report, "processes");
	long long forks = number_at(report, "untuned_forks");

	if (!count) {
		fputs(PREFIX "nothing to tune: no process ran " SUMMARY_WAYS_TO_JOIN "\n", stream);
		return;
	}
	for (size_t index = 0; index < count; index++) {
		if (index && are_alike(shown[index - 1], shown[index]))
			continue;
		print_client(shown[index], stream);
		others--;
	}
	if (forks)
		fprintf(stream,
			PREFIX
			"%lld forked process%s had work but ran untuned: the program is able to install a seccomp filter, which might kill a child for joining\n",
			forks, forks == 1 ? "" : "es");
	if (others > 0)
		fprintf(stream, PREFIX "%lld more process%s joined; ", others,
			others == 1 ? "" : "es");
	else
		fputs(PREFIX, stream);
	fputs("\"corelend explain\" gives each decision\n", stream);
}

// SPDX-License-Identifier: MIT
#include "tools/corelend/run/loop_summary.h"

#include <ctype.h>

#include "tools/corelend/run/summary.h"
#include "tools/corelend/util/format.h"
#include "tools/corelend/util/json_get.h"

/* "corelend explain" has them all. */
#define SHOWN_LOOPS 2

/* The agent lists first those that saved most time, and then those that took most. */
static const json_t *loops_of(const json_t *client)
{
	return json_object_get(json_object_get(client, "speculation"), "loops");
}

const char *loop_name(const json_t *loop, char name[LOOP_NAME_SIZE])
{
	if (*get_text(loop, "source"))
		snprintf(name, LOOP_NAME_SIZE, "%s (%s)", get_text(loop, "function"),
			 get_text(loop, "source"));
	else
		snprintf(name, LOOP_NAME_SIZE, "%s", get_text(loop, "function"));
	return name;
}

bool loop_summary_applies(const json_t *client)
{
	const json_t *speculation = json_object_get(client, "speculation");

	if (!json_array_size(loops_of(client)))
		return false;
	/* A program with calls or teams is not expected to gain from its loops. */
	return !(get_integer(speculation, "calls") ||
		 get_integer(json_object_get(client, "openmp"), "regions")) ||
	       (get_real(json_array_get(loops_of(client), 0), "saved_ms") >
			get_real(speculation, "saved_ms") / 2 &&
		summary_gain(client) > 1);
}

long long loop_summary_iterations(const json_t *client)
{
	long long iterations = 0;
	const json_t *loop;
	size_t index;

	json_array_foreach(loops_of(client), index, loop)
		iterations += get_integer(loop, "committed");
	return iterations;
}

static void print_gain(const json_t *client, FILE *stream)
{
	const json_t *speculation = json_object_get(client, "speculation");
	const char *program = get_text(client, "name");
	char name[LOOP_NAME_SIZE];

	fprintf(stream, SUMMARY_PREFIX "%s: loops ran ahead on lent cores; saved %s in %s (%s)\n",
		program, format_duration(get_real(speculation, "saved_ms")).text,
		format_duration(get_real(client, "age_ms")).text,
		format_gain(summary_gain(client)).text);
	for (size_t index = 0; index < SHOWN_LOOPS; index++) {
		const json_t *loop = json_array_get(loops_of(client), index);

		if (get_real(loop, "saved_ms") > 0)
			fprintf(stream,
				SUMMARY_PREFIX "%s: the loop in %s took %s of the time, at %s\n",
				program, loop_name(loop, name),
				format_share(get_real(loop, "share")).text,
				format_gain(get_real(loop, "gain")).text);
	}
}

/* One that was given jobs says most, and one that was never looked at least. */
static int rank(const json_t *loop)
{
	if (!strcmp(get_text(loop, "outcome"), "untried"))
		return 0;
	return get_integer(loop, "jobs") ? 2 : 1;
}

static void print_no_gain(const json_t *client, FILE *stream)
{
	const char *obstacle = get_text(json_object_get(client, "speculation"), "obstacle");
	const json_t *loop, *chosen = json_array_get(loops_of(client), 0);
	char name[LOOP_NAME_SIZE];
	const char *reason;
	size_t index;

	json_array_foreach(loops_of(client), index, loop)
		if (rank(loop) > rank(chosen))
			chosen = loop;
	reason = get_text(chosen, "reason");
	fprintf(stream, SUMMARY_PREFIX "%s: ", get_text(client, "name"));
	if (*obstacle)
		fprintf(stream, "its loops ran serially: %s\n", obstacle);
	else if (!rank(chosen))
		fputs("none of its loops repeated for long enough to run ahead\n", stream);
	else if (!*reason || get_real(chosen, "saved_ms") > 0)
		fputs("running its loops ahead saved no time overall\n", stream);
	else
		fprintf(stream, "its loops gained nothing; in %s, %c%s\n", loop_name(chosen, name),
			tolower((unsigned char)*reason), reason + 1);
}

void loop_summary_print(const json_t *client, FILE *stream)
{
	if (summary_gain(client) > 1)
		print_gain(client, stream);
	else
		print_no_gain(client, stream);
}

// SPDX-License-Identifier: MIT
#include "tools/corelend/watch/table.h"

#include "common/units.h"
#include "tools/corelend/util/busy.h"
#include "tools/corelend/util/json_get.h"

/* Of TID, CPU, RUN% and WAIT% together, and of each count with the space before it. */
#define SCHEDULER_WIDTH 23
#define COUNT_WIDTH 9

#define MOST_COLUMNS 4

/* Its columns end at the first with no key. */
static const struct group {
	const char *key, *heading;
	struct column {
		const char *key, *heading;
	} columns[MOST_COLUMNS + 1];
} groups[] = {
	{ "tsx",
	  "TSX",
	  { { "starts", "STARTS" },
	    { "commits", "COMMITS" },
	    { "conflict_aborts", "CONFLICT" },
	    { "capacity_aborts", "CAPACITY" } } },
	{ "runtime",
	  "runtime",
	  { { "commits", "COMMITS" },
	    { "software_aborts", "SW-ABORT" },
	    { "hardware_aborts", "HW-ABORT" } } },
};

/* Why nothing in the column could be counted, or NULL. */
static const char *why_empty(const json_t *interval, const struct group *group,
			     const struct column *column)
{
	const json_t *reasons = json_object_get(interval, "unavailable");
	const json_t *totals = json_object_get(json_object_get(interval, "total"), group->key);
	char key[32];

	if (json_is_integer(json_object_get(totals, column->key)))
		return NULL;
	snprintf(key, sizeof(key), "%s.%s", group->key, column->key);
	return json_string_value(json_object_get(reasons, key) ?:
					 json_object_get(reasons, group->key));
}

static int count_columns(const struct group *group)
{
	int count = 0;

	while (group->columns[count].key)
		count++;
	return count;
}

/* Returns the group without its empty columns. */
static struct group filled_part(const json_t *interval, const struct group *group)
{
	struct group filled = { group->key, .heading = group->heading };
	int count = 0;

	for (const struct column *column = group->columns; column->key; column++)
		if (!why_empty(interval, group, column))
			filled.columns[count++] = *column;
	return filled;
}

/* Adds to the line that @begun says is being printed, unless it has been said before. */
static void explain(const char *what, const char *why, json_t *explained, bool *begun)
{
	if (!why || json_object_get(explained, what))
		return;
	printf("%s%s (%s)", *begun ? "; " : "Not shown: ", what, why);
	json_object_set_new(explained, what, json_true());
	*begun = true;
}

static void explain_gaps(const json_t *interval, const struct group *shown, json_t *explained)
{
	const json_t *reasons = json_object_get(interval, "unavailable");
	bool begun = false;

	for (size_t index = 0; index < ARRAY_SIZE(groups); index++) {
		const struct group *group = &groups[index];
		bool is_shown = count_columns(&shown[index]);

		for (const struct column *column = group->columns; column->key; column++)
			explain(is_shown ? column->heading : group->heading,
				why_empty(interval, group, column), explained, &begun);
	}
	if (count_columns(shown))
		explain("some threads' TSX", json_string_value(json_object_get(reasons, "tsx")),
			explained, &begun);
	explain("state", json_string_value(json_object_get(reasons, "busy")), explained, &begun);
	if (begun)
		putchar('\n');
}

static void print_headings(const struct group *shown)
{
	static const char dashes[] = "------------------";
	int indent = SCHEDULER_WIDTH;

	for (const struct group *group = shown; group < shown + ARRAY_SIZE(groups); group++) {
		int spare = COUNT_WIDTH * count_columns(group) - (int)strlen(group->heading) - 3;

		if (!count_columns(group))
			continue;
		printf("%*s %.*s %s %.*s", indent, "", spare / 2, dashes, group->heading,
		       spare - spare / 2, dashes);
		indent = 0;
	}
	printf("%s%7s %3s %5s %5s", indent ? "" : "\n", "TID", "CPU", "RUN%", "WAIT%");
	for (const struct group *group = shown; group < shown + ARRAY_SIZE(groups); group++)
		for (const struct column *column = group->columns; column->key; column++)
			printf("%*s", COUNT_WIDTH, column->heading);
	puts("  NAME");
}

static void print_share(const json_t *row, const char *key, double interval_ns)
{
	if (json_is_integer(json_object_get(row, key)))
		printf(" %5.0f", 100 * get_real(row, key) / interval_ns);
	else
		printf(" %5s", "n/a");
}

static void print_row(const json_t *row, const struct group *shown, double interval_ns)
{
	if (json_object_get(row, "tid"))
		printf("%7lld %3lld", get_integer(row, "tid"), get_integer(row, "cpu"));
	else
		printf("%7s %3s", "all", "");
	print_share(row, "run_ns", interval_ns);
	print_share(row, "wait_ns", interval_ns);
	for (const struct group *group = shown; group < shown + ARRAY_SIZE(groups); group++) {
		const json_t *counts = json_object_get(row, group->key);

		for (const struct column *column = group->columns; column->key; column++) {
			if (json_is_integer(json_object_get(counts, column->key)))
				printf(" %*lld", COUNT_WIDTH - 1, get_integer(counts, column->key));
			else
				printf("%*s", COUNT_WIDTH, "n/a");
		}
	}
	if (*get_text(row, "name"))
		printf("  %s", get_text(row, "name"));
	puts(json_is_true(json_object_get(row, "ended")) ? " (ended)" : "");
}

void table_print(const json_t *interval, json_t *explained)
{
	double interval_ns = get_real(interval, "interval_ns");
	const json_t *busy = json_object_get(interval, "busy"), *row;
	struct group shown[ARRAY_SIZE(groups)];
	size_t index;

	for (index = 0; index < ARRAY_SIZE(groups); index++)
		shown[index] = filled_part(interval, &groups[index]);
	explain_gaps(interval, shown, explained);
	printf("\n%lld (%s), over %.2f s\n", get_integer(interval, "pid"),
	       get_text(interval, "name"), interval_ns / SECOND);
	if (json_is_object(busy))
		busy_print(busy);
	print_headings(shown);
	json_array_foreach(json_object_get(interval, "threads"), index, row)
		print_row(row, shown, interval_ns);
	print_row(json_object_get(interval, "total"), shown, interval_ns);
}

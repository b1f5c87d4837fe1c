// SPDX-License-Identifier: MIT
#include "tools/corelend/run/pool_summary.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "common/units.h"
#include "tools/corelend/run/summary.h"
#include "tools/corelend/util/format.h"
#include "tools/corelend/util/json_get.h"

/* The report has them all. */
#define SHOWN_POOLS 8

/* What could not be helped comes first, then what lost most time, then what did most work. */
static int compare_pools(const void *first, const void *second)
{
	static const char *const keys[] = { "stacked", "spin_ms", "regions" };
	const json_t *one = *(json_t *const *)first, *other = *(json_t *const *)second;
	double difference = !!*get_text(other, "variable") - !!*get_text(one, "variable");

	for (size_t index = 0; !difference && index < ARRAY_SIZE(keys); index++)
		difference = get_real(other, keys[index]) - get_real(one, keys[index]);
	return (difference > 0) - (difference < 0);
}

static bool are_alike(const json_t *one, const json_t *other)
{
	return !strcmp(get_text(one, "name"), get_text(other, "name")) &&
	       !strcmp(get_text(one, "library"), get_text(other, "library"));
}

static void print_work(const json_t *pool, size_t others, FILE *stream)
{
	const char *runtime = get_text(pool, "runtime");
	long long threads = get_integer(pool, "threads"), regions = get_integer(pool, "regions");

	fprintf(stream, SUMMARY_PREFIX "%s: %s in %s", get_text(pool, "name"),
		strcmp(runtime, "unknown") ? runtime : "threads of no known runtime",
		basename(get_text(pool, "library")));
	if (threads)
		fprintf(stream, ", %lld thread%s", threads, plural(threads));
	if (regions)
		fprintf(stream, ", %lld %s%s", regions,
			strcmp(runtime, "OpenBLAS") ? "region" : "threaded call", plural(regions));
	if (*get_text(pool, "action"))
		fprintf(stream, ": %s", get_text(pool, "action"));
	if (others)
		fprintf(stream, " (%zu more process%s the same pool)", others,
			others > 1 ? "es had" : " had");
	fputc('\n', stream);
}

static void print_pool(const json_t *pool, size_t others, FILE *stream)
{
	const char *name = get_text(pool, "name");
	long long stacked = get_integer(pool, "stacked");

	print_work(pool, others, stream);
	if (json_is_null(json_object_get(pool, "spin_ms")))
		fprintf(stream, SUMMARY_PREFIX "%s: %s\n", name, get_text(pool, "gang"));
	else if (*get_text(pool, "gang"))
		fprintf(stream, SUMMARY_PREFIX "%s: about %s of CPU time went on spinning; %s\n",
			name, format_duration(get_real(pool, "spin_ms")).text,
			get_text(pool, "gang"));
	if (*get_text(pool, "variable"))
		fprintf(stream,
			SUMMARY_PREFIX "%s: hint: set %s to keep those threads from spinning\n",
			name, get_text(pool, "variable"));
	if (stacked)
		fprintf(stream,
			SUMMARY_PREFIX
			"%s: hint: OMP_PROC_BIND or OMP_PLACES has bound its first thread to the same core as that of %lld other process%s; unset them, or give each process its own places\n",
			name, stacked, stacked > 1 ? "es" : "");
}

void pool_summary_print(const json_t *pools, FILE *stream)
{
	size_t count = json_array_size(pools), shown = 0, hidden = 0;
	const json_t **sorted = calloc(count + 1, sizeof(const json_t *));

	if (!sorted)
		return;
	for (size_t index = 0; index < count; index++)
		sorted[index] = json_array_get(pools, index);
	qsort(sorted, count, sizeof(const json_t *), compare_pools);
	for (size_t index = 0; index < count; index++) {
		size_t others = 0;

		if (!sorted[index])
			continue;
		for (size_t later = index + 1; later < count; later++) {
			if (sorted[later] && are_alike(sorted[index], sorted[later])) {
				sorted[later] = NULL;
				others++;
			}
		}
		if (shown++ < SHOWN_POOLS)
			print_pool(sorted[index], others, stream);
		else
			hidden += 1 + others;
	}
	if (hidden)
		fprintf(stream, SUMMARY_PREFIX "%zu more pool%s; --report lists them\n", hidden,
			plural(hidden));
	free(sorted);
}

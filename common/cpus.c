// SPDX-License-Identifier: MIT
#include "common/cpus.h"

#include <errno.h>
#include <hwloc/bitmap.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "common/units.h"

unsigned int cpus_next(const struct corelend_cpus *cpus, unsigned int from)
{
	for (; from < CORELEND_MAX_CPUS; from = (from / 64 + 1) * 64) {
		uint64_t rest = cpus->words[from / 64] >> (from % 64);

		if (rest)
			return from + __builtin_ctzll(rest);
	}
	return CORELEND_MAX_CPUS;
}

unsigned int cpus_count(const struct corelend_cpus *cpus)
{
	return CPU_COUNT_S(sizeof(*cpus), (const cpu_set_t *)cpus);
}

bool cpus_equal(const struct corelend_cpus *one, const struct corelend_cpus *other)
{
	return !memcmp(one, other, sizeof(*one));
}

struct corelend_cpus cpus_intersection(const struct corelend_cpus *one,
				       const struct corelend_cpus *other)
{
	struct corelend_cpus both;

	for (size_t word = 0; word < ARRAY_SIZE(both.words); word++)
		both.words[word] = one->words[word] & other->words[word];
	return both;
}

struct corelend_cpus cpus_union(const struct corelend_cpus *one, const struct corelend_cpus *other)
{
	struct corelend_cpus either;

	for (size_t word = 0; word < ARRAY_SIZE(either.words); word++)
		either.words[word] = one->words[word] | other->words[word];
	return either;
}

struct corelend_cpus cpus_without(const struct corelend_cpus *one,
				  const struct corelend_cpus *other)
{
	struct corelend_cpus rest;

	for (size_t word = 0; word < ARRAY_SIZE(rest.words); word++)
		rest.words[word] = one->words[word] & ~other->words[word];
	return rest;
}

bool cpus_overlap(const struct corelend_cpus *one, const struct corelend_cpus *other)
{
	struct corelend_cpus both = cpus_intersection(one, other);

	return cpus_next(&both, 0) < CORELEND_MAX_CPUS;
}

static int compare_keys(const void *one, const void *other, void *context)
{
	const uint64_t *keys = context;
	uint64_t first = keys[*(const uint16_t *)one], second = keys[*(const uint16_t *)other];

	return (first > second) - (first < second);
}

void cpus_sort(uint16_t *list, size_t count, const uint64_t *keys)
{
	qsort_r(list, count, sizeof(*list), compare_keys, (void *)keys);
}

const char *cpus_format(const struct corelend_cpus *cpus, char *text, size_t size)
{
	hwloc_bitmap_t bitmap = hwloc_bitmap_alloc();

	text[0] = '\0';
	if (!bitmap)
		return text;
	for_each_cpu_in(cpu, cpus)
		hwloc_bitmap_set(bitmap, cpu);
	hwloc_bitmap_list_snprintf(text, size, bitmap);
	hwloc_bitmap_free(bitmap);
	return text;
}

bool cpus_parse(const char *text, struct corelend_cpus *cpus)
{
	hwloc_bitmap_t bitmap = hwloc_bitmap_alloc();
	bool parsed = bitmap && !hwloc_bitmap_list_sscanf(bitmap, text);

	for (size_t word = 0; parsed && word < ARRAY_SIZE(cpus->words); word++)
		cpus->words[word] = hwloc_bitmap_to_ith_ulong(bitmap, word);
	hwloc_bitmap_free(bitmap);
	return parsed;
}

int cpus_get_affinity(pid_t tid, struct corelend_cpus *cpus)
{
	return sched_getaffinity(tid, sizeof(*cpus), (cpu_set_t *)cpus) ? -errno : 0;
}

int cpus_set_affinity(pid_t tid, const struct corelend_cpus *cpus)
{
	return sched_setaffinity(tid, sizeof(*cpus), (const cpu_set_t *)cpus) ? -errno : 0;
}

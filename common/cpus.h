/* SPDX-License-Identifier: MIT */
/* Sets of CPUs, in the form that the UAPI and the affinity system calls share. */
#ifndef CORELEND_COMMON_CPUS_H
#define CORELEND_COMMON_CPUS_H

#include <corelend/decision.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Room for any set as a list, such as "0-3,8". */
#define CPUS_TEXT_SIZE (CORELEND_MAX_CPUS * 4)

#define for_each_cpu_in(cpu, cpus)                                              \
	for (unsigned int(cpu) = cpus_next(cpus, 0); (cpu) < CORELEND_MAX_CPUS; \
	     (cpu) = cpus_next(cpus, (cpu) + 1))

static inline bool cpus_has(const struct corelend_cpus *cpus, unsigned int cpu)
{
	return cpu < CORELEND_MAX_CPUS && (cpus->words[cpu / 64] >> (cpu % 64) & 1);
}

static inline void cpus_add(struct corelend_cpus *cpus, unsigned int cpu)
{
	cpus->words[cpu / 64] |= 1ULL << (cpu % 64);
}

static inline void cpus_remove(struct corelend_cpus *cpus, unsigned int cpu)
{
	cpus->words[cpu / 64] &= ~(1ULL << (cpu % 64));
}

/* Returns the first member from @from on, or CORELEND_MAX_CPUS. */
unsigned int cpus_next(const struct corelend_cpus *cpus, unsigned int from);
unsigned int cpus_count(const struct corelend_cpus *cpus);
bool cpus_equal(const struct corelend_cpus *one, const struct corelend_cpus *other);
struct corelend_cpus cpus_intersection(const struct corelend_cpus *one,
				       const struct corelend_cpus *other);

struct corelend_cpus cpus_union(const struct corelend_cpus *one, const struct corelend_cpus *other);
struct corelend_cpus cpus_without(const struct corelend_cpus *one,
				  const struct corelend_cpus *other);
bool cpus_overlap(const struct corelend_cpus *one, const struct corelend_cpus *other);

/* Puts a list of CPUs in rising order of @keys, which is indexed by CPU. */
void cpus_sort(uint16_t *list, size_t count, const uint64_t *keys);

/* Returns @text. */
const char *cpus_format(const struct corelend_cpus *cpus, char *text, size_t size);
bool cpus_parse(const char *text, struct corelend_cpus *cpus);

/* These return 0 or a negative errno. */
int cpus_get_affinity(pid_t tid, struct corelend_cpus *cpus);
int cpus_set_affinity(pid_t tid, const struct corelend_cpus *cpus);

#endif

// SPDX-License-Identifier: MIT
/*
 * lxcfs lists the CPUs in the cpuset of a container's first process, in order, and may number them
 * from 0. Under a quota it lists fewer, and moves the time of the rest into those lines. So lines
 * are matched to CPUs only if a cpuset has as many, or if their numbers are plainly the kernel's.
 */
#include "common/cpu_numbering.h"

#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>

#include "common/cgroup.h"
#include "common/cpus.h"
#include "common/process.h"
#include "common/proc_stat.h"

static struct corelend_cpus read_affinity(const char *root)
{
	static const char key[] = "Cpus_allowed_list:\t";
	char path[PATH_MAX], line[CPUS_TEXT_SIZE];
	struct corelend_cpus cpus = { 0 };
	FILE *status;

	snprintf(path, sizeof(path), "%s/proc/self/status", root);
	status = fopen(path, "re");
	if (!status)
		return cpus;
	while (fgets(line, sizeof(line), status)) {
		line[strcspn(line, "\n")] = '\0';
		if (!strncmp(line, key, strlen(key)))
			cpus_parse(line + strlen(key), &cpus);
	}
	fclose(status);
	return cpus;
}

static struct corelend_cpus read_listed(const char *path)
{
	struct corelend_cpus listed = { 0 };
	FILE *stat = fopen(path, "re");
	struct cpu_ticks ticks;

	if (!stat)
		return listed;
	while (proc_stat_read_cpu(stat, &ticks))
		if (ticks.number < CORELEND_MAX_CPUS)
			cpus_add(&listed, ticks.number);
	fclose(stat);
	return listed;
}

static bool includes(const struct corelend_cpus *whole, const struct corelend_cpus *part)
{
	struct corelend_cpus rest = cpus_without(part, whole);

	return !cpus_count(&rest);
}

/* Without cpusets, cgroup_cpus_under() gives the online CPUs, which may be renumbered as well. */
static struct corelend_cpus read_cpuset(const char *root, const char *process,
					const struct corelend_cpus *own)
{
	char membership[4 * PATH_MAX] = "", groups[PATH_MAX];
	struct corelend_cpus cpus;

	read_text(membership, sizeof(membership), "%s/proc/%s/cgroup", root, process);
	snprintf(groups, sizeof(groups), "%s" CGROUP_ROOT, root);
	return cgroup_cpus_under(groups, membership, &cpus) && includes(&cpus, own) ? cpus : *own;
}

static void map_onto(struct cpu_numbering *numbering, const struct corelend_cpus *cpus)
{
	unsigned int cpu = cpus_next(cpus, 0);

	for_each_cpu_in(number, &numbering->listed) {
		numbering->real[number] = cpu;
		cpu = cpus_next(cpus, cpu + 1);
	}
	numbering->kind = CPU_NUMBERING_MAPPED;
}

void cpu_numbering_read(struct cpu_numbering *numbering, const char *root)
{
	const struct corelend_cpus *listed = &numbering->listed, *own = &numbering->own;
	struct corelend_cpus container, cpuset;
	struct statfs filesystem;
	char path[PATH_MAX];
	unsigned int count;

	numbering->kind = CPU_NUMBERING_KERNEL;
	snprintf(path, sizeof(path), "%s/proc/stat", root);
	if (statfs(path, &filesystem) || filesystem.f_type == PROC_SUPER_MAGIC)
		return;
	numbering->kind = CPU_NUMBERING_UNKNOWN;
	numbering->listed = read_listed(path);
	numbering->own = read_affinity(root);
	container = read_cpuset(root, "1", own);
	cpuset = read_cpuset(root, "self", own);
	count = cpus_count(listed);
	if (cpus_next(listed, count) < CORELEND_MAX_CPUS && includes(listed, own))
		map_onto(numbering, listed);
	else if (cpus_count(&container) == count)
		map_onto(numbering, &container);
	else if (cpus_count(&cpuset) == count)
		map_onto(numbering, &cpuset);
}

unsigned int cpu_numbering_translate(const struct cpu_numbering *numbering, unsigned long number)
{
	if (numbering->kind == CPU_NUMBERING_KERNEL && number < CORELEND_MAX_CPUS)
		return number;
	if (numbering->kind == CPU_NUMBERING_MAPPED && number < CORELEND_MAX_CPUS &&
	    cpus_has(&numbering->listed, number))
		return numbering->real[number];
	return CORELEND_MAX_CPUS;
}

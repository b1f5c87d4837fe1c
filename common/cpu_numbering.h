/* SPDX-License-Identifier: MIT */
/* Which CPU each line of /proc/stat stands for, where a container has replaced that file. */
#ifndef CORELEND_COMMON_CPU_NUMBERING_H
#define CORELEND_COMMON_CPU_NUMBERING_H

#include <corelend/decision.h>
#include <stdint.h>

enum cpu_numbering_kind {
	CPU_NUMBERING_KERNEL, /* the file is the kernel's own */
	CPU_NUMBERING_MAPPED, /* it is not, and its lines can be matched to CPUs */
	CPU_NUMBERING_UNKNOWN,
};

/**
 * struct cpu_numbering - zeroed, it is the kernel's
 * @kind: see there
 * @listed: the numbers in a replaced file
 * @own: the CPUs that the caller may use, in that case
 * @real: by the number in a line, if those are mapped
 */
struct cpu_numbering {
	enum cpu_numbering_kind kind;
	struct corelend_cpus listed, own;
	uint16_t real[CORELEND_MAX_CPUS];
};

/* @root is where /proc and /sys are; "" for the real ones. */
void cpu_numbering_read(struct cpu_numbering *numbering, const char *root);

/* Returns the CPU that the line "cpu@number" stands for, or CORELEND_MAX_CPUS. */
unsigned int cpu_numbering_translate(const struct cpu_numbering *numbering, unsigned long number);

#endif

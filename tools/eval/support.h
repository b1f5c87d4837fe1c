/* SPDX-License-Identifier: MIT */
/* Memory, seeded random numbers and plain statistics for the offline methods. */
#ifndef CORELEND_TOOLS_SUPPORT_H
#define CORELEND_TOOLS_SUPPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A command can do nothing useful without its memory: these end it with a message. */
void require_memory(bool obtained);
__attribute__((malloc, returns_nonnull)) void *allocate(size_t count, size_t size);

/* SplitMix64. Any state is a seed. */
struct random {
	uint64_t state;
};

/* A stream of its own for each @label. Leaves @parent as it was. */
struct random random_fork(struct random parent, uint64_t label);

/* From 0, and below 1. */
double random_uniform(struct random *random);
double random_normal(struct random *random);

/* The numbers below @count, shuffled. The caller frees them. */
size_t *random_permutation(struct random *random, size_t count);

/* Of the numbers that are not NaN. With none, the mean and variance are 0. */
struct moments {
	size_t count;
	double mean, variance;
};

struct moments moments_of(const double *numbers, size_t count, size_t stride);

/* Pearson's, over the places where neither is NaN; 0 if either is constant there. */
double correlation(const double *one, const double *other, size_t count);

void sort_numbers(double *numbers, size_t count);

/* Leaves @numbers, of which there is at least one, sorted. */
double median_in_place(double *numbers, size_t count);

/* The indexes of @numbers, from the least number's on. The caller frees them. */
size_t *rank_numbers(const double *numbers, size_t count);

#endif

/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_WORKLOADS_SERIAL_RANDOM_H
#define CORELEND_WORKLOADS_SERIAL_RANDOM_H

#include <stdint.h>

/* Spreads seeds that are near each other over the generator's period. */
static inline uint64_t seeded(uint64_t seed)
{
	return seed * 0x9e3779b97f4a7c15ULL;
}

/* Knuth's linear congruential generator. Returns a number from 0 up to 1. */
static inline double uniform(uint64_t *state)
{
	*state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
	return (double)(*state >> 11) * 0x1p-53;
}

static inline long below(uint64_t *state, long bound)
{
	return (long)(uniform(state) * (double)bound);
}

#endif

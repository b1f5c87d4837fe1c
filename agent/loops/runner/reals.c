// SPDX-License-Identifier: MIT
/* Between two powers of two, every addition rounds alike, so the bits change by equal steps. */
#include "agent/loops/runner/reals.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/units.h"

#define FRACTION_BITS 52
#define FRACTION ((1UL << FRACTION_BITS) - 1)

/* No pointer or integer counter looks like a double of such a size. */
#define SMALLEST 0x1p-64
#define LARGEST 0x1p64

/* Rounding changes a step by less than this part of it. */
#define STEP_TOLERANCE 1e-3

static uint64_t bits_of(double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	return bits;
}

static double value_of(uint64_t bits)
{
	double value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}

/* A tie rounds to even, so only the second addition shows how the rest will go. */
static uint64_t add_repeatedly(uint64_t bits, double step, uint64_t count)
{
	while (count--) {
		uint64_t before = bits, after, skipped;
		int64_t change;

		bits = bits_of(value_of(before) + step);
		after = bits_of(value_of(bits) + step);
		change = after - bits;
		if (!change)
			break;
		if (((before ^ bits) | (bits ^ after)) >> FRACTION_BITS)
			continue;
		skipped = ((change > 0 ? ~bits : bits) & FRACTION) / labs(change);
		/* The last addition before a power of two may round to the finer steps beyond. */
		skipped = MIN(skipped - !!skipped, count);
		bits += skipped * change;
		count -= skipped;
	}
	return bits;
}

static double mean_step(const uint64_t words[2], const uint64_t hits[2])
{
	return (value_of(words[1]) - value_of(words[0])) / (double)(hits[1] - hits[0]);
}

static bool is_likely(double value)
{
	return fabs(value) > SMALLEST && fabs(value) < LARGEST;
}

/* Rounding hides a step's last bits, which can decide how it rounds later. Most have few digits. */
static double shorten(double step)
{
	char text[32];

	snprintf(text, sizeof(text), "%.9g", step);
	return strtod(text, NULL);
}

bool reals_predict(uint64_t words[4], const uint64_t hits[4], int64_t ahead)
{
	double steps[] = { 0, mean_step(words, hits), mean_step(words + 2, hits + 2) };

	if (!is_likely(steps[1]) || !(fabs(steps[2] / steps[1] - 1) < STEP_TOLERANCE))
		return false;
	steps[0] = shorten(steps[1]);
	for (size_t index = 0; index < ARRAY_SIZE(steps); index++) {
		if (add_repeatedly(words[2], steps[index], hits[3] - hits[2]) != words[3])
			continue;
		words[3] = add_repeatedly(words[3], ahead < 0 ? -steps[index] : steps[index],
					  ahead < 0 ? -(uint64_t)ahead : (uint64_t)ahead);
		return true;
	}
	return false;
}

bool reals_shift(uint64_t *word, uint64_t from, uint64_t to)
{
	if (!is_likely(value_of(*word)) || !is_likely(value_of(from)))
		return false;
	*word = bits_of(value_of(to) + (value_of(*word) - value_of(from)));
	return true;
}

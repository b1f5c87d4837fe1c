// SPDX-License-Identifier: MIT
#include "tools/eval/support.h"

#include <err.h>
#include <math.h>
#include <stdlib.h>

void require_memory(bool obtained)
{
	if (!obtained)
		errx(EXIT_FAILURE, "out of memory");
}

void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count ?: 1, size);

	require_memory(memory);
	return memory;
}

static uint64_t random_bits(struct random *random)
{
	uint64_t bits = random->state += 0x9e3779b97f4a7c15;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return bits ^ bits >> 31;
}

struct random random_fork(struct random parent, uint64_t label)
{
	struct random child = { random_bits(&parent) ^ label };

	return (struct random){ random_bits(&child) };
}

double random_uniform(struct random *random)
{
	return (random_bits(random) >> 11) * 0x1p-53;
}

double random_normal(struct random *random)
{
	double radius = sqrt(-2 * log(1 - random_uniform(random)));

	return radius * cos(2 * M_PI * random_uniform(random));
}

size_t *random_permutation(struct random *random, size_t count)
{
	size_t *order = allocate(count, sizeof(size_t));

	for (size_t index = 0; index < count; index++) {
		size_t other = random_bits(random) % (index + 1);

		order[index] = order[other];
		order[other] = index;
	}
	return order;
}

static int by_value(const void *one, const void *other)
{
	double first = *(const double *)one, second = *(const double *)other;

	return (first > second) - (first < second);
}

void sort_numbers(double *numbers, size_t count)
{
	qsort(numbers, count, sizeof(*numbers), by_value);
}

double median_in_place(double *numbers, size_t count)
{
	sort_numbers(numbers, count);
	return (numbers[(count - 1) / 2] + numbers[count / 2]) / 2;
}

static int by_indexed_value(const void *one, const void *other, void *numbers)
{
	size_t first = *(const size_t *)one, second = *(const size_t *)other;

	return by_value((double *)numbers + first, (double *)numbers + second) ?:
		       (first > second) - (first < second);
}

size_t *rank_numbers(const double *numbers, size_t count)
{
	size_t *order = allocate(count, sizeof(size_t));

	for (size_t index = 0; index < count; index++)
		order[index] = index;
	qsort_r(order, count, sizeof(*order), by_indexed_value, (void *)numbers);
	return order;
}

struct moments moments_of(const double *numbers, size_t count, size_t stride)
{
	struct moments moments = { 0 };

	for (size_t index = 0; index < count; index++) {
		double step = numbers[index * stride] - moments.mean;

		if (isnan(step))
			continue;
		moments.mean += step / ++moments.count;
		moments.variance += step * (numbers[index * stride] - moments.mean);
	}
	moments.variance /= moments.count ?: 1;
	return moments;
}

double correlation(const double *one, const double *other, size_t count)
{
	double means[2] = { 0 }, squares[2] = { 0 }, products = 0;
	size_t pairs = 0;

	for (size_t index = 0; index < count; index++) {
		double first = one[index] - means[0], second = other[index] - means[1];

		if (isnan(first) || isnan(second))
			continue;
		means[0] += first / ++pairs;
		means[1] += second / pairs;
		squares[0] += first * (one[index] - means[0]);
		squares[1] += second * (other[index] - means[1]);
		products += first * (other[index] - means[1]);
	}
	products /= sqrt(squares[0]) * sqrt(squares[1]);
	return isfinite(products) ? products : 0;
}

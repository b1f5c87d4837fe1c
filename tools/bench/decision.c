// SPDX-License-Identifier: MIT
/* Times the recommender on generated matrices: one decision, and the start of a live search. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "common/learn/recommend/prior.h"
#include "common/learn/recommend/search.h"
#include "common/units.h"
#include "tools/eval/support.h"
#include "tools/eval/train.h"
#include "common/clock.h"

#define COLUMNS 200
#define THREAD_COUNTS 20

/* Each figure is the median of this many. */
#define SAMPLES 31

#define PAST_CELLS 6
#define SOFTWARE_BACKENDS 0x3e

static double median_ms(double *durations)
{
	return median_in_place(durations, SAMPLES) / MILLISECOND;
}

/* Each group of columns is a back end that scales by the universal scalability law. */
static void generate_row(double *speeds, struct random *random)
{
	double contention = 0.2 * random_uniform(random), coherence = 0, base = 0;

	for (size_t column = 0; column < COLUMNS; column++) {
		double threads = column % THREAD_COUNTS + 1;

		if (threads == 1) {
			base = exp(0.3 * random_normal(random));
			coherence = 0.02 * random_uniform(random);
		}
		speeds[column] = base * threads * exp(0.02 * random_normal(random)) /
				 (1 + (contention + coherence * threads) * (threads - 1));
	}
}

static void time_decisions(size_t rows)
{
	struct dataset training = { .rows = rows, .columns = COLUMNS };
	double durations[MIXTURE_MAX_READINGS + 1][SAMPLES], truth[COLUMNS], slowest = 0, sum = 0;
	struct reading readings[MIXTURE_MAX_READINGS + 1];
	struct random random = { 1 };
	struct mixture mixture;
	struct rusage usage;
	uint64_t start, training_ns;

	training.speeds = allocate(rows * COLUMNS, sizeof(double));
	for (size_t row = 0; row < rows; row++)
		generate_row(dataset_row(&training, row), &random);
	start = monotonic_ns();
	mixture_train(&mixture, &training);
	training_ns = monotonic_ns() - start;
	for (int sample = 0; sample < SAMPLES; sample++) {
		generate_row(truth, &random);
		for (size_t count = 0; count <= MIXTURE_MAX_READINGS; count++) {
			struct advice advice;

			start = monotonic_ns();
			require_memory(mixture_advise(&mixture, readings, count, NULL, &advice));
			durations[count][sample] = monotonic_ns() - start;
			readings[count] = (struct reading){ advice.next, log(truth[advice.next]),
							    4e-4 };
		}
	}
	for (size_t count = 0; count <= MIXTURE_MAX_READINGS; count++) {
		sum += median_ms(durations[count]);
		slowest = fmax(slowest, median_ms(durations[count]));
	}
	getrusage(RUSAGE_SELF, &usage);
	printf("%zu rows x %d columns: a decision takes %.2f ms, and %.2f ms at the slowest step; "
	       "training %.0f ms; model %.1f MiB, peak resident %.1f MiB\n",
	       rows, COLUMNS, sum / (MIXTURE_MAX_READINGS + 1), slowest,
	       (double)training_ns / MILLISECOND,
	       (3.0 * rows + COLUMNS) * COLUMNS * sizeof(double) / (1 << 20),
	       usage.ru_maxrss / 1024.0);
	mixture_destroy(&mixture);
	dataset_destroy(&training);
}

static void time_creation(size_t past_count)
{
	static struct past_cell cells[SEARCH_MOST_PAST_ROWS][PAST_CELLS];
	static struct past_row past[SEARCH_MOST_PAST_ROWS];
	const struct search_bounds bounds = { 64, 64, SOFTWARE_BACKENDS };
	const struct corelend_settings settings = { 0 };
	size_t columns = space_enumerate(&bounds, &settings, NULL);
	struct corelend_knobs *knobs = allocate(columns, sizeof(struct corelend_knobs));
	struct random random = { 2 };
	double durations[SAMPLES];

	space_enumerate(&bounds, &settings, knobs);
	for (size_t row = 0; row < past_count; row++) {
		for (struct past_cell *cell = cells[row]; cell < cells[row] + PAST_CELLS; cell++) {
			cell->knobs = knobs[(size_t)(random_uniform(&random) * columns)];
			cell->rate = prior_throughput(row % prior_rows(), &bounds, &cell->knobs);
		}
		past[row] = (struct past_row){ cells[row], PAST_CELLS };
	}
	for (int sample = 0; sample < SAMPLES; sample++) {
		uint64_t start = monotonic_ns();
		struct search *search = search_create(&bounds, &settings, past, past_count);

		durations[sample] = monotonic_ns() - start;
		require_memory(search);
		search_destroy(search);
	}
	printf("a live search over %zu columns, with %zu earlier workloads, starts in %.2f ms\n",
	       columns, past_count, median_ms(durations));
	free(knobs);
}

int main(void)
{
	time_decisions(1000);
	time_decisions(10000);
	time_creation(0);
	time_creation(SEARCH_MOST_PAST_ROWS);
	return EXIT_SUCCESS;
}

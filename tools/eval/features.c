// SPDX-License-Identifier: MIT
/*
 * Feature selection for the extended matrix. Correlation finds linear effects; information gain
 * also finds the others, and ignores scale.
 *
 * Source: Santos, "A recommendation system approach to the tuning of Transactional Memory"
 * (2017), section 5.1.
 */
#include "tools/eval/features.h"

#include <math.h>
#include <stdlib.h>

#include "tools/eval/support.h"

/* Few enough that each pair of bins holds several rows of a small matrix. */
#define FEATURE_BINS 4
#define SHARE_BINS 2

/* Bins of equal counts, but equal values share one. NaN stays NaN. */
static void discretise(const double *values, size_t count, size_t bins, double *binned)
{
	size_t kept = 0;
	double edges[FEATURE_BINS], least;

	for (size_t index = 0; index < count; index++)
		if (!isnan(values[index]))
			binned[kept++] = values[index];
	sort_numbers(binned, kept);
	for (size_t bin = 1; bin < bins; bin++)
		edges[bin] = kept ? binned[bin * kept / bins] : 0;
	least = count ? binned[0] : 0;
	for (size_t index = 0; index < count; index++) {
		binned[index] = isnan(values[index]) ? NAN : 0;
		/* An edge at the least value would leave everything on one side. */
		for (size_t bin = 1; bin < bins; bin++)
			binned[index] += values[index] >= edges[bin] && values[index] > least;
	}
}

static double information_gain(const double *feature_bins, const double *share_bins, size_t count)
{
	double joint[FEATURE_BINS][SHARE_BINS] = { 0 }, by_feature[FEATURE_BINS] = { 0 };
	double by_share[SHARE_BINS] = { 0 }, total = 0, gain = 0;

	for (size_t row = 0; row < count; row++) {
		if (isnan(feature_bins[row]) || isnan(share_bins[row]))
			continue;
		joint[(int)feature_bins[row]][(int)share_bins[row]]++;
		by_feature[(int)feature_bins[row]]++;
		by_share[(int)share_bins[row]]++;
		total++;
	}
	for (int one = 0; one < FEATURE_BINS; one++)
		for (int other = 0; other < SHARE_BINS; other++)
			if (joint[one][other])
				gain += joint[one][other] / total *
					log2(joint[one][other] * total / by_feature[one] /
					     by_share[other]);
	return gain;
}

static void measure(const struct dataset *dataset, struct feature_rank *ranks)
{
	size_t rows = dataset->rows, features = dataset->features;
	double *bests = allocate((3 + 2 * features) * rows, sizeof(double)), *shares = bests + rows;
	double *share_bins = shares + rows, *values = share_bins + rows;
	double *value_bins = values + features * rows;

	for (size_t row = 0; row < rows; row++)
		bests[row] = dataset_best(dataset, row);
	for (size_t feature = 0; feature < features; feature++) {
		for (size_t row = 0; row < rows; row++)
			values[feature * rows + row] = dataset_features(dataset, row)[feature];
		discretise(values + feature * rows, rows, FEATURE_BINS,
			   value_bins + feature * rows);
		ranks[feature].feature = feature;
	}
	for (size_t column = 0; column < dataset->columns; column++) {
		for (size_t row = 0; row < rows; row++)
			shares[row] = dataset_row(dataset, row)[column] / bests[row];
		discretise(shares, rows, SHARE_BINS, share_bins);
		for (size_t feature = 0; feature < features; feature++) {
			ranks[feature].correlation +=
				fabs(correlation(values + feature * rows, shares, rows)) /
				dataset->columns;
			ranks[feature].information_gain +=
				information_gain(value_bins + feature * rows, share_bins, rows) /
				dataset->columns;
		}
	}
	free(bests);
}

struct feature_rank *features_rank(const struct dataset *dataset)
{
	size_t features = dataset->features, *order;
	struct feature_rank *measured = allocate(features, sizeof(struct feature_rank));
	struct feature_rank *ranked = allocate(features, sizeof(struct feature_rank));
	double *places = allocate(features, sizeof(double));

	measure(dataset, measured);
	for (size_t one = 0; one < features; one++)
		for (size_t other = 0; other < features; other++)
			places[one] += (measured[other].correlation > measured[one].correlation) +
				       (measured[other].information_gain >
					measured[one].information_gain);
	order = rank_numbers(places, features);
	for (size_t place = 0; place < features; place++)
		ranked[place] = measured[order[place]];
	free(order);
	free(places);
	free(measured);
	return ranked;
}

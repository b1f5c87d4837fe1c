/* SPDX-License-Identifier: MIT */
/*
 * Predicts how long a program will stay in a loop. A pass is a run of iterations that ends with the
 * loop, or at a dependence.
 */
#ifndef CORELEND_COMMON_LEARN_DISPATCH_PASS_PREDICTOR_H
#define CORELEND_COMMON_LEARN_DISPATCH_PASS_PREDICTOR_H

#include "common/learn/predict/sequence.h"

/* Passes remembered before learning starts afresh. */
#define PASS_HISTORY 1024

/* All zeroes at first, and followed by the grammar's memory. */
struct pass_predictor {
	struct sequence sequence;
	double confidence;
	uint32_t history[PASS_HISTORY];
	uint64_t loops[PASS_HISTORY], iterations[PASS_HISTORY];
};

/* @confidence is the share of recent passes that were foreseen, or 0 if there is no forecast. */
struct pass_forecast {
	uint64_t iterations;
	double confidence;
};

size_t pass_predictor_size(void);

/* Of a pass through the loop with that key. */
uint64_t pass_symbol(uint64_t loop, uint64_t iterations);

/* One has ended. */
void pass_observe(struct pass_predictor *predictor, uint64_t loop, uint64_t iterations);

/* For the pass through that @loop that follows the last. */
struct pass_forecast pass_forecast(const struct pass_predictor *predictor, uint64_t loop);

#endif

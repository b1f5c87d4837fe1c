/* SPDX-License-Identifier: MIT */
/* Predicts the calls to come from those that were made. Pure, and bounded in memory. */
#ifndef CORELEND_SPECULATE_MODEL_PREDICTOR_H
#define CORELEND_SPECULATE_MODEL_PREDICTOR_H

#include "common/learn/predict/sequence.h"

/* Sites told apart at once. A further one takes the place of the least recently called. */
#define PREDICTOR_SITES 16

/* The grammar predicts this many words of an argument. The rest are left to strides. */
#define PREDICTOR_WORDS 32

/* Calls remembered before learning starts afresh. The longest period found is half of it. */
#define PREDICTOR_HISTORY 65536

/* A share, such as a confidence, is counted in these parts. */
#define SHARE_ONE 1024

/**
 * struct call_site - the latest call of one function from one place, real or predicted
 * @function: its address
 * @caller: the place, each of which tends to have an argument of its own
 * @address: that of its argument
 * @size: how many bytes of the argument @words holds
 * @in_place: the argument is where it was the time before, so the program rewrites it for each
 *            call; one that moves, as along an array, is expected to be in memory already
 * @position: the number of the call
 * @words: the argument
 */
struct call_site {
	uintptr_t function;
	uintptr_t caller;
	uintptr_t address;
	uint32_t size;
	bool in_place;
	uint64_t position;
	uint64_t words[PREDICTOR_WORDS];
};

/* A terminal of the grammar: how a call differs from the last one of its function. */
struct call_symbol {
	uint64_t address_change;
	uint32_t changes; /* where in the pool those of its words start */
	uint32_t last_end;
	uint16_t site;
	uint16_t words;
};

struct predictor_memory {
	struct sequence sequence;
	uint32_t symbol_count;
	uint32_t pool_used;
	uint32_t history[PREDICTOR_HISTORY];
	uint32_t symbol_table[2 * PREDICTOR_HISTORY];
	struct call_symbol symbols[PREDICTOR_HISTORY + 1];
	uint64_t pool[4 * PREDICTOR_HISTORY];
};

/**
 * struct predictor - all zeroes at first, and followed by the grammar's memory
 * @sites: see above
 * @calls: how many were observed
 * @latest: the site of the last one
 * @interrupted: bit n is set when calls of site n may have gone unobserved
 * @confidence: the share of recent calls that were predicted exactly
 * @memory: what is forgotten when it is full
 */
struct predictor {
	struct call_site sites[PREDICTOR_SITES];
	uint64_t calls;
	uint32_t latest;
	uint32_t interrupted;
	uint32_t confidence;
	struct predictor_memory memory;
};

/**
 * struct forecast - a walk along the predicted calls
 * @sites: as they would be after the walk so far; only those in @visited are filled in
 * @visited: bit n is set when the walk has passed a call of site n
 * @latest: the site of the last
 * @distance: how many calls it has passed
 * @period: as from sequence_period(); 0 when the grammar has no prediction
 */
struct forecast {
	struct call_site sites[PREDICTOR_SITES];
	uint32_t visited;
	uint32_t latest;
	uint32_t distance;
	uint32_t period;
};

size_t predictor_size(void);

/* Learns from a call, and returns its site. */
uint32_t predictor_observe(struct predictor *predictor, uintptr_t function, uintptr_t caller,
			   const void *args, size_t size);

/* For a pause in the observing. The jump that it makes in the arguments is not to be learnt. */
static inline void predictor_interrupt(struct predictor *predictor)
{
	for (uint32_t site = 0; site < PREDICTOR_SITES; site++)
		predictor->interrupted |= predictor->sites[site].function ? 1U << site : 0;
}

void forecast_start(struct forecast *forecast, const struct predictor *predictor);

/*
 * Steps to the next call and returns its site. Where the grammar has no prediction, that is the
 * latest function again, at the same address and with no word predicted.
 */
uint32_t forecast_next(struct forecast *forecast, const struct predictor *predictor);

/* Moves a share an eighth of the way towards all or nothing. */
static inline uint32_t share_update(uint32_t share, bool hit)
{
	return share - (share + 7) / 8 + (hit ? SHARE_ONE / 8 : 0);
}

#endif

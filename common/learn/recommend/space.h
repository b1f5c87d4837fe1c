/* SPDX-License-Identifier: MIT */
/* The configurations that a search may try, which are the columns of its matrix. */
#ifndef CORELEND_COMMON_LEARN_RECOMMEND_SPACE_H
#define CORELEND_COMMON_LEARN_RECOMMEND_SPACE_H

#include <corelend/socket.h>
#include <stddef.h>
#include <stdint.h>

/* The first column is always the untuned program, with only the user's settings applied. */
#define UNTUNED_COLUMN 0

/**
 * struct search_bounds - what a program has to work with
 * @threads: how many of its threads work
 * @cpus: how many CPUs its mask and its quota give it
 * @backends: as in struct corelend_header; 0 for a program with no transactions
 */
struct search_bounds {
	unsigned int threads, cpus;
	uint32_t backends;
};

/* Fills @columns, unless it is NULL, and returns how many there are. */
size_t space_enumerate(const struct search_bounds *bounds, const struct corelend_settings *settings,
		       struct corelend_knobs *columns);

/* How many threads run at once under @knobs, CPUs permitting. */
unsigned int space_admitted(const struct search_bounds *bounds, const struct corelend_knobs *knobs);

/* From 0 to 1, and 1 for a configuration with itself. Positive definite over any columns. */
double space_similarity(const struct search_bounds *bounds, const struct corelend_knobs *one,
			const struct corelend_knobs *other);

#endif

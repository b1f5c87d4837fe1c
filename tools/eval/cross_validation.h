/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_TOOLS_CROSS_VALIDATION_H
#define CORELEND_TOOLS_CROSS_VALIDATION_H

#include "tools/eval/replay.h"

#define CANDIDATE_COUNT 15

/* Candidate number @index, with the normalisation, features and bagging of @base. */
struct recipe candidate_recipe(const struct recipe *base, size_t index);

/* The candidate with the least distance from the optimum, under @rules, on unseen training rows. */
size_t cross_validate(const struct recipe *base, const struct rules *rules,
		      const struct dataset *training, struct random random);

#endif

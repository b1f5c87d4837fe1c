/* SPDX-License-Identifier: MIT */
/* Keeps the program's large mappings out of one clone(). */
#ifndef CORELEND_SPECULATE_UNFORKED_H
#define CORELEND_SPECULATE_UNFORKED_H

#include "lib/speculate/mappings.h"

#define MOST_UNFORKED 32

struct unforked {
	size_t count;
	struct mapping mappings[MOST_UNFORKED];
};

void unforked_begin(struct unforked *unforked);
void unforked_end(const struct unforked *unforked);

#endif

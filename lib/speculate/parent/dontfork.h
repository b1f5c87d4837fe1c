/* SPDX-License-Identifier: MIT */
/* Keeps the program's large mappings out of one clone(). */
#ifndef CORELEND_SPECULATE_PARENT_DONTFORK_H
#define CORELEND_SPECULATE_PARENT_DONTFORK_H

#include "lib/base/proc_maps.h"

#define MOST_DONTFORK 32

struct dontfork {
	size_t count;
	struct mapping mappings[MOST_DONTFORK];
};

void dontfork_begin(struct dontfork *dontfork);
void dontfork_end(const struct dontfork *dontfork);

#endif

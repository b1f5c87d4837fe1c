/* SPDX-License-Identifier: MIT */
/* The copies that corelend_freeze() has made. A worker inherits them, and never checks them. */
#ifndef CORELEND_SPECULATE_SHARED_FROZEN_H
#define CORELEND_SPECULATE_SHARED_FROZEN_H

#include "lib/base/arch_x86_64.h"
#include "lib/base/frozen_copy.h"

/* Further copies are tracked like any other read-only memory. */
#define FROZEN_COPIES 64

/* @epoch changes with @copies. No result of a worker from another epoch may be taken. */
struct frozen {
	uint64_t epoch;
	const struct frozen_copy *copies[FROZEN_COPIES];
};

extern struct frozen frozen __attribute__((visibility("hidden")));

#endif

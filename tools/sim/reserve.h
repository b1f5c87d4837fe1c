/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_SIM_RESERVE_H
#define CORELEND_SIM_RESERVE_H

#include <stdlib.h>

#include "tools/eval/support.h"

/* Grows @array, which has @room entries, so that it has one at @index, the next to be used. */
#define RESERVE(array, index, room)                                            \
	do {                                                                   \
		if ((index) == (room)) {                                       \
			(room) = 2 * (room) + 64;                              \
			(array) = reallocarray(array, room, sizeof(*(array))); \
			require_memory(array);                                 \
		}                                                              \
	} while (0)

#endif

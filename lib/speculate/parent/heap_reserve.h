/* SPDX-License-Identifier: MIT */
/* Gets the reserves of lib/engine/heap.h from the program's own heap. */
#ifndef CORELEND_SPECULATE_PARENT_HEAP_RESERVE_H
#define CORELEND_SPECULATE_PARENT_HEAP_RESERVE_H

#include "lib/engine/heap.h"

/* Tries to make @reserve hold at least @bytes. It may end up empty instead. */
void heap_reserve_provide(struct corelend_reserve *reserve, size_t bytes);

/* glibc's own free(), even when the program has put another in front of it. */
void heap_reserve_free(uintptr_t block);

#endif

/* SPDX-License-Identifier: MIT */
/*
 * A worker describes what its job has written, and the program applies that. A page's change is the
 * bits that the job has flipped. So a commit undoes nothing that a device, the kernel or another
 * process writes beside them meanwhile.
 */
#ifndef CORELEND_ENGINE_CHANGES_H
#define CORELEND_ENGINE_CHANGES_H

#include <corelend/change.h>

#include "lib/base/arch_x86_64.h"

#pragma GCC visibility push(hidden)

/* A row of struct corelend_change, which fills @used of the @size bytes at @start. */
struct change_log {
	char *start;
	size_t size, used;
};

/* Returns where its bytes go, or NULL if they do not fit. */
memory_word *changes_add(struct change_log *log, uintptr_t address, size_t bytes, bool flips);

/* These three return false if the log is full. */
bool changes_add_bytes(struct change_log *log, uintptr_t address, const void *data, size_t size);
bool changes_add_page(struct change_log *log, uintptr_t address, const struct page *now,
		      const struct page *before);
/* Changes no bit. Even so, the store makes a page of a file the program's own. */
bool changes_add_store(struct change_log *log, uintptr_t page);

/* apply.c: in the program, up to the end mark. */
void changes_apply(const struct corelend_change *change);

#pragma GCC visibility pop

#endif

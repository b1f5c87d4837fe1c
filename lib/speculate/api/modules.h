/* SPDX-License-Identifier: MIT */
/* Makes sure that the program's code cannot get around interpose.c. */
#ifndef CORELEND_SPECULATE_API_MODULES_H
#define CORELEND_SPECULATE_API_MODULES_H

#include "lib/base/arch_x86_64.h"

#pragma GCC visibility push(hidden)

/*
 * At load, where the loader looks in libc first, as after dlopen(): points the imports of every
 * module that is loaded at the library's entry points.
 */
void modules_redirect_imports(void);

/* For when the program is about to load more code. */
void modules_note_change(void);

extern enum modules_state {
	MODULES_UNCHECKED,
	MODULES_CLEAN,
	MODULES_CAN_BYPASS
} modules_state;

/* Looks at each module once. Makes no system call, since a filter may be in place already. */
void modules_check(void);

/* Whether some module may install a filter, set a limit, exec or wait without our being told. */
static inline bool modules_can_bypass(void)
{
	if (__atomic_load_n(&modules_state, __ATOMIC_RELAXED) == MODULES_UNCHECKED)
		modules_check();
	return __atomic_load_n(&modules_state, __ATOMIC_RELAXED) == MODULES_CAN_BYPASS;
}

/* Whether @code holds a system call instruction that may be for one of those. */
bool code_has_direct_request(const uint8_t *code, size_t size);

#pragma GCC visibility pop

#endif

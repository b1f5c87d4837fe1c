/* SPDX-License-Identifier: MIT */
/*
 * Executes the program again, as it was executed the first time. That is unnoticeable only while
 * none of its code has run.
 */
#ifndef CORELEND_LIB_HOOK_RESTART_H
#define CORELEND_LIB_HOOK_RESTART_H

#include <stdbool.h>
#include <stddef.h>

#pragma GCC visibility push(hidden)

/*
 * Takes what the loader passes to a constructor, and hides what restart_with_tls() added. Returns
 * the @bytes of that call, or 0.
 */
size_t restart_prepare(char **arguments, char **environment);

/* The path by which the program was executed. */
const char *restart_program(void);

/* Whether the loader was executed by its own name, with that @option. */
bool restart_loader_has_option(const char *option);

/*
 * These return if they fail. They do nothing if LD_AUDIT names another library besides, since the
 * loader then behaves in the same way without the hook.
 */
void restart_without_hook(void);
void restart_with_tls(size_t bytes);

#pragma GCC visibility pop

#endif

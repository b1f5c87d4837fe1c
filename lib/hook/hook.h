/* SPDX-License-Identifier: MIT */
/*
 * The parts of the loader hook, which Documentation/loader.md describes. It has no libc and no
 * thread-local storage, and makes only system calls that the loader itself makes. The loader's lock
 * keeps all calls of it apart.
 */
#ifndef CORELEND_LIB_HOOK_HOOK_H
#define CORELEND_LIB_HOOK_HOOK_H

#include <limits.h>

#include "lib/hook/object.h"

#pragma GCC visibility push(hidden)

/* Finds the hook's directory in LD_AUDIT. */
bool files_locate(char **environment);

/* Writes the @path of a file in that directory, and returns whether it can be opened. */
bool files_find(const char *name, char path[PATH_MAX]);

/* Each object of the program's first namespace passes through these. */
void pools_open(const struct object *object);
void pools_close(const struct link_map *map);
void replace_open(const struct object *object);

/* Returns what the loader is to open in place of @name, at that @step of its search. */
const char *replace_library(const char *name, unsigned int step);

#pragma GCC visibility pop

#endif

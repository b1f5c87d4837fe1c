/* SPDX-License-Identifier: MIT */
/*
 * The parts of the loader hook, which Documentation/loader.md describes. It has no libc and no
 * thread-local storage, and makes only system calls that the loader itself makes. The loader's lock
 * keeps its calls of the hook apart.
 */
#ifndef CORELEND_LIB_HOOK_HOOK_H
#define CORELEND_LIB_HOOK_HOOK_H

#include <limits.h>

#include "lib/hook/object.h"

#pragma GCC visibility push(hidden)

/* The program's own. Each is blank until it has been loaded. */
extern struct object libc, loader;

/* Finds the hook's directory in LD_AUDIT. */
bool files_locate(char **environment);

/* Returns the path of a library in that directory, until the next call; NULL if it cannot load. */
const char *files_find(const char *name);

/* Takes how many bytes of static thread-local storage a restart has @added. */
void tls_prepare(size_t added);

/* Each object of the program's first namespace passes through these; the first, only at start. */
void tls_open(const struct object *newest);
void replace_open(const struct object *object);
void exec_open(const struct object *object);
void pools_open(const struct object *object);
void pools_close(const struct link_map *map);

/* Returns what the loader is to open in place of @name, at that @step of its search. */
const char *replace_library(const char *name, unsigned int step);

#pragma GCC visibility pop

#endif

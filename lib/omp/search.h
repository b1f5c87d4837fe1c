/* SPDX-License-Identifier: MIT */
/* The parts of the loader's search for libgomp that the runtime and "corelend run" both repeat. */
#ifndef CORELEND_OMP_SEARCH_H
#define CORELEND_OMP_SEARCH_H

#include <limits.h>
#include <stdbool.h>

#define LIBGOMP "libgomp.so.1"

/* Whether @directory has a libgomp that is not corelend's stand-in. Writes its @path. */
bool search_directory(const char *directory, char path[PATH_MAX]);

/* The same for ldconfig's cache. */
bool search_cache(char path[PATH_MAX]);

#endif

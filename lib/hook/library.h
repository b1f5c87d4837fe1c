/* SPDX-License-Identifier: MIT */
/*
 * What the loader hook hands to the pools runtime, which comes from the same build.
 *
 * The hook knows a library by the symbols that it defines. Before anything has bound to it, the
 * hook points the symbols listed here at thunks. So the loader itself sends every kind of reference
 * through them: the PLT, the GOT, dlsym() and the library's own calls. A thunk jumps to its
 * redirect's target, with the redirect's address in r11.
 */
#ifndef CORELEND_LIB_HOOK_LIBRARY_H
#define CORELEND_LIB_HOOK_LIBRARY_H

#include <link.h>
#include <stdbool.h>

#include "lib/hook/symbols.h"

/* How many such libraries a process can have loaded at once. Further ones are left alone. */
#define HOOK_LIBRARIES 8

/**
 * struct hook_redirect - one symbol of a library
 * @target: where its thunk jumps; @original until the runtime changes it
 * @original: the library's own function, or NULL if it has none by that name
 * @library: whose
 */
struct hook_redirect {
	void *target;
	void *original;
	struct hook_library *library;
};

/**
 * struct hook_library - a loaded library that keeps a pool of threads
 * @kind: which
 * @index: below HOOK_LIBRARIES; used again once the library has been unloaded
 * @map: the loader's record of it
 * @segments: its program headers
 * @segment_count: how many
 * @find: returns the address of a symbol that this library itself defines, or NULL
 * @imports: whether its own calls of a function go through the symbol, and so through a thunk
 * @redirects: by enum hook_symbol
 */
struct hook_library {
	enum hook_kind kind;
	unsigned int index;
	const struct link_map *map;
	const Elf64_Phdr *segments;
	unsigned int segment_count;
	void *(*find)(const struct hook_library *library, const char *name);
	bool (*imports)(const struct hook_library *library, const char *name);
	struct hook_redirect redirects[HOOK_SYMBOL_COUNT];
};

/* The pools runtime, which lies beside the hook. */
#define POOLS_RUNTIME "libcorelend-pools.so"

/*
 * Its one export. The hook loads the runtime into the program's first namespace and calls this just
 * after the @library's own constructors, so the loader's lock keeps two calls apart.
 */
void corelend_pools_add(struct hook_library *library, char **environment);

#endif

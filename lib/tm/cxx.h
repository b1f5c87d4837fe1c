/* SPDX-License-Identifier: MIT */
/*
 * What libstdc++ defines, or the program in its place. A C program has none of it at first, but
 * may load C++ code later.
 */
#ifndef CORELEND_TM_CXX_H
#define CORELEND_TM_CXX_H

#include "lib/tm/system.h"

#define TM_OPTIONAL __attribute__((weak, visibility("default")))

/* A function that was declared TM_OPTIONAL, for a caller that C++ code has called. */
#define tm_cxx(function)                                                                        \
	({                                                                                      \
		static void *late;                                                              \
		(__typeof__(&(function)))((void *)(function) ?: tm_cxx_find(#function, &late)); \
	})

/* Finds a function that was not there when the runtime was loaded, and keeps it in @cache. */
void *tm_cxx_find(const char *name, void **cache);

#endif

/* SPDX-License-Identifier: MIT */
/* Paths, variables and output, for the subcommands that start programs. */
#ifndef CORELEND_COMMAND_UTIL_SYSTEM_H
#define CORELEND_COMMAND_UTIL_SYSTEM_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#include "common/process.h"

/* Puts @first at the head of the colon-separated list in the environment variable @name. */
bool prepend_variable(const char *name, const char *first);

/* Waits if need be: the program may have made a stream that it shares with us non-blocking. */
bool write_all(int file, const char *bytes, size_t size);

#endif

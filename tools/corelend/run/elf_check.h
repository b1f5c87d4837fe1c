/* SPDX-License-Identifier: MIT */
/* Reads a program's ELF file to tell whether it can load corelend's runtimes. */
#ifndef CORELEND_COMMAND_RUN_ELF_CHECK_H
#define CORELEND_COMMAND_RUN_ELF_CHECK_H

#include <limits.h>
#include <stdbool.h>

/* Returns why the program at @path would not load a runtime from LD_LIBRARY_PATH, or NULL. */
const char *elf_check_runtime(const char *path);

/* The same for its OpenMP alone. */
const char *elf_check_openmp(const char *path);

/*
 * Whether our shim has every symbol of the @libgomp that the program would load, or that a
 * descendant with no path of its own would. If not, to offer it could keep them from starting.
 */
bool elf_shim_covers_libgomp(const char *path, char libgomp[PATH_MAX]);

#endif

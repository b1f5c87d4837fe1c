/* SPDX-License-Identifier: MIT */
/* Reads a program's ELF file to tell whether it can load corelend's runtimes. */
#ifndef CORELEND_COMMAND_RUN_ELF_CHECK_H
#define CORELEND_COMMAND_RUN_ELF_CHECK_H

#include <stdbool.h>

/* Returns why no library can be loaded into the program at @path, or NULL. */
const char *elf_check_runtime(const char *path);

/* One of those reasons. */
bool elf_gains_privileges(const char *path);

/* Returns why its loader would not load corelend's runtimes, or NULL. */
const char *elf_check_loader(const char *path);

/* Whether libgomp is linked into it. */
bool elf_contains_libgomp(const char *path);

#endif

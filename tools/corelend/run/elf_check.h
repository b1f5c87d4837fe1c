/* SPDX-License-Identifier: MIT */
/* Reads a program's ELF file to tell whether it can load corelend's runtimes. */
#ifndef CORELEND_COMMAND_RUN_ELF_CHECK_H
#define CORELEND_COMMAND_RUN_ELF_CHECK_H

/* Returns why the program at @path would not load a runtime of ours, or NULL. */
const char *elf_check_runtime(const char *path);

/* The same for its OpenMP alone. */
const char *elf_check_openmp(const char *path);

#endif

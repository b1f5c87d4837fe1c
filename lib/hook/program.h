/* SPDX-License-Identifier: MIT */
/* Looks at a program that is about to be executed. The corelend command uses this too. */
#ifndef CORELEND_LIB_HOOK_PROGRAM_H
#define CORELEND_LIB_HOOK_PROGRAM_H

#pragma GCC visibility push(hidden)

/* A foreign program's loader could not load the hook: it is for i386, x32 or another machine. */
enum program_kind {
	PROGRAM_UNREADABLE,
	PROGRAM_NATIVE,
	PROGRAM_FOREIGN,
};

/* As for execveat(), an empty @path means @directory itself. A script is as its interpreter. */
enum program_kind program_examine(int directory, const char *path);

/* Looks for @name as execvp() does, in @directories, which may be NULL. */
enum program_kind program_search(const char *name, const char *directories);

#pragma GCC visibility pop

#endif

/* SPDX-License-Identifier: MIT */
/* Runs a program so that it, and whoever started us, can hardly tell that we stand between them. */
#ifndef CORELEND_COMMAND_RUN_CHILD_H
#define CORELEND_COMMAND_RUN_CHILD_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* As a shell reports them. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/*
 * Call first. Holds the places of closed standard descriptors, so that none of ours lands there,
 * and keeps a failed write from killing us. The program finds both as they were.
 */
void child_prepare(void);

/* Finds @name as execvp() would. Returns 0, or an exit status after complaining. */
int child_find(const char *name, char path[PATH_MAX]);

/* Becomes the program. */
_Noreturn void child_exec(const char *path, char **argv);

/*
 * Runs the program, passing signals on to it, and returns its wait status. Meanwhile we keep only
 * the @kept descriptors, locked files, and stderr while the program does, so that its pipes close
 * when it closes them.
 * Returns a negative errno if no process can be started. @argv is the end of main()'s.
 */
int child_run(const char *path, char **argv, const int *kept, size_t kept_count);

/*
 * Becomes the program, and leaves a process that is not its child to wait for it, which keeps
 * descriptors likewise. Returns 0 there once the program has ended, or here a negative errno.
 */
int child_exec_observed(const char *path, char **argv, const int *kept, size_t kept_count);

/* As fork(), but the new process is not our child. Returns 1 here, 0 there, or a negative errno. */
int fork_detached(void);

/* Ends as the program did. */
_Noreturn void child_mirror(int wait_status);

#endif

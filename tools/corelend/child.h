/* SPDX-License-Identifier: MIT */
/* Runs a program so that it, and whoever started us, can hardly tell that we stand between them. */
#ifndef CORELEND_TOOLS_CHILD_H
#define CORELEND_TOOLS_CHILD_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

/* As a shell reports them. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/*
 * Call first. Holds the places of closed standard descriptors, so that none of ours lands there;
 * the program finds them closed again.
 */
void child_prepare(void);

/* Finds @name as execvp() would. Returns 0, or an exit status after complaining. */
int child_find(const char *name, char path[PATH_MAX]);

/*
 * Runs the program, passing signals on to it, and returns its wait status. Meanwhile we keep only
 * stderr and the @kept descriptors, so that its pipes close when it closes them.
 */
int child_run(const char *path, char **argv, const int *kept, size_t kept_count);

/* Ends as the program did. */
_Noreturn void child_mirror(int wait_status);

#endif

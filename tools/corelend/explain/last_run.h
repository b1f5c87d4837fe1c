/* SPDX-License-Identifier: MIT */
/* The report of the user's last "corelend run", kept beside the store for "corelend explain". */
#ifndef CORELEND_COMMAND_EXPLAIN_LAST_RUN_H
#define CORELEND_COMMAND_EXPLAIN_LAST_RUN_H

#include <jansson.h>
#include <stdbool.h>

/* A state directory that cannot be written is no reason to trouble a run, so this is silent. */
void last_run_save(const json_t *report);

bool last_run_exists(void);

/* These return NULL after complaining. Every string of the result is safe to print. */
json_t *last_run_load(void);
json_t *report_load(const char *path);

#endif

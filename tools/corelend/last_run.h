/* SPDX-License-Identifier: MIT */
/* The report of the user's last "corelend run", kept beside the store for "corelend explain". */
#ifndef CORELEND_TOOLS_LAST_RUN_H
#define CORELEND_TOOLS_LAST_RUN_H

#include <jansson.h>

/* A state directory that cannot be written is no reason to trouble a run, so this is silent. */
void last_run_save(const json_t *report);

/* Returns NULL after complaining. */
json_t *last_run_load(void);

#endif

/* SPDX-License-Identifier: MIT */
/* The list of decisions that "corelend explain" prints. */
#ifndef CORELEND_COMMAND_EXPLAIN_DECISIONS_H
#define CORELEND_COMMAND_EXPLAIN_DECISIONS_H

#include <jansson.h>

/* Prints a client's decisions, oldest first, each with the trials and readings taken under it. */
void explain_decisions(const json_t *client);

#endif

/* SPDX-License-Identifier: MIT */
/* Turns the counts of failed speculated calls into causes and hints for the user. */
#ifndef CORELEND_COMMAND_EXPLAIN_ANNOTATE_H
#define CORELEND_COMMAND_EXPLAIN_ANNOTATE_H

#include <jansson.h>

/*
 * Gives each function of each of a report's or a status's "clients" its "name" and its "findings":
 * why its attempts failed, commonest first, each with the hint that would fix it.
 */
void annotate_clients(json_t *report);

#endif

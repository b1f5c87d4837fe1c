/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_COMMAND_EXPLAIN_TIMELINE_H
#define CORELEND_COMMAND_EXPLAIN_TIMELINE_H

#include <jansson.h>
#include <stdio.h>

/* Draws the KPI and the decisions of a report's clients, as an SVG document. */
void timeline_print(const json_t *report, FILE *file);

#endif

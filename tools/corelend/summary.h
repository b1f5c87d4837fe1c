/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_TOOLS_SUMMARY_H
#define CORELEND_TOOLS_SUMMARY_H

#include <jansson.h>
#include <stdio.h>

/* A few lines on an annotated report: what was chosen and gained, or why nothing could be tuned. */
void summary_print(const json_t *report, FILE *stream);

/* A client's measured speed over its untuned speed, or 0 while that is not known. */
double summary_gain(const json_t *client);

#endif

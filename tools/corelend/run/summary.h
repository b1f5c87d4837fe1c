/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_COMMAND_RUN_SUMMARY_H
#define CORELEND_COMMAND_RUN_SUMMARY_H

#include <jansson.h>
#include <stdio.h>

#define SUMMARY_PREFIX "corelend: "

#define SUMMARY_WAYS_TO_JOIN \
	"a transaction, a corelend call or a thread pool that corelend knows, unless it has another C library or was started under a seccomp filter that kept it from joining"

/* A few lines on an annotated report: what was chosen and gained, or why nothing could be tuned. */
void summary_print(const json_t *report, FILE *stream);

/* Fills @chosen with up to @most of a report's clients, longest-lived first. Returns how many. */
size_t summary_longest_lived(const json_t *report, const json_t **chosen, size_t most);

/* The reason for a client's last decision, or why there was none. */
const char *summary_reason(const json_t *client);

/* A client's measured speed over its untuned speed, or 0 while that is not known. */
double summary_gain(const json_t *client);

#endif

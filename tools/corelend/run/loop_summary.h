/* SPDX-License-Identifier: MIT */
/* The closing lines about a program's own loops. */
#ifndef CORELEND_COMMAND_RUN_LOOP_SUMMARY_H
#define CORELEND_COMMAND_RUN_LOOP_SUMMARY_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

#define LOOP_NAME_SIZE 512

/* "multiply (gemm.c:41)", or the function alone. Returns @name. */
const char *loop_name(const json_t *loop, char name[LOOP_NAME_SIZE]);

/* Whether loops were found in a client, and it made no calls. */
bool loop_summary_applies(const json_t *client);

/* The part of the client's "committed" that is not calls. */
long long loop_summary_iterations(const json_t *client);

/* The gain and the loops that gave most of it; or one line on why nothing was gained. */
void loop_summary_print(const json_t *client, FILE *stream);

#endif

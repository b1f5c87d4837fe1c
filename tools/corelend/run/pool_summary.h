/* SPDX-License-Identifier: MIT */
/* The closing lines on thread pools. */
#ifndef CORELEND_COMMAND_RUN_POOL_SUMMARY_H
#define CORELEND_COMMAND_RUN_POOL_SUMMARY_H

#include <jansson.h>
#include <stdio.h>

/* Prints a report's @pools, the busiest first and those that are alike once. */
void pool_summary_print(const json_t *pools, FILE *stream);

#endif

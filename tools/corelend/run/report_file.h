/* SPDX-License-Identifier: MIT */
/* Where "corelend run --report" writes. Both functions complain of a failure. */
#ifndef CORELEND_COMMAND_RUN_REPORT_FILE_H
#define CORELEND_COMMAND_RUN_REPORT_FILE_H

#include <jansson.h>
#include <stdbool.h>

/* Returns a descriptor, or -1. A file is emptied, unless it is one of the caller's open streams. */
int report_file_open(const char *path);

/* Closes @file. */
bool report_file_write(int file, const char *path, const json_t *report);

#endif

/* SPDX-License-Identifier: MIT */
/* One interval of "corelend watch", for people. */
#ifndef CORELEND_COMMAND_WATCH_TABLE_H
#define CORELEND_COMMAND_WATCH_TABLE_H

#include <jansson.h>

/* @explained, an object that is empty at first, holds what has been said to be unavailable. */
void table_print(const json_t *interval, json_t *explained);

#endif

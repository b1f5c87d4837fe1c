/* SPDX-License-Identifier: MIT */
/* An element of the agent's array "busy", for people. */
#ifndef CORELEND_COMMAND_UTIL_BUSY_H
#define CORELEND_COMMAND_UTIL_BUSY_H

#include <jansson.h>

#include "tools/corelend/util/format.h"

/* "starved, spinning", or "-". */
struct formatted busy_format_states(const json_t *process);

/* Prints its state and corelend's action, in indented lines. */
void busy_print(const json_t *process);

#endif

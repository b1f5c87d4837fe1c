/* SPDX-License-Identifier: MIT */
/* The controllers that the agent runs. */
#ifndef CORELEND_AGENT_CONTROLLERS_TABLE_H
#define CORELEND_AGENT_CONTROLLERS_TABLE_H

#include "agent/controller.h"

/* Ends with NULL. */
extern const struct controller_ops *const controller_table[];

#endif

/* SPDX-License-Identifier: MIT */
/* The controller that borrows idle CPUs for a program's own loops, and keeps a runner on them. */
#ifndef CORELEND_AGENT_CONTROLLERS_LOOPS_LOOPS_H
#define CORELEND_AGENT_CONTROLLERS_LOOPS_LOOPS_H

#include "agent/controller.h"

extern const struct controller_ops loops_controller;

#endif

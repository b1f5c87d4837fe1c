/* SPDX-License-Identifier: MIT */
/* The controller that borrows idle CPUs for a serial program, and learns what to run on them. */
#ifndef CORELEND_AGENT_CONTROLLERS_SPECULATION_SPECULATION_H
#define CORELEND_AGENT_CONTROLLERS_SPECULATION_SPECULATION_H

#include "agent/controller.h"

extern const struct controller_ops speculation_controller;

#endif

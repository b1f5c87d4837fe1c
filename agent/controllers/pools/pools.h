/* SPDX-License-Identifier: MIT */
/* The controller that tunes how an OpenMP program's threads wait, and how many it uses. */
#ifndef CORELEND_AGENT_CONTROLLERS_POOLS_POOLS_H
#define CORELEND_AGENT_CONTROLLERS_POOLS_POOLS_H

#include "agent/controller.h"

extern const struct controller_ops pools_controller;

#endif

/* SPDX-License-Identifier: MIT */
/* The controller that searches for a parallel program's best back end, threads and placement. */
#ifndef CORELEND_AGENT_CONTROLLERS_SEARCH_SEARCH_H
#define CORELEND_AGENT_CONTROLLERS_SEARCH_SEARCH_H

#include "agent/controller.h"

extern const struct controller_ops search_controller;

#endif

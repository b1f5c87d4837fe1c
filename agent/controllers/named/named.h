/* SPDX-License-Identifier: MIT */
/* Says why a client that root has named takes turns or does not. agent/named/ decides that. */
#ifndef CORELEND_AGENT_CONTROLLERS_NAMED_NAMED_H
#define CORELEND_AGENT_CONTROLLERS_NAMED_NAMED_H

#include "agent/controller.h"

extern const struct controller_ops named_controller;

#endif

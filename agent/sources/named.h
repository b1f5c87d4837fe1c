/* SPDX-License-Identifier: MIT */
/* The source for a named process with no runtime, whose threads the module samples. */
#ifndef CORELEND_AGENT_SOURCES_NAMED_H
#define CORELEND_AGENT_SOURCES_NAMED_H

#include "agent/source.h"

extern const struct source_ops named_source;

#endif

/* SPDX-License-Identifier: MIT */
/* The source for a discovered process, which counts nothing and reads no decision. */
#ifndef CORELEND_AGENT_SOURCES_PROCESS_H
#define CORELEND_AGENT_SOURCES_PROCESS_H

#include "agent/source.h"

extern const struct source_ops process_source;

#endif

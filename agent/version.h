/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_AGENT_VERSION_H
#define CORELEND_AGENT_VERSION_H

#define CORELEND_VERSION "0.1.0"

#endif

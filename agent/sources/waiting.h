/* SPDX-License-Identifier: MIT */
/* Starts corelend-scan, which finds the programs that are waiting for the system agent. */
#ifndef CORELEND_AGENT_SOURCES_WAITING_H
#define CORELEND_AGENT_SOURCES_WAITING_H

#include <systemd/sd-event.h>

/* Call once the agent listens, so that each program is either found or joins by itself. */
void waiting_scan(sd_event *event);

#endif

/* SPDX-License-Identifier: MIT */
/* Detects that a service manager, such as systemd, relies on the PID of "corelend run". */
#ifndef CORELEND_COMMAND_RUN_SERVICE_MANAGER_H
#define CORELEND_COMMAND_RUN_SERVICE_MANAGER_H

#include <stdbool.h>

/*
 * Whether a service manager speaks with this very process, by its ID: it hears sd_notify() from no
 * other, and passes sockets to no other. The program must then have that ID.
 */
bool service_manager_knows_our_pid(void);

#endif

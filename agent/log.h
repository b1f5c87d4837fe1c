/* SPDX-License-Identifier: MIT */
/* The agent's log: a line a message on stderr, which under systemd is the journal. */
#ifndef CORELEND_AGENT_LOG_H
#define CORELEND_AGENT_LOG_H

#include <stdbool.h>
#include <syslog.h>

#define LOG_DEFAULT_LEVEL LOG_NOTICE

#define OUT_OF_MEMORY "the agent is out of memory"

/* Drops messages that are less urgent than @priority. */
void log_set_level(int priority);

bool log_shows(int priority);

/*
 * @priority is LOG_ERR, LOG_WARNING, LOG_NOTICE, LOG_INFO or LOG_DEBUG. For the loop's thread only.
 * It never waits: what stderr has no room for is counted, and left out.
 */
__attribute__((format(printf, 2, 3))) void log_at(int priority, const char *format, ...);

/* Something could not be done, and the agent goes on. */
#define agent_log(...) log_at(LOG_WARNING, __VA_ARGS__)

#endif

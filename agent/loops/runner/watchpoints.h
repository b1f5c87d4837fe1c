/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_AGENT_LOOPS_RUNNER_WATCHPOINTS_H
#define CORELEND_AGENT_LOOPS_RUNNER_WATCHPOINTS_H

#include <corelend/loop_worker.h>
#include <sys/types.h>

/*
 * From now on, that child gets a SIGTRAP after each access to one of the @ranges, and to no other.
 * Each is empty, or is aligned and has 1, 2, 4, 8 or 16 bytes.
 */
bool watchpoints_set(pid_t pid, const struct corelend_loop_range *ranges, size_t count);

#endif

/* SPDX-License-Identifier: MIT */
/* Runs a program as "corelend run" does, for another command. */
#ifndef CORELEND_COMMAND_RUN_RUN_H
#define CORELEND_COMMAND_RUN_RUN_H

#include <corelend/socket.h>
#include <jansson.h>
#include <stdint.h>

/**
 * struct finished_run - what came of it
 * @report: the agent's
 * @status: the program's wait status
 * @began_ns: when it was started
 * @ended_ns: and when it had ended
 */
struct finished_run {
	json_t *report;
	int status;
	uint64_t began_ns, ended_ns;
};

/*
 * After child_prepare(). The descriptor @kept stays open. Returns why the program was not started,
 * or NULL.
 */
const char *run_for_report(const char *path, char **command,
			   const struct corelend_settings *settings, int kept,
			   struct finished_run *finished);

#endif

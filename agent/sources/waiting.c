// SPDX-License-Identifier: MIT
#include "agent/sources/waiting.h"

#include <string.h>
#include <unistd.h>

#include "agent/helper.h"
#include "agent/log.h"

#define SCAN_NAME "corelend-scan"

static pid_t scan_pid;

static int on_scan_exit(sd_event_source *watch, int pidfd, uint32_t events, void *context)
{
	int status = 0;

	if (!helper_reap(scan_pid, &status))
		return 0;
	if (status)
		agent_log(SCAN_NAME
			  " failed, so programs that started before the agent may stay untuned");
	sd_event_source_unref(watch);
	return 0;
}

void waiting_scan(sd_event *event)
{
	const struct helper_args args = {
		.arguments = { SCAN_NAME },
		.files = { { STDERR_FILENO, STDOUT_FILENO }, { STDERR_FILENO, STDERR_FILENO } },
		.on_exit = on_scan_exit,
	};
	sd_event_source *watch;
	int error = helper_start(event, &args, &scan_pid, &watch);

	if (error)
		agent_log(
			"programs that started before the agent stay untuned: cannot start " SCAN_NAME
			": %s",
			strerror(error));
}

// SPDX-License-Identifier: MIT
#include "agent/busy.h"

#include <corelend/netlink.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "agent/client.h"
#include "agent/platform/kernel_observe.h"
#include "common/escape.h"
#include "common/units.h"

#define ROW_SIZE 256

/* Turns are tried only where more of the run time than this goes on spinning. */
#define WORTH_TURNS 0.25

static const struct client *find_client(const struct agent *agent, pid_t pid)
{
	const struct client *client = client_find(agent, pid);

	return client && !client->view.ended && !client_is_hidden(client) ? client : NULL;
}

/* NULL if taking turns could help it. */
static const char *why_nothing(const struct busy_process *process)
{
	if (process->states & CORELEND_STATE_THROTTLED)
		return "its cgroup's CPU quota is used up, and corelend never raises a limit";
	if (!(process->states & CORELEND_STATE_STARVED))
		return "its threads have the CPUs that they need";
	if (!(process->states & CORELEND_STATE_SPINNING) ||
	    process->spinning <= WORTH_TURNS * process->running)
		return "it waits for CPUs, but spins too little to gain from turns";
	if (process->real_time || process->pid == 1)
		return "init and real-time tasks are never touched";
	return process->threads < 2 ? "it has one busy thread, which turns cannot help" : NULL;
}

struct busy_action busy_action(const struct agent *agent, const struct busy_process *process)
{
	const struct client *client = find_client(agent, process->pid);
	const char *why = why_nothing(process);
	struct busy_action action;

	if (process->takes_turns || (client && client->view.takes_turns))
		return (struct busy_action){ "turns", "takes turns with other programs that spin" };
	if (!client && process->in_run)
		return (struct busy_action){
			"tuned", "tuned: it is in a run, and will take turns if that gains"
		};
	action.word = client ? "tuned" : why ? "none" : "attach";
	if (client)
		snprintf(action.text, sizeof(action.text), "tuned: %.150s", client->reason);
	else if (why)
		snprintf(action.text, sizeof(action.text), "nothing: %s", why);
	else
		snprintf(
			action.text, sizeof(action.text),
			"would try turns with other programs that spin, after \"corelend attach %d\"",
			process->pid);
	return action;
}

static void format_row(char row[ROW_SIZE], const struct agent *agent,
		       const struct busy_process *process)
{
	char name[ESCAPED_SIZE(CORELEND_NAME_SIZE)];

	snprintf(row, ROW_SIZE, "%d %u %u %" PRIu64 " %" PRIu64 " %" PRIu64 " %s %s %s\n",
		 process->pid, process->uid, process->threads, process->run_ns / MILLISECOND,
		 process->wait_ns / MILLISECOND, process->spin_ns / MILLISECOND,
		 busy_states(process).text, busy_action(agent, process).word,
		 escape_text(process->name, name));
}

void busy_publish(struct agent *agent)
{
	char text[CORELEND_TASKS_TEXT_SIZE], row[ROW_SIZE];
	char *end = stpcpy(text, "pid uid threads run_ms wait_ms spin_ms state action name\n");
	const struct busy_process *process;

	for_each_busy_process(process, &agent->observer) {
		format_row(row, agent, process);
		if (strlen(row) >= (size_t)(text + sizeof(text) - end))
			break;
		end = stpcpy(end, row);
	}
	kernel_publish(&agent->platform, text);
}

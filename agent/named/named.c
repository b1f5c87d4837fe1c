// SPDX-License-Identifier: MIT
#include "agent/named/named.h"

#include <string.h>
#include <unistd.h>

#include "agent/decide.h"
#include "agent/join.h"
#include "agent/loop.h"
#include "agent/named/table.h"
#include "agent/named/turns.h"
#include "agent/sources/named.h"
#include "common/clock.h"
#include "common/knobs.h"

/* A process is looked up this often, since it may move to another cgroup or lose its parent. */
#define CHECK_PERIOD (400 * MILLISECOND)

/* Most processes of a build or a script end before they have wanted a CPU for this long. */
#define SHORTEST_LIFE (50 * MILLISECOND)

/* A client that has not been busy for this long is let go. */
#define IDLE_TIME (2 * SECOND)

#define REMEMBERED_PROCESSES 1024

/* Processes that were lately found not to be named. Two that share an entry are looked up anew. */
static struct unnamed {
	pid_t pid;
	uint64_t checked_ns;
} unnamed[REMEMBERED_PROCESSES];

static bool started;

/* The observer goes on listing one that has slept for a moment. */
static bool is_awake(const struct busy_process *process)
{
	return process && process->running + process->waiting > 0;
}

static void set_settings(struct client *client, const struct corelend_settings *settings)
{
	client->requested = *settings;
	decision_reconfigure(client);
}

static void give_name(struct client *client, const struct name_entry *entry, uint64_t now_ns)
{
	struct naming *naming = &client->view.naming;

	if (!client->view.named)
		*naming = (struct naming){ .busy_ns = now_ns };
	client->view.named = true;
	naming->checked_ns = now_ns;
	memcpy(naming->label, entry->label, sizeof(naming->label));
	set_settings(client, &entry->settings);
}

/* One that has a runtime stays a client. */
static void take_name(struct client *client)
{
	turns_forget(client);
	if (client->view.discovered) {
		client->view.ended = true;
	} else {
		client->view.named = false;
		set_settings(client, &(struct corelend_settings){ 0 });
	}
	client_wake(client);
}

static void review_client(struct client *client, uint64_t now_ns)
{
	struct busy_process *process = observer_find(&client->agent->observer, client->view.pid);
	struct naming *naming = &client->view.naming;
	const struct name_entry *entry;

	if (is_awake(process) || naming->member.waits)
		naming->busy_ns = now_ns;
	/* One that has changed its user comes back as that user's. */
	if (client->view.discovered && (now_ns - naming->busy_ns > IDLE_TIME ||
					(process && process->uid != client->view.uid))) {
		take_name(client);
		return;
	}
	if (naming->checked_ns && now_ns - naming->checked_ns < CHECK_PERIOD)
		return;
	entry = table_match(client->view.pid);
	if (entry)
		give_name(client, entry, now_ns);
	else
		take_name(client);
}

/* It runs a client's calls on a lent core, to which that client has pinned it. */
static bool is_worker(const struct agent *agent, pid_t pid)
{
	const struct client *client;

	TAILQ_FOREACH(client, &agent->clients, link)
		for (size_t slot = 0; slot < client->view.task_count; slot++)
			if (client->view.tasks[slot].tid == (uint32_t)pid &&
			    client->view.tasks[slot].flags & CORELEND_TASK_WORKER)
				return true;
	return false;
}

static struct client *join(struct agent *agent, const struct busy_process *process,
			   const struct name_entry *entry)
{
	const struct join_args args = {
		.user = agent_user(agent, process->uid),
		.uid = process->uid,
		.pid = process->pid,
		.settings = entry->settings,
		.source = &named_source,
		.discovered = true,
		.named = true,
	};
	const char *refusal;

	if (!args.user || process->real_time || is_worker(agent, process->pid))
		return NULL;
	refusal = client_join(agent, &args);
	if (refusal)
		user_log(args.user, LOG_INFO, "process %d is named, but runs untuned: %s",
			 process->pid, refusal);
	return refusal ? NULL : client_find(agent, process->pid);
}

/* A client that has outlived its run keeps what its user asked for. */
static bool has_own_settings(const struct client *client)
{
	return client->group || client->view.discovered || client->requested.fixed ||
	       client->requested.flags;
}

static void consider(struct agent *agent, const struct busy_process *process, uint64_t now_ns)
{
	struct unnamed *known = &unnamed[process->pid % REMEMBERED_PROCESSES];
	const struct name_entry *entry;
	struct client *client;

	if (!is_awake(process) || process->run_ns + process->wait_ns < SHORTEST_LIFE ||
	    (known->pid == process->pid && now_ns - known->checked_ns < CHECK_PERIOD))
		return;
	client = client_find(agent, process->pid);
	if (client && (client->view.named || has_own_settings(client)))
		return;
	entry = table_match(process->pid);
	if (entry && !client)
		client = join(agent, process, entry);
	if (entry && client)
		give_name(client, entry, now_ns);
	else
		*known = (struct unnamed){ process->pid, now_ns };
}

static void review_clients(struct agent *agent, uint64_t now_ns)
{
	struct client *client;

	TAILQ_FOREACH(client, &agent->clients, link) {
		if (!client->view.named || client->view.ended)
			continue;
		review_client(client, now_ns);
		/* The observer would otherwise stop once nothing is busy. */
		observer_hasten(&agent->observer, CHECK_PERIOD);
	}
}

static void name_busy_processes(struct agent *agent, uint64_t now_ns)
{
	const struct busy_process *process;

	if (!table_prune())
		return;
	for_each_busy_process(process, &agent->observer)
		consider(agent, process, now_ns);
}

static void on_update(struct agent *agent)
{
	uint64_t now_ns = monotonic_ns();

	review_clients(agent, now_ns);
	name_busy_processes(agent, now_ns);
	turns_update(now_ns);
}

/* A process that has lost its name is released before the command that took it returns. */
static void apply_names(struct agent *agent)
{
	uint64_t now_ns = monotonic_ns();
	struct client *client;

	memset(unnamed, 0, sizeof(unnamed));
	TAILQ_FOREACH(client, &agent->clients, link)
		client->view.naming.checked_ns = 0;
	review_clients(agent, now_ns);
	name_busy_processes(agent, now_ns);
	loop_run_round(agent);
}

void named_reconfigure(struct agent *agent)
{
	if (!started)
		return;
	table_configure(&agent->configuration);
	apply_names(agent);
}

/* Root in a container may have the socket too, and means other processes by the same numbers. */
static bool shares_pid_namespace(pid_t pid)
{
	unsigned long numbers[32];

	return process_status_numbers(pid, "NSpid", numbers, ARRAY_SIZE(numbers)) ==
	       process_status_numbers(getpid(), "NSpid", numbers, ARRAY_SIZE(numbers));
}

const char *named_serve(struct agent *agent, const struct ucred *peer,
			const struct corelend_name_request *request, json_t **reply)
{
	const struct corelend_request *head = &request->head;
	bool attaches = head->kind == CORELEND_REQUEST_ATTACH;
	char label[NAME_LABEL_SIZE];
	const char *refusal;

	if (!started)
		return "only the system agent takes names";
	if (!observer_is_running(&agent->observer))
		return "it cannot see other programs, since it is not in the initial PID namespace";
	if (peer->uid || !shares_pid_namespace(peer->pid))
		return "only root may name programs, and only from the agent's PID namespace";
	if (head->kind != CORELEND_REQUEST_NAMES) {
		if (!name_valid(&request->name) || !settings_suit_name(&head->settings))
			return "the name or its settings are not valid";
		refusal = attaches ? table_add(&request->name, &head->settings) :
				     table_remove(&request->name);
		if (refusal)
			return refusal;
		log_at(LOG_NOTICE, "%s %s", attaches ? "attached" : "detached",
		       name_label(&request->name, label));
		apply_names(agent);
	}
	*reply = table_to_json();
	return NULL;
}

int named_start(struct agent *agent)
{
	int error = turns_start(agent);

	started = !error;
	if (started)
		agent->observer.on_update = on_update;
	named_reconfigure(agent);
	return error;
}

void named_stop(void)
{
	started = false;
	table_clear();
	turns_stop();
}

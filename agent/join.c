// SPDX-License-Identifier: MIT
#include "agent/join.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "agent/decide.h"
#include "agent/fd/channel_lock.h"
#include "agent/loop.h"
#include "agent/placement/placement.h"
#include "agent/sample.h"
#include "agent/schedule.h"
#include "common/clock.h"

/* Processes that exit within this long of each other share their last round. */
#define EXIT_DELAY (2 * MILLISECOND)

static int on_process_exit(sd_event_source *watch, int pidfd, uint32_t events, void *context)
{
	struct client *client = context;

	client->view.ended = true;
	agent_reschedule(client->agent, EXIT_DELAY);
	return sd_event_source_set_enabled(watch, SD_EVENT_OFF);
}

/*
 * The process may have exited by now, and its PID may have been reused. The pidfd is the right one
 * if the source still finds the program alive after it was opened. A program can fake that, so the
 * process must also belong to the user.
 */
static const char *identify(struct client *client, const struct join_args *args)
{
	int pidfd = args->pidfd ? *args->pidfd : pidfd_open(args->pid, 0);

	if (args->pidfd)
		*args->pidfd = -1;
	if (pidfd < 0 && errno != ESRCH && errno != EINVAL && errno != ENOENT)
		return "the agent cannot open a pidfd for it";
	process_name(args->pid, client->name);
	client->view.ended = pidfd < 0 || !client_is_alive(client) ||
			     (!args->pidfd && !args->named &&
			      !process_belongs_to(args->pid, args->uid)) ||
			     (pidfd_send_signal(pidfd, 0, NULL, 0) && errno == ESRCH);
	if (client->view.ended) {
		if (pidfd >= 0)
			close(pidfd);
		snprintf(client->name, sizeof(client->name), "?");
		return NULL;
	}
	client->view.pidfd = client->handle.pidfd = pidfd;
	client->has_other_clock = process_has_other_clock(args->pid);
	if (sd_event_add_io(client->agent->event, &client->exit_watch, pidfd, EPOLLIN,
			    on_process_exit, client) < 0)
		return "the agent cannot watch for its exit";
	return NULL;
}

/* A process that joins again has called exec, or had been discovered. It replaces its client. */
static const char *admit(struct agent *agent, const struct client_view *joining)
{
	struct client *previous = client_find(agent, joining->pid);

	if (joining->user->clients - (previous && previous->view.user == joining->user) >=
	    (agent->configuration.clients_per_user ?: CLIENTS_PER_USER))
		return "its user has reached the limit on tuned processes (clients_per_user in agent.conf)";
	if (!previous)
		return NULL;
	/* If both have ended, it may be one process that changed its user in between. */
	if (joining->ended && previous->view.uid != joining->uid && client_is_alive(previous))
		return "it has exited, and its PID now belongs to another user";
	previous->view.ended = previous->replaced = true;
	loop_run_round_for(agent, joining->user);
	return client_find(agent, joining->pid) ? "the agent is stopping" : NULL;
}

static void set_store_key(struct client *client)
{
	static const uint8_t none[CORELEND_BUILD_ID_SIZE];
	struct workload_key *key = &client->store.key;

	key->uid = client->view.uid;
	snprintf(key->name, sizeof(key->name), "%s", client->name);
	if (memcmp(client->build_id, none, sizeof(none)))
		for (size_t byte = 0; byte < sizeof(none); byte++)
			sprintf(key->build + 2 * byte, "%02x", client->build_id[byte]);
}

static void find_sections(struct client *client)
{
	char message[PLATFORM_ERROR_SIZE];

	if (!client->source->find_section)
		return;
	for (struct controller *controller = client->controllers; controller->ops; controller++) {
		if (!controller->ops->section.id ||
		    client->source->find_section(client, &controller->ops->section,
						 &controller->section) != -EPROTO)
			continue;
		snprintf(
			message, sizeof(message),
			"the agent cannot use the %s section of its channel, so that part ran untuned: install the library and the agent from one release",
			controller->ops->name);
		client_warn(client, message);
	}
}

static void protect(struct client *client)
{
	struct watchdog *watchdog = &client->agent->watchdog;
	const struct corelend_settings *settings = &client->view.settings;
	int error = watchdog_ensure(watchdog);

	if (error)
		user_log(client->view.user, LOG_WARNING, "cannot start the watchdog: %s",
			 strerror(-error));
	client_register_watchdog(client);
	placement_admit(watchdog->journal, client->view.pid);
	if (settings->knobs.placement || settings->flags & CORELEND_RUN_AUTO_PLACEMENT)
		placement_expect(watchdog->journal, &client->handle);
}

static void start_tuning(struct client *client, uint64_t now_ns)
{
	struct agent *agent = client->agent;

	client->view.joined_ns = client->view.sampled_ns = now_ns;
	agent_inspect(agent, now_ns);
	sample_limits(client, now_ns);
	find_sections(client);
	client_probe(client);
	/* No runtime waits for the first decision about a discovered process. */
	if (!client->view.ended && !client->view.discovered)
		decide(client, now_ns);
	schedule_first_round(client);
}

static void add_client(struct client *client, const struct join_args *args)
{
	struct agent *agent = client->agent;

	if (args->build_id)
		memcpy(client->build_id, args->build_id, sizeof(client->build_id));
	set_store_key(client);
	client->group = args->group;
	client->store.group = args->group ? &args->group->store : NULL;
	client->requested = args->settings;
	client->view.settings = configuration_settings(&agent->configuration, &client->requested);
	if (!args->discovered) {
		agent->totals.joined++;
		user_log(args->user, LOG_INFO, "%s (%d) of user %u %s", client->name, args->pid,
			 args->uid, args->pidfd ? "was taken over" : "joined");
	}
	TAILQ_INSERT_TAIL(&agent->clients, client, link);
	agent->client_count++;
	args->user->clients++;
	arbiter_add(&agent->arbiter, &client->cpus, &args->user->arbiter_user);
	if (!client->view.ended &&
	    (!args->discovered || (args->named && client->view.settings.knobs.placement)))
		protect(client);
	start_tuning(client, monotonic_ns());
}

const char *client_join(struct agent *agent, const struct join_args *args)
{
	const struct source_ops *source = args->source;
	const char *refusal = NULL;
	struct client *client;

	if (args->pid <= 0)
		return "it is outside the agent's PID namespace";
	if (!process_numbers_agree())
		return process_proc_obstacle();
	/* Two watchdogs hold it if an agent died before it could answer the first. */
	if (args->pidfd && client_find(agent, args->pid))
		return NULL;
	client = client_alloc(agent, source);
	if (!client)
		return OUT_OF_MEMORY;
	client->view.pid = client->handle.pid = args->pid;
	client->view.uid = client->handle.uid = args->uid;
	client->view.user = client->store.user = args->user;
	client->view.discovered = args->discovered;
	client->handle.owner = args->user->uid;
	if (source->open)
		refusal = source->open(client, args->source_arg);
	refusal = refusal ?: identify(client, args) ?: admit(agent, &client->view);
	if (!refusal && source->attach)
		refusal = source->attach(client);
	if (refusal)
		client_free(client);
	else
		add_client(client, args);
	return refusal;
}

// SPDX-License-Identifier: MIT
#include "agent/client.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "agent/placement/placement.h"
#include "agent/run.h"
#include "agent/steer.h"
#include "agent/teams/teams.h"
#include "agent/units.h"

/* Processes that end within this long of each other share their last round. */
#define DEPARTURE_DELAY (2 * MILLISECOND)

void client_trouble(struct client *client, const char *trouble)
{
	if (client->trouble[0])
		return;
	snprintf(client->trouble, sizeof(client->trouble), "%s", trouble);
	agent_log("%s (%d): %s", client->name, client->handle.pid, trouble);
	if (client->run)
		run_note(client->run, trouble);
}

static const char *map_channel(struct client *client, int memfd)
{
	const volatile struct corelend_header *header;
	int seals = fcntl(memfd, F_GET_SEALS);
	struct statfs filesystem;
	void *channel;

	/* Touching a file that has shrunk, or has run out of huge pages, would kill the agent. */
	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(memfd, &filesystem) ||
	    filesystem.f_type != TMPFS_MAGIC)
		return "its channel is not a memfd sealed against shrinking";
	if (fstat(memfd, &client->channel_file) ||
	    client->channel_file.st_size != sizeof(struct corelend_channel))
		return "its channel has the wrong size";
	channel = mmap(NULL, sizeof(struct corelend_channel), PROT_READ | PROT_WRITE, MAP_SHARED,
		       memfd, 0);
	if (channel == MAP_FAILED)
		return "its channel cannot be mapped";
	client->handle.channel = channel;
	madvise(channel, sizeof(struct corelend_channel), MADV_DONTFORK);
	header = &client->handle.channel->header;
	if (header->magic != CORELEND_CHANNEL_MAGIC || header->version != CORELEND_UAPI_VERSION)
		return "its channel is not of this version of corelend";
	return NULL;
}

static int on_exit_seen(sd_event_source *watch, int pidfd, uint32_t events, void *context)
{
	struct client *client = context;

	client->ended = true;
	agent_hasten(client->agent, DEPARTURE_DELAY);
	return sd_event_source_set_enabled(watch, SD_EVENT_OFF);
}

/*
 * The sender may have ended by now, and its number may be another's. The process behind the pidfd
 * is the sender only if it maps the channel, and is still there after that was seen.
 */
static const char *identify(struct client *client)
{
	int pidfd = pidfd_open(client->handle.pid, 0);

	if (pidfd < 0 && errno != ESRCH)
		return "the agent cannot open a pidfd for it";
	process_name(client->handle.pid, client->name);
	client->ended = pidfd < 0 || !process_may_map(client->handle.pid, &client->channel_file) ||
			(pidfd_send_signal(pidfd, 0, NULL, 0) && errno == ESRCH);
	if (client->ended) {
		if (pidfd >= 0)
			close(pidfd);
		snprintf(client->name, sizeof(client->name), "?");
		return NULL;
	}
	client->handle.pidfd = pidfd;
	if (sd_event_add_io(client->agent->event, &client->exit_watch, pidfd, EPOLLIN, on_exit_seen,
			    client) < 0)
		return "the agent cannot watch for its end";
	return NULL;
}

/* A process that joins again has been through exec, and the new image takes the old one's place. */
static const char *make_room(const struct client *newcomer)
{
	struct agent *agent = newcomer->agent;
	struct client *client, *predecessor = NULL;
	unsigned int same_user = 0;

	TAILQ_FOREACH(client, &agent->clients, link) {
		if (client->handle.pid == newcomer->handle.pid)
			predecessor = client;
		else
			same_user += client->handle.uid == newcomer->handle.uid;
	}
	if (same_user >= (agent->configuration.clients_per_user ?: CLIENTS_PER_USER))
		return "its user already has the greatest number of clients allowed";
	if (!predecessor)
		return NULL;
	if (newcomer->ended && predecessor->handle.uid != newcomer->handle.uid)
		return "its process number is another user's by now";
	predecessor->ended = true;
	agent_round(agent);
	TAILQ_FOREACH(client, &agent->clients, link)
		if (client->handle.pid == newcomer->handle.pid)
			return "the agent is stopping";
	return NULL;
}

static const char *attach(struct client *client)
{
	struct platform *platform = &client->agent->platform;
	int error = platform->operations->attach(platform, &client->handle);

	if (error == -ESRCH && client->handle.pidfd >= 0) {
		client->exit_watch = sd_event_source_unref(client->exit_watch);
		close(client->handle.pidfd);
		client->handle.pidfd = -1;
		client->ended = true;
		error = platform->operations->attach(platform, &client->handle);
	}
	return error ? platform->error : NULL;
}

static void destroy(struct client *client)
{
	sd_event_source_unref(client->exit_watch);
	if (client->handle.pidfd >= 0)
		close(client->handle.pidfd);
	if (client->handle.channel)
		munmap(client->handle.channel, sizeof(struct corelend_channel));
	tuner_destroy(&client->tuner);
	free(client->teams);
	free(client->tasks);
	free(client);
}

const char *client_join(struct agent *agent, const struct ucred *peer, int memfd,
			const struct corelend_request *request, struct run *run)
{
	struct client *client;
	const char *refusal;

	if (!peer->pid)
		return "it is outside the agent's PID namespace";
	client = calloc(1, sizeof(*client));
	if (!client)
		return "the agent is out of memory";
	client->agent = agent;
	client->handle =
		(struct platform_client){ .pid = peer->pid, .pidfd = -1, .uid = peer->uid };
	refusal = map_channel(client, memfd) ?:
			  identify(client)   ?:
			  make_room(client)  ?:
					       attach(client);
	if (refusal) {
		agent->tally.refused++;
		destroy(client);
		return refusal;
	}
	memcpy(client->build_id, request->build_id, sizeof(client->build_id));
	client->run = run;
	if (run)
		client->asked = run->settings;
	client->settings = configuration_settings(&agent->configuration, &client->asked);
	agent->tally.joined++;
	log_at(LOG_INFO, "%s (%d) of user %u joined", client->name, peer->pid, peer->uid);
	TAILQ_INSERT_TAIL(&agent->clients, client, link);
	arbiter_add(&agent->arbiter, &client->borrower);
	if (!client->ended)
		placement_admit(&agent->guardian, client->handle.pid);
	steer_start(client, monotonic_ns());
	return NULL;
}

void client_reconfigure(struct client *client)
{
	struct corelend_settings settings = configuration_settings(&client->agent->configuration,
								   &client->asked);

	if (!memcmp(&settings, &client->settings, sizeof(settings)))
		return;
	client->settings = settings;
	steer_interrupt(client);
	tuner_destroy(&client->tuner);
	tuner_init(&client->tuner, &client->settings, &client->shape, &client_memory, client);
	agent_hasten(client->agent, 0);
}

void client_depart(struct client *client)
{
	struct agent *agent = client->agent;

	log_at(LOG_INFO, "%s (%d) left: %s", client->name, client->handle.pid,
	       client->reason[0] ? client->reason : "nothing was decided");
	counts_accumulate(&agent->tally.departed, NULL, &client->totals);
	tuner_conclude(&client->tuner);
	memory_keep_policy(client);
	teams_conclude(client);
	if (client->run)
		run_account(client->run, client);
	placement_withdraw(&agent->guardian, client->handle.pid);
	agent->platform.operations->release(&agent->platform, &client->handle);
	arbiter_remove(&agent->arbiter, &client->borrower);
	TAILQ_REMOVE(&agent->clients, client, link);
	destroy(client);
}

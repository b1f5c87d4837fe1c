// SPDX-License-Identifier: MIT
#include "agent/client.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/alloc_pages.h"
#include "agent/channel_lock.h"
#include "agent/controllers/pools/pools.h"
#include "agent/decide.h"
#include "agent/ipc/deferred_close.h"
#include "agent/placement/placement.h"
#include "agent/session.h"
#include "common/units.h"

/* Processes that end within this long of each other share their last round. */
#define DEPARTURE_DELAY (2 * MILLISECOND)

void client_trouble(struct client *client, const char *trouble)
{
	if (client->trouble[0])
		return;
	snprintf(client->trouble, sizeof(client->trouble), "%s", trouble);
	user_log(client->user, LOG_WARNING, "%s (%d): %s", client->name, client->handle.pid,
		 trouble);
	if (client->run)
		run_note(client->run, trouble);
}

void client_reschedule(struct client *client, uint64_t delay_ns)
{
	uint64_t due_ns = monotonic_ns() + delay_ns;

	client->due_ns = MIN(client->due_ns, due_ns / MICROSECOND * MICROSECOND);
	agent_reschedule(client->agent, delay_ns);
}

static int take_descriptor(int *descriptor)
{
	int taken = *descriptor;

	*descriptor = -1;
	return taken;
}

void client_read_at(const struct client *client, size_t offset, void *copy, size_t size)
{
	if (pread(client->channel_file, copy, size, offset) != (ssize_t)size)
		memset(copy, 0, size);
}

static const char *check_version(const struct client *client)
{
	static char refusal[PLATFORM_ERROR_SIZE];
	uint32_t magic, version;

	client_read(client, header.magic, &magic);
	client_read(client, header.version, &version);
	if (magic != CORELEND_CHANNEL_MAGIC)
		return "its channel is not corelend's";
	if (version == CORELEND_UAPI_VERSION)
		return NULL;
	snprintf(
		refusal, sizeof(refusal),
		"its channel is of version %u of corelend's interface, and the agent of version %u: install both from one release",
		version, CORELEND_UAPI_VERSION);
	return refusal;
}

static const char *map_channel(struct client *client, const struct join_args *join_args)
{
	struct stat status;
	void *channel;

	/* Touching a file that has shrunk, or has run out of huge pages, would kill the agent. */
	if (!is_sealed_memfd(*join_args->channel, sizeof(struct corelend_channel)))
		return CHANNEL_IS_UNSAFE;
	if (fstat(*join_args->channel, &status) ||
	    status.st_size != sizeof(struct corelend_channel))
		return "its channel has the wrong size";
	if (join_args->pidfd) {
		client->channel_file = take_descriptor(join_args->channel);
	} else {
		client->channel_file = channel_adopt(*join_args->channel);
		close(take_descriptor(join_args->channel));
	}
	channel = mmap(NULL, sizeof(struct corelend_channel), PROT_READ | PROT_WRITE, MAP_SHARED,
		       client->channel_file, 0);
	if (channel == MAP_FAILED)
		return "its channel cannot be mapped";
	client->handle.channel = channel;
	madvise(channel, sizeof(struct corelend_channel), MADV_DONTFORK);
	return check_version(client);
}

static int on_exit_seen(sd_event_source *watch, int pidfd, uint32_t events, void *context)
{
	struct client *client = context;

	client->ended = true;
	agent_reschedule(client->agent, DEPARTURE_DELAY);
	return sd_event_source_set_enabled(watch, SD_EVENT_OFF);
}

/*
 * The sender may have ended by now, and its number may be another's. The process behind the pidfd
 * is the sender if the channel is still in use after that was opened. A sender can feign that, and
 * so the process must also be its user's.
 */
static const char *identify(struct client *client, const struct join_args *join_args)
{
	pid_t pid = client->handle.pid;
	int pidfd = join_args->pidfd ? take_descriptor(join_args->pidfd) : pidfd_open(pid, 0);

	if (pidfd < 0 && errno != ESRCH && errno != EINVAL && errno != ENOENT)
		return "the agent cannot open a pidfd for it";
	process_name(pid, client->name);
	client->ended = pidfd < 0 || !channel_is_in_use(client->channel_file) ||
			(!join_args->pidfd && !process_belongs_to(pid, client->handle.uid)) ||
			(pidfd_send_signal(pidfd, 0, NULL, 0) && errno == ESRCH);
	if (client->ended) {
		if (pidfd >= 0)
			close(pidfd);
		snprintf(client->name, sizeof(client->name), "?");
		return NULL;
	}
	client->handle.pidfd = pidfd;
	client->has_other_clock = process_has_other_clock(pid);
	if (sd_event_add_io(client->agent->event, &client->exit_watch, pidfd, EPOLLIN, on_exit_seen,
			    client) < 0)
		return "the agent cannot watch for its end";
	return NULL;
}

static struct client *find_client(struct agent *agent, pid_t pid)
{
	struct client *client;

	TAILQ_FOREACH(client, &agent->clients, link)
		if (client->handle.pid == pid)
			break;
	return client;
}

/* A process that joins again has been through exec, and the new image takes the old one's place. */
static const char *make_room(const struct client *newcomer)
{
	struct agent *agent = newcomer->agent;
	struct client *predecessor = find_client(agent, newcomer->handle.pid);

	if (newcomer->user->clients - (predecessor && predecessor->user == newcomer->user) >=
	    (agent->configuration.clients_per_user ?: CLIENTS_PER_USER))
		return "its user already has the greatest number of clients allowed";
	if (!predecessor)
		return NULL;
	if (newcomer->ended && predecessor->handle.uid != newcomer->handle.uid)
		return "its process number is another user's by now";
	predecessor->ended = true;
	agent_round_for(agent, newcomer->user);
	return find_client(agent, newcomer->handle.pid) ? "the agent is stopping" : NULL;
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
	if (client->channel_file >= 0)
		close(client->channel_file);
	if (client->handle.channel)
		munmap(client->handle.channel, sizeof(struct corelend_channel));
	tuner_destroy(&client->tuner);
	teams_free(client->teams);
	history_free(&client->history);
	free(client->learner);
	free(client->tasks);
	munmap(client, sizeof(*client));
}

void client_register(struct client *client)
{
	struct watchdog *watchdog = &client->agent->watchdog;
	struct corelend_request request;

	if (client->registered_with == watchdog->generation || client->handle.pidfd < 0)
		return;
	request = (struct corelend_request){
		.version = CORELEND_UAPI_VERSION,
		.kind = CORELEND_REQUEST_HAND_OVER,
		.settings = client->asked,
		.pid = client->handle.pid,
	};
	request.uid = client->handle.uid;
	memcpy(request.build_id, client->build_id, sizeof(request.build_id));
	if (watchdog_register(watchdog, &request, client->channel_file, client->handle.pidfd))
		client->registered_with = watchdog->generation;
}

static void add_client(struct client *client, const struct join_args *join_args)
{
	struct agent *agent = client->agent;
	int error = client->ended ? 0 : watchdog_ensure(&agent->watchdog);

	memcpy(client->build_id, join_args->build_id, sizeof(client->build_id));
	client->run = join_args->run;
	client->asked = join_args->settings;
	client->settings = configuration_settings(&agent->configuration, &client->asked);
	agent->tally.joined++;
	user_log(client->user, LOG_INFO, "%s (%d) of user %u %s", client->name, join_args->pid,
		 client->handle.uid, join_args->pidfd ? "was taken over" : "joined");
	TAILQ_INSERT_TAIL(&agent->clients, client, link);
	agent->client_count++;
	client->user->clients++;
	arbiter_add(&agent->arbiter, &client->consumer, &client->user->arbiter_user);
	if (error)
		user_log(client->user, LOG_WARNING, "cannot start the guardian: %s",
			 strerror(-error));
	client_register(client);
	if (!client->ended)
		placement_admit(&agent->watchdog, client->handle.pid);
	if (!client->ended && (client->settings.knobs.placement ||
			       client->settings.flags & CORELEND_RUN_AUTO_PLACEMENT))
		placement_expect(&agent->watchdog, &client->handle);
	steer_start(client, monotonic_ns());
}

const char *client_join(struct agent *agent, const struct join_args *join_args)
{
	const struct client *known = join_args->pidfd ? find_client(agent, join_args->pid) : NULL;
	struct client *client;
	const char *refusal;

	if (join_args->pid <= 0)
		return "it is outside the agent's PID namespace";
	if (!process_numbers_agree())
		return process_proc_obstacle();
	/* Two watchdogs hold it if an agent died before it could answer the first. */
	if (known)
		return NULL;
	client = alloc_pages(sizeof(*client));
	if (!client)
		return "the agent is out of memory";
	client->agent = agent;
	client->user = join_args->user;
	client->channel_file = -1;
	client->handle = (struct platform_client){ .pid = join_args->pid,
						   .pidfd = -1,
						   .uid = join_args->uid,
						   .owner = join_args->user->uid };
	refusal = map_channel(client, join_args)      ?:
			  identify(client, join_args) ?:
			  make_room(client)	      ?:
							attach(client);
	if (refusal)
		destroy(client);
	else
		add_client(client, join_args);
	return refusal;
}

void client_reconfigure(struct client *client)
{
	struct corelend_settings settings = configuration_settings(&client->agent->configuration,
								   &client->asked);

	if (!memcmp(&settings, &client->settings, sizeof(settings)))
		return;
	client->settings = settings;
	steer_withdraw(client, "withdrawn, since a reload changed the settings");
	tuner_destroy(&client->tuner);
	tuner_init(&client->tuner, &client->settings, &client->shape, &client_memory, client);
	client->weighed_trials = 0;
	client_reschedule(client, 0);
}

void client_remove(struct client *client)
{
	struct agent *agent = client->agent;

	user_log(client->user, LOG_INFO, "%s (%d) left: %s", client->name, client->handle.pid,
		 client->reason[0] ? client->reason : "nothing was decided");
	counts_accumulate(&agent->tally.departed, NULL, &client->totals);
	tuner_conclude(&client->tuner);
	memory_keep_policy(client);
	teams_conclude(client);
	if (client->run)
		run_account(client->run, client);
	placement_dismiss(&agent->watchdog, client->handle.pid);
	agent->platform.operations->release(&agent->platform, &client->handle);
	arbiter_remove(&agent->arbiter, &client->consumer);
	memory_release(client);
	/* Pages that the agent was first to touch are on its account for as long as anyone keeps them. */
	if (client->ended && client->handle.uid != geteuid())
		fd_proxy_empty(agent, client->handle.owner, client->channel_file);
	agent->client_count--;
	client->user->clients--;
	TAILQ_REMOVE(&agent->clients, client, link);
	destroy(client);
}

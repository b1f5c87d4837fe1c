// SPDX-License-Identifier: MIT
/* The platform samples the channel's fixed part and writes its decision page. */
#include "agent/sources/channel.h"

#include <corelend/channel.h>
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "agent/client.h"
#include "agent/fd/channel_lock.h"
#include "agent/sources/platform.h"

/**
 * struct channel - a client's source_state; the mapping is in client.handle
 * @fd: the agent's own open file, or -1: see channel_adopt()
 * @size: of the file, which is sealed
 * @sections: a copy of the header's table, which the program cannot change
 */
struct channel {
	int fd;
	size_t size;
	struct corelend_section sections[CORELEND_MAX_SECTIONS];
};

static const char *read_header(struct channel *channel)
{
	static char refusal[PLATFORM_ERROR_SIZE];
	struct corelend_header header;

	if (pread(channel->fd, &header, sizeof(header), 0) != (ssize_t)sizeof(header) ||
	    header.magic != CORELEND_CHANNEL_MAGIC)
		return "what it sent is not a corelend channel";
	memcpy(channel->sections, header.sections, sizeof(channel->sections));
	if (header.version == CORELEND_UAPI_VERSION)
		return NULL;
	snprintf(
		refusal, sizeof(refusal),
		"its channel is of version %u of corelend's interface, and the agent of version %u: install both from one release",
		header.version, CORELEND_UAPI_VERSION);
	return refusal;
}

static const char *channel_open(struct client *client, void *arg)
{
	struct channel *channel = client->source_state;
	const struct channel_args *args = arg;
	struct stat status;
	void *memory;

	channel->fd = -1;
	/* Touching a file that has shrunk, or has run out of huge pages, would kill the agent. */
	if (!channel_is_safe(*args->fd))
		return CHANNEL_IS_UNSAFE;
	if (fstat(*args->fd, &status) ||
	    (size_t)status.st_size < sizeof(struct corelend_channel_base))
		return "its channel is smaller than the minimum size";
	channel->size = status.st_size;
	channel->fd = args->adopted ? *args->fd : channel_adopt(*args->fd);
	if (!args->adopted)
		close(*args->fd);
	*args->fd = -1;
	memory = mmap(NULL, channel->size, PROT_READ | PROT_WRITE, MAP_SHARED, channel->fd, 0);
	if (memory == MAP_FAILED)
		return "its channel cannot be mapped";
	client->handle.channel = memory;
	madvise(memory, channel->size, MADV_DONTFORK);
	return read_header(channel);
}

static const char *channel_attach(struct client *client)
{
	struct platform *platform = &client->agent->platform;
	int error = platform->operations->attach(platform, &client->handle);

	/* It has just exited, but its counts are still wanted. */
	if (error == -ESRCH && client->handle.pidfd >= 0) {
		client->exit_watch = sd_event_source_unref(client->exit_watch);
		close(client->handle.pidfd);
		client->handle.pidfd = -1;
		client->view.ended = true;
		error = platform->operations->attach(platform, &client->handle);
	}
	return error ? platform->error : NULL;
}

static bool channel_is_alive(const struct client *client)
{
	const struct channel *channel = client->source_state;

	return channel_is_in_use(channel->fd);
}

static int channel_find_section(const struct client *client, const struct section_layout *layout,
				struct section *section)
{
	const struct channel *channel = client->source_state;
	size_t offset = corelend_section_find(channel->sections, channel->size, layout->id,
					      layout->version, layout->size);

	if (offset) {
		*section = (struct section){ .memory = (char *)client->handle.channel + offset,
					     .fd = channel->fd,
					     .offset = offset };
		return 0;
	}
	for (size_t index = 0; index < CORELEND_MAX_SECTIONS; index++)
		if (channel->sections[index].id == layout->id)
			return -EPROTO;
	return -ENOENT;
}

static uint32_t channel_backends(const struct client *client)
{
	return __atomic_load_n(&client->handle.channel->header.backends, __ATOMIC_RELAXED);
}

static uint32_t channel_untuned_forks(const struct client *client)
{
	return __atomic_load_n(&client->handle.channel->header.untuned_forks, __ATOMIC_RELAXED);
}

static bool channel_register_watchdog(struct client *client)
{
	const struct channel *channel = client->source_state;
	struct corelend_request request = {
		.version = CORELEND_UAPI_VERSION,
		.kind = CORELEND_REQUEST_HAND_OVER,
		.settings = client->requested,
		.pid = client->view.pid,
	};

	request.uid = client->view.uid;
	memcpy(request.build_id, client->build_id, sizeof(request.build_id));
	return watchdog_register(&client->agent->watchdog, &request, channel->fd,
				 client->handle.pidfd);
}

static void channel_detach(struct client *client)
{
	const struct channel *channel = client->source_state;
	struct agent *agent = client->agent;

	platform_source_detach(client);
	/* Pages that the agent touched first are charged to it for as long as anyone keeps them. */
	if (client->view.ended && client->view.uid != geteuid())
		fd_proxy_empty(&agent->fd_proxy, client->handle.owner, channel->fd);
}

static void channel_close(struct client *client)
{
	const struct channel *channel = client->source_state;

	if (channel->fd >= 0)
		close(channel->fd);
	if (client->handle.channel)
		munmap(client->handle.channel, channel->size);
}

const struct source_ops channel_source = {
	.state_size = sizeof(struct channel),
	.open = channel_open,
	.attach = channel_attach,
	.is_alive = channel_is_alive,
	.find_section = channel_find_section,
	.sample = platform_source_sample,
	.backends = channel_backends,
	.untuned_forks = channel_untuned_forks,
	.apply = platform_source_apply,
	.register_watchdog = channel_register_watchdog,
	.detach = channel_detach,
	.close = channel_close,
};

// SPDX-License-Identifier: GPL-2.0
/*
 * A client of the guest's agent that gets everything wrong, by seeded choices.
 *
 *   fuzz_client packets    sends malformed requests, some of them with a descriptor
 *   fuzz_client channel    joins, and writes all over its channel until SIGUSR1
 */
#include <corelend/channel.h>
#include <corelend/socket.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/protocol.h"
#include "tests/selftests/stress.h"

#define NAP_US 2000
#define SIZE_SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

static struct corelend_channel *channel;

static int make_channel(off_t size, int seals)
{
	int memfd = memfd_create("corelend", MFD_ALLOW_SEALING);
	struct corelend_header header = { 0 };

	corelend_header_init(&header);
	if (memfd < 0 || write(memfd, &header, sizeof(header)) < 0 || ftruncate(memfd, size) ||
	    fcntl(memfd, F_ADD_SEALS, seals))
		err(1, "cannot make a channel");
	return memfd;
}

static int connect_agent(void)
{
	int connection;

	while ((connection = protocol_connect(CORELEND_SYSTEM_SOCKET)) == -EAGAIN)
		usleep(NAP_US);
	if (connection < 0)
		errx(1, "the agent has gone: %s", strerror(-connection));
	return connection;
}

static int any_descriptor(int connection)
{
	switch (random_below(8)) {
	case 0:
		return make_channel(sizeof(*channel), SIZE_SEALS);
	case 1:
		return make_channel(sizeof(*channel), SIZE_SEALS | F_SEAL_WRITE);
	case 2:
		return make_channel(sizeof(*channel), 0);
	case 3:
		return make_channel(random_below(2 * sizeof(*channel)), SIZE_SEALS);
	case 4:
		return open("/dev/zero", O_RDWR);
	case 5:
		return dup(connection);
	default:
		return -1;
	}
}

static void send_malformed(int connection)
{
	struct corelend_request requests[2] = {
		{ .version = CORELEND_UAPI_VERSION,
		  .kind = random_below(CORELEND_REQUEST_HAND_OVER + 2),
		  .run = random_below(3) },
	};
	size_t size = random_below(4) ? sizeof(*requests) : random_below(sizeof(requests));
	int passed = any_descriptor(connection);

	while (random_below(2))
		((unsigned char *)requests)[random_below(sizeof(*requests))] = random();
	protocol_send(connection, requests, size, passed);
	if (passed >= 0)
		close(passed);
}

static void send_packets(unsigned int connections)
{
	while (connections--) {
		int connection = connect_agent();

		do
			send_malformed(connection);
		while (random_below(2));
		/* Some wait for the agent to hang up, which keeps its backlog short. */
		if (random_below(2) && !shutdown(connection, SHUT_WR))
			poll(&(struct pollfd){ .fd = connection }, 1, -1);
		close(connection);
	}
}

static void scribble(void)
{
	size_t offset = random_below(sizeof(*channel) - CORELEND_PAGE_SIZE);
	struct corelend_slot *slot = &channel->slots[random_below(8)];

	fill_randomly((char *)channel + offset, random_below(CORELEND_PAGE_SIZE));
	fill_randomly(&channel->speculation.ring.head, sizeof(channel->speculation.ring.head));
	fill_randomly(&channel->decision_page, sizeof(struct corelend_decision));
	fill_randomly(slot, sizeof(*slot));
	slot->tid = random_below(2) ? getpid() : (pid_t)random_below(getpid());
	slot->flags = random_below(3);
	channel->header.slots_used = random_below(random_below(64) ? 8 : UINT32_MAX);
	channel->header.backends = random();
}

static void join_and_scribble(void)
{
	struct corelend_request request = { .version = CORELEND_UAPI_VERSION,
					    .kind = CORELEND_REQUEST_JOIN };
	int memfd = make_channel(sizeof(*channel), SIZE_SEALS), connection = connect_agent();
	sigset_t ending;

	sigemptyset(&ending);
	sigaddset(&ending, SIGUSR1);
	sigprocmask(SIG_BLOCK, &ending, NULL);
	channel = mmap(NULL, sizeof(*channel), PROT_READ | PROT_WRITE, MAP_SHARED, memfd, 0);
	if (channel == MAP_FAILED ||
	    protocol_send(connection, &request, sizeof(request), memfd) < 0)
		errx(1, "cannot join");
	poll(&(struct pollfd){ connection, POLLIN, 0 }, 1, -1);
	while (sigtimedwait(&ending, NULL, &(struct timespec){ 0, NAP_US * 1000L }) < 0)
		scribble();
}

int main(int argc, char **argv)
{
	unsigned int connections = stress_count(60, 1000);

	if (argc == 2 && !strcmp(argv[1], "packets"))
		send_packets(connections);
	else if (argc == 2 && !strcmp(argv[1], "channel"))
		join_and_scribble();
	else
		errx(2, "usage: fuzz_client packets|channel");
	return 0;
}

// SPDX-License-Identifier: MIT
/* Hands the channel to the agent. No descriptor stays open, so the program may close them all. */
#include "lib/client/join.h"

#include <corelend/connect.h>
#include <corelend/socket.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Enough for an agent to start on a loaded machine. Spent only when the user fixed a knob. */
#define AWAIT_DECISION_MS 1000

/* Taken at load, since a program may clear its environment before its first use of corelend. */
static struct sockaddr_un address = { .sun_family = AF_UNIX };
static uint64_t run_token;
static bool awaits_decision;

bool agent_is_present(void)
{
	const char *path = getenv(CORELEND_ENV_SOCKET) ?: CORELEND_SYSTEM_SOCKET;

	run_token = strtoull(getenv(CORELEND_ENV_RUN) ?: "0", NULL, 16);
	awaits_decision = getenv(CORELEND_ENV_AWAIT);
	/* Whoever started a setuid program must not get to steer it. */
	return !getauxval(AT_SECURE) &&
	       memccpy(address.sun_path, path, 0, sizeof(address.sun_path)) && !access(path, F_OK);
}

static int connect_agent(void)
{
	int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (connection >= 0 && corelend_connect(connection, &address)) {
		close(connection);
		return -1;
	}
	return connection;
}

static int share_channel(struct corelend_channel *channel)
{
	struct rlimit file_size;
	int memfd;

	/* Growing a memfd past this limit would kill the program with SIGXFSZ. */
	if (getrlimit(RLIMIT_FSIZE, &file_size) || file_size.rlim_cur < sizeof(*channel))
		return -1;
	memfd = memfd_create("corelend", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (memfd < 0)
		return -1;
	if (ftruncate(memfd, sizeof(*channel)) ||
	    fcntl(memfd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) ||
	    mmap(channel, sizeof(*channel), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, memfd,
		 0) == MAP_FAILED) {
		close(memfd);
		return -1;
	}
	channel->header.magic = CORELEND_CHANNEL_MAGIC;
	channel->header.version = CORELEND_UAPI_VERSION;
	return memfd;
}

static void find_build_id(const char *notes, size_t size, size_t alignment, __u8 *build_id)
{
	for (size_t offset = 0; offset + sizeof(ElfW(Nhdr)) <= size;) {
		const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(notes + offset);
		size_t content = roundup(offset + sizeof(*note) + note->n_namesz, alignment);

		if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof(ELF_NOTE_GNU) &&
		    content + note->n_descsz <= size &&
		    !memcmp(note + 1, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)))
			memcpy(build_id, notes + content,
			       MIN(note->n_descsz, CORELEND_BUILD_ID_SIZE));
		offset = roundup(content + note->n_descsz, alignment);
	}
}

/* Not through dl_iterate_phdr(), whose lock may be lost for good in the child of a fork. */
static void read_build_id(__u8 *build_id)
{
	const ElfW(Phdr) *segments = (const ElfW(Phdr) *)getauxval(AT_PHDR);
	const ElfW(Phdr) *end = segments + getauxval(AT_PHNUM), *own = segments;

	while (own < end && own->p_type != PT_PHDR)
		own++;
	for (const ElfW(Phdr) *segment = segments; own < end && segment < end; segment++)
		if (segment->p_type == PT_NOTE)
			find_build_id((const char *)segments + (segment->p_vaddr - own->p_vaddr),
				      segment->p_memsz, MAX(segment->p_align, 4), build_id);
}

static ssize_t send_join(int connection, int memfd)
{
	struct corelend_request request = {
		.version = CORELEND_UAPI_VERSION,
		.kind = CORELEND_REQUEST_JOIN,
		.run = run_token,
	};
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(memfd))] = { 0 };
	struct msghdr message = {
		.msg_iov = &(struct iovec){ &request, sizeof(request) },
		.msg_iovlen = 1,
		.msg_control = control,
		.msg_controllen = memfd < 0 ? 0 : sizeof(control),
	};
	struct cmsghdr *rights = (struct cmsghdr *)control;

	read_build_id(request.build_id);
	rights->cmsg_level = SOL_SOCKET;
	rights->cmsg_type = SCM_RIGHTS;
	rights->cmsg_len = CMSG_LEN(sizeof(memfd));
	memcpy(CMSG_DATA(rights), &memfd, sizeof(memfd));
	return sendmsg(connection, &message, MSG_NOSIGNAL);
}

void join_agent(struct corelend_channel *channel)
{
	int connection = connect_agent(), memfd;

	if (connection < 0)
		return;
	memfd = share_channel(channel);
	/* Even without a channel, so that the run can say why this process was not tuned. */
	if (send_join(connection, memfd) > 0 && awaits_decision)
		poll(&(struct pollfd){ .fd = connection }, 1, AWAIT_DECISION_MS);
	if (memfd >= 0)
		close(memfd);
	close(connection);
}

// SPDX-License-Identifier: MIT
/* Hands the channel to the agent. No descriptor stays open, so the program may close them all. */
#include "lib/client/join.h"

#include <corelend/connect.h>
#include <corelend/socket.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "lib/client/ptracer.h"
#include "lib/client/text.h"

/* Enough for an agent to start on a loaded machine. Spent only when the user fixed a knob. */
#define AWAIT_DECISION_MS 1000

/* glibc's own name for getauxval(), which wrappers leave alone. */
unsigned long __getauxval(unsigned long type);

/* Taken at load, since a program may clear its environment before its first use of corelend. */
static struct sockaddr_un address = { .sun_family = AF_UNIX };
static uint64_t run_token;
static bool awaits_decision, may_wait;
static long ptracer;

/* Outside a run, the hook is there only because an administrator has put it there for the agent. */
static bool system_agent_is_expected(char **environment)
{
	return !text_variable(environment, CORELEND_ENV_SOCKET) &&
	       (text_variable(environment, "LD_AUDIT") ||
		!CORELEND_SYSCALL(access, (long)CORELEND_SYSTEM_DIRECTORY, F_OK) ||
		!CORELEND_SYSCALL(access, (long)CORELEND_MODULE_DIRECTORY, F_OK));
}

bool agent_is_expected(char **environment)
{
	const char *path = text_variable(environment, CORELEND_ENV_SOCKET) ?:
									     CORELEND_SYSTEM_SOCKET;

	run_token = text_number(text_variable(environment, CORELEND_ENV_RUN), 16);
	awaits_decision = text_variable(environment, CORELEND_ENV_AWAIT);
	ptracer = ptracer_find(environment);
	/* Whoever started a setuid program must not get to control it. */
	if (__getauxval(AT_SECURE))
		return false;
	may_wait = system_agent_is_expected(environment);
	for (size_t index = 0; index < sizeof(address.sun_path); index++) {
		address.sun_path[index] = path[index];
		if (!path[index])
			return may_wait || !CORELEND_SYSCALL(access, (long)path, F_OK);
	}
	return false;
}

static int connect_agent(void)
{
	int connection = CORELEND_SYSCALL(socket, AF_UNIX,
					  SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (connection >= 0 && corelend_connect(connection, &address)) {
		CORELEND_SYSCALL(close, connection);
		return -1;
	}
	return connection;
}

static int share_channel(struct corelend_channel *channel, const char *name)
{
	struct rlimit file_size = { 0 };
	int memfd;

	/* Growing a memfd past this limit would kill the program with SIGXFSZ. */
	if (CORELEND_SYSCALL(getrlimit, RLIMIT_FSIZE, (long)&file_size) ||
	    file_size.rlim_cur < sizeof(*channel))
		return -1;
	memfd = CORELEND_SYSCALL(memfd_create, (long)name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (memfd < 0)
		return -1;
	if (CORELEND_SYSCALL(ftruncate, memfd, sizeof(*channel)) ||
	    CORELEND_SYSCALL(fcntl, memfd, F_ADD_SEALS,
			     F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) ||
	    CORELEND_SYSCALL(mmap, (long)channel, sizeof(*channel), PROT_READ | PROT_WRITE,
			     MAP_SHARED | MAP_FIXED, memfd, 0) < 0) {
		CORELEND_SYSCALL(close, memfd);
		return -1;
	}
	corelend_header_init(&channel->header);
	return memfd;
}

static void find_build_id(const char *notes, size_t size, size_t alignment, __u8 *build_id)
{
	for (size_t offset = 0; offset + sizeof(ElfW(Nhdr)) <= size;) {
		const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(notes + offset);
		size_t content = roundup(offset + sizeof(*note) + note->n_namesz, alignment);

		if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof(ELF_NOTE_GNU) &&
		    content + note->n_descsz <= size &&
		    text_after((const char *)(note + 1), ELF_NOTE_GNU))
			for (size_t index = 0; index < MIN(note->n_descsz, CORELEND_BUILD_ID_SIZE);
			     index++)
				build_id[index] = notes[content + index];
		offset = roundup(content + note->n_descsz, alignment);
	}
}

/* Not through dl_iterate_phdr(), whose lock may be lost for good in the child of a fork. */
static void read_build_id(__u8 *build_id)
{
	const ElfW(Phdr) *segments = (const ElfW(Phdr) *)__getauxval(AT_PHDR);
	const ElfW(Phdr) *end = segments + __getauxval(AT_PHNUM), *own = segments;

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
	__builtin_memcpy(CMSG_DATA(rights), &memfd, sizeof(memfd));
	return CORELEND_SYSCALL(sendmsg, connection, (long)&message, MSG_NOSIGNAL);
}

/*
 * Leaves the channel where an agent that starts later finds it, with no further help from this
 * process. The lock lasts as long as the mapping, and shows the agent that there has been no exec.
 */
static void wait_for_agent(struct corelend_channel *channel)
{
	int memfd = share_channel(channel, CORELEND_WAITING_NAME);

	if (memfd < 0)
		return;
	CORELEND_SYSCALL(fcntl, memfd, F_OFD_SETLK, (long)&(struct flock){ .l_type = F_RDLCK });
	CORELEND_SYSCALL(close, memfd);
	read_build_id(channel->header.build_id);
	/* The rest before the number, which is what the agent goes by. */
	__atomic_store_n(&channel->header.waiting_pid, CORELEND_SYSCALL(getpid, 0),
			 __ATOMIC_RELEASE);
}

void join_agent(struct corelend_channel *channel)
{
	int connection = connect_agent(), memfd;

	if (connection < 0 && may_wait) {
		wait_for_agent(channel);
		/* An agent that has started meanwhile may have looked already. */
		connection = connect_agent();
	}
	if (connection < 0)
		return;
	ptracer_allow(ptracer);
	memfd = share_channel(channel, "corelend");
	/* Even without a channel, so that the run can say why this process was not tuned. */
	if (send_join(connection, memfd) > 0 && awaits_decision)
		CORELEND_SYSCALL(poll, (long)&(struct pollfd){ .fd = connection }, 1,
				 AWAIT_DECISION_MS);
	if (memfd >= 0)
		CORELEND_SYSCALL(close, memfd);
	CORELEND_SYSCALL(close, connection);
}

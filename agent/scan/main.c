// SPDX-License-Identifier: MIT
/*
 * corelend-scan: hands the system agent the programs that started before it. Such a program has
 * mapped a channel and kept no descriptor, and may make no further system call. So this finds the
 * mapping in /proc, and opens it from there. It is a process of its own, since a user can make any
 * of those reads wait.
 */
#include <corelend/channel_base.h>
#include <corelend/socket.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/process.h"
#include "common/protocol.h"
#include "common/units.h"

#define MAPPING_NAME " /memfd:" CORELEND_WAITING_NAME " (deleted)\n"

/* The deepest that PID namespaces nest, and the first. */
#define PID_LEVELS 33

/* Whether it is the file that a line of the maps describes, from "MAJOR:MINOR INODE" on. */
static bool is_mapped_file(int location, char *text)
{
	unsigned int major = strtoul(text, &text, 16), minor = strtoul(text + 1, &text, 16);
	struct statfs filesystem;
	struct stat status;

	return !fstatfs(location, &filesystem) && filesystem.f_type == TMPFS_MAGIC &&
	       !fstat(location, &status) && S_ISREG(status.st_mode) &&
	       status.st_dev == makedev(major, minor) && status.st_ino == strtoull(text, NULL, 10);
}

/*
 * The process may have mapped something else there since @line was read. So the file is opened for
 * writing only once it is known to be the one to which that process could write. Returns -1 if not.
 */
static int open_mapping(pid_t pid, char *line)
{
	static const char shared_from_start[] = " rw-s 00000000 ";
	unsigned long start = strtoul(line, &line, 16), end = strtoul(line + 1, &line, 16);
	int location, file = -1;
	char path[96];

	if (strncmp(line, shared_from_start, strlen(shared_from_start)))
		return -1;
	snprintf(path, sizeof(path), "/proc/%d/map_files/%lx-%lx", pid, start, end);
	location = open(path, O_PATH | O_CLOEXEC);
	if (location < 0)
		return -1;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", location);
	if (is_mapped_file(location, line + strlen(shared_from_start)))
		file = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	close(location);
	return file;
}

static int open_channel(pid_t pid)
{
	char path[32], *line = NULL;
	size_t capacity = 0;
	int channel = -1;
	FILE *maps;

	snprintf(path, sizeof(path), "/proc/%d/maps", pid);
	maps = fopen(path, "re");
	if (!maps)
		return -1;
	while (channel < 0 && getline(&line, &capacity, maps) > 0)
		if (strstr(line, MAPPING_NAME))
			channel = open_mapping(pid, line);
	free(line);
	fclose(maps);
	return channel;
}

/* False for a process that only has another's channel: a forked child, or a former watchdog. */
static bool describe(pid_t pid, int channel, struct corelend_request *request)
{
	unsigned long numbers[PID_LEVELS], users[2];
	size_t levels = process_status_numbers(pid, "NSpid", numbers, PID_LEVELS);
	struct corelend_header header;
	struct stat status;

	if (pread(channel, &header, sizeof(header), 0) != (ssize_t)sizeof(header) || !levels ||
	    header.waiting_pid != numbers[levels - 1] ||
	    process_status_numbers(pid, "Uid", users, ARRAY_SIZE(users)) != ARRAY_SIZE(users))
		return false;
	/* Since the channel was opened, the process may have executed another user's setuid file. */
	if (fstat(channel, &status) || (status.st_uid != users[1] && status.st_uid != 0))
		return false;
	*request = (struct corelend_request){ .version = CORELEND_UAPI_VERSION,
					      .kind = CORELEND_REQUEST_HAND_OVER,
					      .uid = users[1],
					      .pid = pid };
	memcpy(request->build_id, header.build_id, sizeof(request->build_id));
	return true;
}

/* The pidfd comes first, so the agent sees the process as ended if its number is reused. */
static void examine(pid_t pid)
{
	int pidfd = pidfd_open(pid, 0), channel = pidfd < 0 ? -1 : open_channel(pid);
	struct corelend_request request;

	if (channel >= 0 && describe(pid, channel, &request))
		protocol_hand_over(CORELEND_SYSTEM_SOCKET, &request, channel, pidfd);
	if (channel >= 0)
		close(channel);
	if (pidfd >= 0)
		close(pidfd);
}

int main(void)
{
	struct pid_list processes = process_list();

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (size_t index = 0; index < processes.count; index++)
		if (processes.pids[index] != getppid())
			examine(processes.pids[index]);
	free(processes.pids);
	return EXIT_SUCCESS;
}

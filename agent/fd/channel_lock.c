// SPDX-License-Identifier: MIT
#include "agent/fd/channel_lock.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "agent/fd/deferred_close.h"
#include "common/process.h"

bool channel_is_safe(int descriptor)
{
	const int needed = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
	/* First, since it asks no file system. */
	int seals = fcntl(descriptor, F_GET_SEALS);
	struct statfs filesystem;
	struct stat status;

	return seals >= 0 && (seals & needed) == needed && !fstatfs(descriptor, &filesystem) &&
	       filesystem.f_type == TMPFS_MAGIC && !fstat(descriptor, &status) &&
	       (size_t)status.st_size <= LARGEST_CHANNEL &&
	       (size_t)status.st_blocks * S_BLKSIZE <= LARGEST_CHANNEL + LARGEST_PAGE;
}

int channel_adopt(int sent)
{
	char path[48];

	if (fcntl(sent, F_OFD_SETLK, &(struct flock){ .l_type = F_RDLCK }))
		return -1;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", sent);
	/* Otherwise a lease on the file would keep the agent waiting. */
	return open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK);
}

bool channel_is_in_use(int own)
{
	struct flock conflict = { .l_type = F_WRLCK };

	return fcntl(own, F_OFD_GETLK, &conflict) || conflict.l_type != F_UNLCK;
}

bool pidfd_has_ended(int pidfd)
{
	return poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, 0) > 0;
}

bool process_belongs_to(pid_t pid, uid_t uid)
{
	unsigned long users[2];

	return !uid || (process_status_numbers(pid, "Uid", users, 2) == 2 && users[1] == uid);
}

// SPDX-License-Identifier: MIT
/* Looks at the program's descriptors, for jobs that write or open files. */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/major.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "agent/loops/runner/rounds.h"

#define NULL_MINOR 3
#define FULL_MINOR 7

enum output {
	OUTPUT_UNKNOWN, /* a write might change the program's memory */
	OUTPUT_PROMPT,
	OUTPUT_WAITS,
};

static enum output classify_device(dev_t device)
{
	unsigned int number = major(device);

	if (device == makedev(MEM_MAJOR, NULL_MINOR) || device == makedev(MEM_MAJOR, FULL_MINOR))
		return OUTPUT_PROMPT;
	return number == TTY_MAJOR || number == TTYAUX_MAJOR ||
			       number - UNIX98_PTY_SLAVE_MAJOR < UNIX98_PTY_MAJOR_COUNT ?
		       OUTPUT_WAITS :
		       OUTPUT_UNKNOWN;
}

static enum output classify(unsigned int descriptor)
{
	struct statfs system;
	struct stat status;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/fd/%u", runner.pid, descriptor);
	if (stat(path, &status))
		return OUTPUT_UNKNOWN;
	if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode))
		return OUTPUT_WAITS;
	if (S_ISCHR(status.st_mode))
		return classify_device(status.st_rdev);
	return S_ISREG(status.st_mode) && !statfs(path, &system) &&
			       (corelend_stores_files(system.f_type) ||
				system.f_type == NFS_SUPER_MAGIC) &&
			       !program_maps_file(runner.program, status.st_ino) ?
		       OUTPUT_PROMPT :
		       OUTPUT_UNKNOWN;
}

/* No handler can run during a commit, so a write must not start unless it is sure to find room. */
bool descriptors_allow_commit(struct corelend_loop_worker *job)
{
	bool may_wait = false;

	for (size_t index = 0; index < CORELEND_LOOP_OUTPUTS && job->answer.outputs[index];
	     index++) {
		enum output output = classify(job->answer.outputs[index] - 1);

		if (output == OUTPUT_UNKNOWN)
			return false;
		may_wait |= output == OUTPUT_WAITS;
	}
	job->commit.caught = rounds.process.caught_signals;
	job->commit.may_wait = may_wait && rounds.process.caught_signals;
	return !job->commit.may_wait || job->answer.largest_write <= PIPE_BUF;
}

uint64_t descriptors_in_use(void)
{
	DIR *directory = fdopendir(runner_open("fd", O_RDONLY | O_DIRECTORY));
	uint64_t in_use = 0;

	if (!directory)
		return UINT64_MAX;
	for (const struct dirent *entry; (entry = readdir(directory));) {
		unsigned long number = strtoul(entry->d_name, NULL, 10);

		if (*entry->d_name != '.' && number < CHAR_BIT * sizeof(in_use))
			in_use |= 1UL << number;
	}
	closedir(directory);
	return in_use;
}

// SPDX-License-Identifier: MIT
#include "tools/corelend/run/report_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/process.h"
#include "common/units.h"
#include "tools/corelend/commands.h"
#include "tools/corelend/util/system.h"

static int named_descriptor(const char *path)
{
	static const char *const directories[] = { "/dev/fd/", "/proc/self/fd/" };

	if (!strcmp(path, "/dev/stdout"))
		return STDOUT_FILENO;
	if (!strcmp(path, "/dev/stderr"))
		return STDERR_FILENO;
	for (size_t index = 0; index < ARRAY_SIZE(directories); index++) {
		size_t length = strlen(directories[index]);

		if (!strncmp(path, directories[index], length) && path[length] &&
		    !path[length + strspn(path + length, "0123456789")])
			return strtol(path + length, NULL, 10);
	}
	return -1;
}

static bool is_writable(int descriptor)
{
	int flags = fcntl(descriptor, F_GETFL);

	return flags >= 0 && (flags & O_ACCMODE) != O_RDONLY;
}

/* Another descriptor that does not append may be only a lock on the file. */
static bool is_stream_to(int descriptor, const struct stat *file)
{
	struct stat status;

	return is_writable(descriptor) && !fstat(descriptor, &status) &&
	       status.st_dev == file->st_dev && status.st_ino == file->st_ino &&
	       (descriptor <= STDERR_FILENO || fcntl(descriptor, F_GETFL) & O_APPEND);
}

/* The same file by any other name, as in "--report log >>log". */
static int descriptor_of_file(const char *path)
{
	struct pid_list descriptors;
	struct stat file;
	int found = -1;

	if (stat(path, &file))
		return -1;
	descriptors = process_own_descriptors();
	for (size_t index = 0; index < descriptors.count && found < 0; index++)
		if (is_stream_to(descriptors.pids[index], &file))
			found = descriptors.pids[index];
	free(descriptors.pids);
	return found;
}

int report_file_open(const char *path)
{
	int named = named_descriptor(path), file;
	int stream = named >= 0 ? named : descriptor_of_file(path);
	/* There, it is another process's stream. */
	int mode = strncmp(path, "/proc/", strlen("/proc/")) ? O_TRUNC : O_APPEND;

	errno = EBADF;
	/* A copy shares the stream's position, and is the only way to a socket. */
	if (stream >= 0)
		file = is_writable(stream) ? fcntl(stream, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1;
	else
		file = open(path, O_WRONLY | O_CREAT | O_NOCTTY | O_CLOEXEC | mode, 0666);
	if (file < 0)
		complain("cannot write the report to %s (%s): choose another --report", path,
			 strerror(errno));
	return file;
}

bool report_file_write(int file, const char *path, const json_t *report)
{
	char *text = json_dumps(report, JSON_INDENT(2) | JSON_REAL_PRECISION(10));
	bool written = text && write_all(file, text, strlen(text)) && write_all(file, "\n", 1) &&
		       !close(file);

	if (!written)
		complain("cannot write the report to %s: %s", path, strerror(errno));
	free(text);
	return written;
}

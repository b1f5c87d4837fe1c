// SPDX-License-Identifier: MIT
/*
 * A job assumes that a write succeeds. It reads a file through a descriptor of the worker's own, if
 * that leaves no trace. Either call is logged, and counts only if the program gets the same result.
 */
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <time.h>

#include "lib/loops/worker.h"

/* The C library has no name for the first on this architecture. */
#define KERNEL_O_LARGEFILE 0100000
#define READING_FLAGS (KERNEL_O_LARGEFILE | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | O_NOFOLLOW)

/* With "relatime", a newer access time is left alone. The limit is a day, less a margin. */
#define FRESH_SECONDS (23 * 3600L)

static void close_files(void)
{
	for (int *file = worker->files; file < worker->files + MOST_DESCRIPTORS; file++) {
		if (*file > 0)
			SYSCALL(close, *file);
		*file = 0;
	}
}

void system_calls_begin_job(void)
{
	close_files();
	worker->open_descriptors = worker->shared.job.open_descriptors;
}

/* What the program has open by then may be anything. */
void system_calls_take_snapshot(void)
{
	close_files();
	worker->shared.answer.open_descriptors = worker->open_descriptors;
}

static enum verdict finish(const struct corelend_loop_call *call, greg_t *registers)
{
	const void *output = calls_next() + 1;
	const struct corelend_loop_failure *failure = calls_add(call);

	if (failure && !failure->was_made)
		return function_refuse(CORELEND_ENDING_ASKED);
	if (call->output_bytes && !job_write(call->arguments[1], output, call->output_bytes))
		worker->is_spoilt = true;
	registers[REG_RAX] = failure ? failure->result : call->result;
	return failure ? VERDICT_DONE_LAST : VERDICT_DONE;
}

static enum verdict defer_write(struct corelend_loop_call *call, greg_t *registers)
{
	size_t size = call->arguments[2];

	if (!worker->shared.job.writes || size > CORELEND_LOOP_CALL_BYTES ||
	    !calls_note_output(call->arguments[0], size) ||
	    !job_read(calls_next() + 1, call->arguments[1], size))
		return VERDICT_DECLINED;
	call->kind = CORELEND_CALL_WRITE;
	call->input_argument = 2;
	call->result = call->input_bytes = size;
	return finish(call, registers);
}

static bool keeps_access_time(const struct stat *status, const struct statfs *system)
{
	struct timespec now = { 0 };

	SYSCALL(clock_gettime, CLOCK_REALTIME, &now);
	return system->f_flags & (ST_NOATIME | ST_RDONLY) ||
	       (system->f_flags & ST_RELATIME && status->st_atime > status->st_mtime &&
		status->st_atime > status->st_ctime &&
		now.tv_sec - status->st_atime < FRESH_SECONDS);
}

/* By way of a descriptor for the path alone, since opening a FIFO or a device has effects. */
static long open_regular(const char *path, int flags, struct stat *status)
{
	long directory = SYSCALL(openat, AT_FDCWD, worker->shared.directory, O_PATH);
	long found = SYSCALL(openat, directory, path, O_PATH | (flags & O_NOFOLLOW)), file = -1;
	char link[] = "/proc/self/fd/00";
	struct statfs system;

	if (found >= 10 && found < 100) {
		link[sizeof(link) - 3] += found / 10;
		link[sizeof(link) - 2] += found % 10;
	} else if (found >= 0 && found < 10) {
		link[sizeof(link) - 3] += found;
		link[sizeof(link) - 2] = '\0';
	}
	if (!SYSCALL(fstat, found, status) && S_ISREG(status->st_mode) &&
	    !SYSCALL(fstatfs, found, &system) && corelend_stores_files(system.f_type))
		file = SYSCALL(openat, AT_FDCWD, link,
			       O_NONBLOCK | (keeps_access_time(status, &system) ? 0 : O_NOATIME));
	SYSCALL(close, directory);
	SYSCALL(close, found);
	return file;
}

/* The program also checks that it has opened the same file, before it reads from that. */
static enum verdict defer_open(struct corelend_loop_call *call, greg_t *registers)
{
	struct corelend_loop_call check = {
		.target = SYS_fstat,
		.output_bytes = sizeof(struct stat),
		.output_argument = 2,
		.kind = CORELEND_CALL_QUERY,
	};
	long length = job_measure(call->arguments[1], PATH_MAX), file = -1;
	char *path = (char *)(calls_next() + 1);
	enum verdict verdict;
	struct stat status;

	if ((int)call->arguments[0] != AT_FDCWD || (int)call->arguments[2] & ~READING_FLAGS ||
	    length < 0 || !~worker->open_descriptors ||
	    !job_read(path, call->arguments[1], length + 1))
		return VERDICT_DECLINED;
	if (!is_repetition()) {
		file = open_regular(path, call->arguments[2], &status);
		if (file < 0)
			return VERDICT_DECLINED;
	}
	call->result = check.arguments[0] = __builtin_ctzl(~worker->open_descriptors);
	worker->open_descriptors |= 1UL << call->result;
	worker->files[call->result] = file;
	call->kind = CORELEND_CALL_OPEN;
	call->input_argument = 2;
	call->input_bytes = length + 1;
	verdict = finish(call, registers);
	if (verdict != VERDICT_DONE)
		return verdict;
	if (!is_repetition())
		copy_bytes(calls_next() + 1, &status, sizeof(status));
	return calls_add(&check) ? VERDICT_DONE_LAST : VERDICT_DONE;
}

/* Fills in how the call is logged. False if it is not. */
static bool classify(struct corelend_loop_call *call)
{
	call->kind = CORELEND_CALL_FINAL;
	switch (call->target) {
	case SYS_read:
	case SYS_pread64:
		call->kind = call->target == SYS_read ? CORELEND_CALL_READ : CORELEND_CALL_QUERY;
		call->output_argument = 2;
		return (size_t)call->arguments[2] <= CORELEND_LOOP_CALL_BYTES;
	case SYS_newfstatat:
		if (call->arguments[3] != AT_EMPTY_PATH || job_measure(call->arguments[1], 1))
			return false;
		call->target = SYS_fstat;
		call->arguments[1] = call->arguments[2];
		/* fall through */
	case SYS_fstat:
		call->kind = CORELEND_CALL_QUERY;
		call->output_argument = 2;
		return true;
	default:
		return call->target == SYS_lseek || call->target == SYS_fadvise64 ||
		       call->target == SYS_close;
	}
}

/* A warm-up that starts within a file goes on as if that had ended. */
static enum verdict use_file(struct corelend_loop_call *call, greg_t *registers)
{
	unsigned int descriptor = call->arguments[0];
	struct corelend_loop_call *next = calls_next();
	const long *words = call->arguments;
	int file;

	if (descriptor >= MOST_DESCRIPTORS || !classify(call))
		return VERDICT_DECLINED;
	file = worker->files[descriptor];
	if (!file && has_snapshot())
		return VERDICT_DECLINED;
	if (is_repetition())
		call->result = next->result;
	else if (file && call->target != SYS_fadvise64)
		call->result = arch_syscall(call->target, file,
					    call->output_argument ? (long)(next + 1) : words[1],
					    words[2], words[3], 0, 0);
	if (call->target == SYS_close) {
		worker->files[descriptor] = 0;
		worker->open_descriptors &= ~(1UL << descriptor);
	}
	if (call->output_argument && call->result >= 0)
		call->output_bytes = call->target == SYS_fstat ? sizeof(struct stat) :
								 (size_t)call->result;
	return finish(call, registers);
}

enum verdict system_call(long number, greg_t *registers)
{
	struct corelend_loop_call call = {
		.target = number,
		.arguments = { registers[REG_RDI], registers[REG_RSI], registers[REG_RDX],
			       registers[REG_R10] },
	};

	if (worker->function_depth)
		return VERDICT_DECLINED;
	if (!calls_have_room())
		return function_refuse(CORELEND_ENDING_FULL);
	if (number == SYS_write)
		return defer_write(&call, registers);
	if (!worker->shared.job.reads_files)
		return VERDICT_DECLINED;
	return number == SYS_openat ? defer_open(&call, registers) : use_file(&call, registers);
}

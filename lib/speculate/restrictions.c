// SPDX-License-Identifier: MIT
/*
 * A program may restrict itself at any time. Under a seccomp filter or syscall user dispatch the
 * runtime's next system call could be fatal, and under a limit on memory its mappings would count.
 * Asking the kernel is too late for either, so the library stands in front of libc's ways to those
 * requests, and retires the runtime before it passes them on.
 */
#include <errno.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/speculate/dispatch.h"
#include "lib/speculate/worker.h"

#define EXPORTED __attribute__((visibility("default")))

/* For syscall(), which machine.S defines so that it adds no frame. */
void restrictions_foresee(long number, long first, long second, long third);
long restrictions_fail(long result);

static enum corelend_obstacle limit_obstacle(long resource, long new_limit)
{
	return new_limit && ((int)resource == RLIMIT_AS || (int)resource == RLIMIT_DATA) &&
			       ((const struct rlimit *)new_limit)->rlim_cur != RLIM_INFINITY ?
		       CORELEND_OBSTACLE_RESOURCE_LIMIT :
		       CORELEND_OBSTACLE_NONE;
}

static enum corelend_obstacle obstacle_of(long number, long first, long second, long third)
{
	switch (number) {
	case SYS_prctl:
		return (int)first == PR_SET_SECCOMP || (int)first == PR_SET_SYSCALL_USER_DISPATCH ?
			       CORELEND_OBSTACLE_SECCOMP :
			       CORELEND_OBSTACLE_NONE;
	case SYS_setrlimit:
		return limit_obstacle(first, second);
	case SYS_prlimit64:
		return limit_obstacle(second, third);
	case SYS_mlockall:
		return CORELEND_OBSTACLE_LOCKED_MEMORY;
	default:
		return CORELEND_OBSTACLE_SECCOMP;
	}
}

void restrictions_foresee(long number, long first, long second, long third)
{
	enum corelend_obstacle obstacle = obstacle_of(number, first, second, third);

	if (obstacle && !worker)
		dispatch_retire(obstacle);
}

long restrictions_fail(long result)
{
	errno = (int)-result;
	return -1;
}

EXPORTED int prctl(int option, ...)
{
	long arguments[4];
	va_list list;

	va_start(list, option);
	for (size_t index = 0; index < 4; index++)
		arguments[index] = va_arg(list, long);
	va_end(list);
	return (int)syscall(SYS_prctl, option, arguments[0], arguments[1], arguments[2],
			    arguments[3]);
}

EXPORTED int mlockall(int flags)
{
	return (int)syscall(SYS_mlockall, flags);
}

EXPORTED int prlimit(pid_t pid, enum __rlimit_resource resource, const struct rlimit *new_limit,
		     struct rlimit *old_limit)
{
	return (int)syscall(SYS_prlimit64, pid, resource, new_limit, old_limit);
}

EXPORTED int prlimit64(pid_t pid, enum __rlimit_resource resource, const struct rlimit64 *new_limit,
		       struct rlimit64 *old_limit)
{
	return (int)syscall(SYS_prlimit64, pid, resource, new_limit, old_limit);
}

EXPORTED int setrlimit(__rlimit_resource_t resource, const struct rlimit *rlimits)
{
	return (int)syscall(SYS_prlimit64, 0, resource, rlimits, NULL);
}

EXPORTED int setrlimit64(__rlimit_resource_t resource, const struct rlimit64 *rlimits)
{
	return (int)syscall(SYS_prlimit64, 0, resource, rlimits, NULL);
}

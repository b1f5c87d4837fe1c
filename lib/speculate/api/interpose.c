// SPDX-License-Identifier: MIT
/*
 * Some requests of a program must not meet the runtime. Under a seccomp filter or syscall user
 * dispatch its next system call could be fatal, and under a limit on memory its mappings would
 * count. A wait for all children would find the workers, and an exec or a hurried exit would leave
 * them to a process that knows nothing of them. So the library stands in front of libc's ways to
 * those requests, and gets out of the way before it passes them on.
 */
#include "lib/speculate/api/interpose.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "lib/client/client.h"
#include "lib/speculate/api/modules.h"
#include "lib/speculate/parent/dispatch.h"
#include "lib/speculate/parent/process_info.h"
#include "lib/speculate/worker/worker.h"
#include "lib/base/units.h"

#define DECLARE(name, number, shift) \
	extern const char interposed_##name[] __attribute__((visibility("hidden")));
#define DESCRIBE(name, number, shift) { #name, interposed_##name, number, shift },

FOR_EACH_INTERPOSED(DECLARE)

static const struct interposed {
	const char *name;
	const void *entry;
	int number;
	int shift;
} functions[] = { FOR_EACH_INTERPOSED(DESCRIBE) };

#define FUNCTION_COUNT ARRAY_SIZE(functions)

static const void *next_definitions[FUNCTION_COUNT];

/* The constructor of another library may come before ours. */
static const void *next_definition(unsigned int index, void *libc)
{
	const void *next = __atomic_load_n(&next_definitions[index], __ATOMIC_RELAXED);

	if (!next) {
		next = dlsym(libc ?: RTLD_NEXT, functions[index].name);
		__atomic_store_n(&next_definitions[index], next, __ATOMIC_RELAXED);
	}
	return next;
}

static bool precedes(void *libc)
{
	struct dl_find_object own;
	struct link_map *later;

	if (_dl_find_object(&process_info, &own) || dlinfo(libc, RTLD_DI_LINKMAP, &later))
		return false;
	while (later && later != own.dlfo_link_map)
		later = later->l_prev;
	return later;
}

bool interpose_start(void *libc)
{
	bool first = precedes(libc);

	for (unsigned int index = 0; index < FUNCTION_COUNT; index++)
		next_definition(index, first ? NULL : libc);
	return first;
}

const void *interpose_entry(const char *name)
{
	for (size_t index = 0; index < FUNCTION_COUNT; index++)
		if (!strcmp(name, functions[index].name))
			return functions[index].entry;
	return NULL;
}

/* A bad pointer is the kernel's to refuse. */
static bool limits_memory(long resource, long new_limit)
{
	const struct rlimit *limit = (const struct rlimit *)new_limit;

	return ((int)resource == RLIMIT_AS || (int)resource == RLIMIT_DATA) && limit &&
	       !client_sandboxed && process_is_readable(&limit->rlim_cur) &&
	       limit->rlim_cur != RLIM_INFINITY;
}

static enum corelend_obstacle obstacle_of(int number, const long *arguments)
{
	switch (number) {
	case SYS_prctl:
		if ((int)arguments[0] != PR_SET_SECCOMP &&
		    (int)arguments[0] != PR_SET_SYSCALL_USER_DISPATCH)
			return CORELEND_OBSTACLE_NONE;
		return CORELEND_OBSTACLE_SECCOMP;
	case SYS_seccomp:
		return CORELEND_OBSTACLE_SECCOMP;
	case SYS_prlimit64:
	case SYS_setrlimit:
		arguments += number == SYS_prlimit64;
		return dispatch_has_begun() && limits_memory(arguments[0], arguments[1]) ?
			       CORELEND_OBSTACLE_RESOURCE_LIMIT :
			       CORELEND_OBSTACLE_NONE;
	case SYS_mlockall:
		return CORELEND_OBSTACLE_LOCKED_MEMORY;
	case SYS_wait4:
	case SYS_waitid:
		return arguments[number == SYS_wait4 ? 2 : 3] & (__WALL | __WCLONE) ?
			       CORELEND_OBSTACLE_WAITS_FOR_CLONES :
			       CORELEND_OBSTACLE_NONE;
	default:
		return CORELEND_OBSTACLE_NONE;
	}
}

static void make_way(int number, const long *arguments)
{
	enum corelend_obstacle obstacle = obstacle_of(number, arguments);

	if (obstacle)
		dispatch_retire(obstacle);
	/* New code may turn out to forbid the system calls that it takes to end them. */
	else if (number == SYS_execve || number == SYS_execveat || number == SYS_exit_group ||
		 number == LOADS_CODE)
		dispatch_end_workers();
	if (number == LOADS_CODE)
		modules_note_change();
}

const void *interpose_before(unsigned int index, const long *arguments)
{
	const struct interposed *function = &functions[index];

	if (!worker)
		make_way(function->number ?: (int)arguments[0], arguments + function->shift);
	return next_definition(index, NULL);
}

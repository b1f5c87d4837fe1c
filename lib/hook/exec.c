// SPDX-License-Identifier: MIT
/*
 * A loader prints an error if it cannot load the hook: in a chroot, after a change of user, once
 * corelend has been removed, or in a 32-bit program. So libc's functions that start a program leave
 * the hook out of its environment in those cases. Only those that an object imports are redirected.
 * They may be called from a signal handler or after vfork(), so they allocate only on the stack.
 */
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "lib/base/arch_x86_64.h"
#include "lib/hook/environment.h"
#include "lib/hook/hook.h"
#include "lib/hook/program.h"

#define FOR_EACH_FUNCTION(DO) \
	DO(execve)            \
	DO(execvpe)           \
	DO(fexecve)           \
	DO(execveat)          \
	DO(execv)             \
	DO(execvp)            \
	DO(execl)             \
	DO(execlp)            \
	DO(execle)            \
	DO(posix_spawn)       \
	DO(posix_spawnp)      \
	DO(system)            \
	DO(popen)             \
	DO(prctl)

#define FUNCTION_INDEX(name) FUNCTION_##name,
enum function {
	FOR_EACH_FUNCTION(FUNCTION_INDEX) FUNCTION_COUNT
};

#define FUNCTION_NAME(name) #name,
static const char names[][16] = { FOR_EACH_FUNCTION(FUNCTION_NAME) };

static void *originals[FUNCTION_COUNT];
#define ORIGINAL(name) ((typeof(name) *)originals[FUNCTION_##name])

/* Masks of functions. */
static unsigned int imported, redirected;

static char ***own_environment;
static bool may_be_filtered;

/*
 * Under a seccomp filter, even asking could be fatal, and no runtime would join anyway.
 * access() goes by the real user and drops capabilities, as the next program will.
 */
static bool hook_can_load(char *const *environment, const struct hook_entry *entry)
{
	size_t length = smaller(entry->end - entry->start, PATH_MAX);
	char *path = __builtin_alloca(length + 1);

	copy_bytes(path, entry->start, length);
	path[length] = '\0';
	return !may_be_filtered && !SYSCALL(access, path, R_OK) &&
	       hook_has_namespace(text_variable(environment, TUNABLES_VARIABLE));
}

/* With SEARCHED for a @directory, @path is looked for in PATH. */
#define SEARCHED (AT_FDCWD - 1)

static bool must_leave_hook_out(int directory, const char *path, char *const *environment)
{
	struct hook_entry entry;

	if (!path || !hook_entry_find(text_variable(environment, HOOK_VARIABLE), &entry))
		return false;
	if (!hook_can_load(environment, &entry))
		return true;
	if (directory == SEARCHED)
		return program_search(path, text_variable(*own_environment, "PATH")) ==
		       PROGRAM_FOREIGN;
	return program_examine(directory, path) == PROGRAM_FOREIGN;
}

/* The array, and then what is left of the variable. */
static size_t size_of_copy(char *const *environment)
{
	return (text_count(environment) + 1) * sizeof(*environment) + sizeof(HOOK_VARIABLE "=") +
	       text_length(text_variable(environment, HOOK_VARIABLE));
}

static char **copy_without_hook(char *const *environment, char **copy)
{
	const char *list = text_variable(environment, HOOK_VARIABLE);
	const size_t prefix = sizeof(HOOK_VARIABLE);
	char *rest = (char *)(copy + text_count(environment) + 1), **next = copy;
	struct hook_entry entry;

	copy_bytes(rest, list - prefix, prefix);
	for (size_t index = 0; (rest[prefix + index] = list[index]); index++)
		;
	while (hook_entry_find(rest + prefix, &entry))
		hook_entry_remove(rest + prefix, &entry);
	for (; *environment; environment++)
		if (*environment != list - prefix)
			*next++ = *environment;
		else if (rest[prefix])
			*next++ = rest;
	*next = NULL;
	return copy;
}

#define ENVIRONMENT_FOR(directory, path, environment)                                          \
	(must_leave_hook_out(directory, path, environment) ?                                   \
		 copy_without_hook(environment, __builtin_alloca(size_of_copy(environment))) : \
		 (environment))

static int checked_execve(const char *path, char *const *arguments, char *const *environment)
{
	return ORIGINAL(execve)(path, arguments, ENVIRONMENT_FOR(AT_FDCWD, path, environment));
}

static int checked_execvpe(const char *name, char *const *arguments, char *const *environment)
{
	return ORIGINAL(execvpe)(name, arguments, ENVIRONMENT_FOR(SEARCHED, name, environment));
}

static int checked_fexecve(int file, char *const *arguments, char *const *environment)
{
	return ORIGINAL(fexecve)(file, arguments, ENVIRONMENT_FOR(file, "", environment));
}

static int checked_execveat(int directory, const char *path, char *const *arguments,
			    char *const *environment, int flags)
{
	return ORIGINAL(execveat)(directory, path, arguments,
				  ENVIRONMENT_FOR(directory, path, environment), flags);
}

static int checked_execv(const char *path, char *const *arguments)
{
	return checked_execve(path, arguments, *own_environment);
}

static int checked_execvp(const char *name, char *const *arguments)
{
	return checked_execvpe(name, arguments, *own_environment);
}

static int execute_list(enum function function, const char *path, char *first, va_list rest)
{
	size_t count = 1;
	char **arguments;
	va_list counted;

	va_copy(counted, rest);
	while (va_arg(counted, char *))
		count++;
	va_end(counted);
	arguments = __builtin_alloca((count + 1) * sizeof(*arguments));
	arguments[0] = first;
	for (size_t index = 1; index <= count; index++)
		arguments[index] = va_arg(rest, char *);
	if (function == FUNCTION_execle)
		return checked_execve(path, arguments, va_arg(rest, char **));
	return (function == FUNCTION_execl ? checked_execv : checked_execvp)(path, arguments);
}

#define DEFINE_LIST_FUNCTION(name)                                         \
	static int checked_##name(const char *path, char *first, ...)      \
	{                                                                  \
		va_list rest;                                              \
		int result;                                                \
                                                                           \
		va_start(rest, first);                                     \
		result = execute_list(FUNCTION_##name, path, first, rest); \
		va_end(rest);                                              \
		return result;                                             \
	}

DEFINE_LIST_FUNCTION(execl)
DEFINE_LIST_FUNCTION(execlp)
DEFINE_LIST_FUNCTION(execle)

#define DEFINE_SPAWN_FUNCTION(name, directory)                                                 \
	static int checked_##name(pid_t *child, const char *path,                              \
				  const posix_spawn_file_actions_t *actions,                   \
				  const posix_spawnattr_t *attributes, char *const *arguments, \
				  char *const *environment)                                    \
	{                                                                                      \
		return ORIGINAL(name)(child, path, actions, attributes, arguments,             \
				      ENVIRONMENT_FOR(directory, path, environment));          \
	}

DEFINE_SPAWN_FUNCTION(posix_spawn, AT_FDCWD)
DEFINE_SPAWN_FUNCTION(posix_spawnp, SEARCHED)

/* The next two take no environment, so the program's own has to change. */
static void prepare_for_shell(void)
{
	const char *list = text_variable(*own_environment, HOOK_VARIABLE);
	struct hook_entry entry;

	if (hook_entry_find(list, &entry) && !hook_can_load(*own_environment, &entry))
		hook_entry_remove(list, &entry);
}

static int checked_system(const char *command)
{
	prepare_for_shell();
	return ORIGINAL(system)(command);
}

static FILE *checked_popen(const char *command, const char *mode)
{
	prepare_for_shell();
	return ORIGINAL(popen)(command, mode);
}

/* libseccomp installs its filter by syscall(), but gives up new privileges first. */
static int checked_prctl(int option, long second, long third, long fourth, long fifth)
{
	if (option == PR_SET_NO_NEW_PRIVS || option == PR_SET_SECCOMP)
		may_be_filtered = true;
	return ORIGINAL(prctl)(option, second, third, fourth, fifth);
}

/* Every import of every process passes here, so most are dismissed by their first letter. */
static bool note_import(const char *name, Elf64_Word type, const void *unused)
{
	if (*name != 'e' && *name != 'f' && *name != 'p' && *name != 's')
		return false;
	for (enum function function = 0; function < FUNCTION_COUNT; function++)
		if (text_equal(name, names[function]))
			imported |= 1U << function;
	return false;
}

/* Not in a table, which every process would have to relocate. */
static const void *replacement_of(enum function function)
{
#define FUNCTION_CASE(name)   \
	case FUNCTION_##name: \
		return checked_##name;

	switch (function) {
		FOR_EACH_FUNCTION(FUNCTION_CASE)
	default:
		return NULL;
	}
}

static void redirect_imported(void)
{
	for (enum function function = 0; function < FUNCTION_COUNT; function++) {
		if (!originals[function])
			originals[function] = object_address(&libc, names[function]);
		if (originals[function] && imported >> function & 1)
			object_redirect(&libc, names[function], originals[function],
					replacement_of(function));
	}
}

void exec_open(const struct object *object)
{
	/* The program may have a copy of libc's variable, which is then the one in use. */
	if (!object->map->l_prev)
		own_environment = object_address(object, "__environ");
	if (object->map != libc.map)
		object_any_reference(object, TO_OTHER_OBJECT, note_import, NULL);
	if (!libc.map || imported == redirected || imported == 1U << FUNCTION_prctl)
		return;
	own_environment = own_environment ?: object_address(&libc, "__environ");
	redirected = imported;
	if (own_environment && object_unprotect(&libc)) {
		redirect_imported();
		object_protect(&libc);
	}
}

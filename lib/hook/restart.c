// SPDX-License-Identifier: MIT
#include "lib/hook/restart.h"

#include <elf.h>
#include <fcntl.h>

#include "lib/base/arch_x86_64.h"
#include "lib/hook/environment.h"

#define OPTIONAL_TLS "glibc.rtld.optional_static_tls="
#define DEFAULT_OPTIONAL_TLS 512
#define ADDED_TLS "CORELEND_STATIC_TLS="
#define DIGITS "00000000"

static char **arguments, **environment;
static size_t variable_count;

size_t restart_prepare(char **given_arguments, char **given_environment)
{
	const char *added;

	arguments = given_arguments;
	environment = given_environment;
	variable_count = text_count(environment);
	added = variable_count > 2 ? text_after(environment[variable_count - 1], ADDED_TLS) : NULL;
	if (!added)
		return 0;
	/* The auxiliary vector must follow the end, so the two words become an entry of it. */
	variable_count -= 2;
	environment[variable_count] = NULL;
	environment[variable_count + 1] = (char *)AT_IGNORE;
	return text_number(added, 16);
}

static uintptr_t auxiliary_value(uintptr_t type)
{
	const uintptr_t *entry = (const uintptr_t *)(environment + variable_count + 1);

	while (entry[0] && entry[0] != type)
		entry += 2;
	return entry[1];
}

/* In "ld.so PROGRAM", the loader has taken its own arguments away, and may have set AT_EXECFN. */
static bool loader_was_executed(void)
{
	return !auxiliary_value(AT_BASE);
}

const char *restart_program(void)
{
	const char *path = NULL;

	if (!loader_was_executed())
		return (const char *)auxiliary_value(AT_EXECFN) ?: "";
	/* The kernel's copy is the last string on the stack, and follows the environment. */
	for (char **variable = environment; *variable; variable++)
		if (*variable > path)
			path = *variable;
	for (const char *next = path; next && *next; next += text_length(next) + 1)
		path = next;
	return path ?: "";
}

/* Reads up to @size bytes, and returns how many. With no @bytes it only counts all of them. */
static size_t read_file(const char *path, char *bytes, size_t size)
{
	long file = SYSCALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC), length;
	char discarded[256];
	size_t total = 0;

	if (file < 0)
		return 0;
	while ((length = bytes ? SYSCALL(read, file, bytes + total, size - total) :
				 SYSCALL(read, file, discarded, sizeof(discarded))) > 0)
		total += length;
	SYSCALL(close, file);
	return total;
}

/* Returns what @use returns for the arguments that the kernel passed, or false. */
static bool with_original_arguments(bool (*use)(char **original, const void *context),
				    const void *context)
{
	size_t size, count = 0;
	char *text, **original;

	if (!loader_was_executed())
		return use(arguments, context);
	size = read_file("/proc/self/cmdline", NULL, 0);
	text = __builtin_alloca(size + 1);
	if (!size || read_file("/proc/self/cmdline", text, size) != size)
		return false;
	for (size_t index = 0; index < size; index++)
		count += !text[index];
	original = __builtin_alloca((count + 1) * sizeof(*original));
	for (size_t index = 0; index < count; text += text_length(text) + 1)
		original[index++] = text;
	original[count] = NULL;
	return use(original, context);
}

static bool has_option(char **original, const void *option)
{
	size_t count = text_count(original), programs = text_count(arguments);

	for (size_t index = 1; index + programs < count; index++)
		if (text_equal(original[index], option))
			return true;
	return false;
}

bool restart_loader_has_option(const char *option)
{
	return loader_was_executed() && with_original_arguments(has_option, option);
}

/* By the same path if that can be done, since it gives the process its name. */
static bool execute(char **original, const void *variables)
{
	const char *path = restart_program();
	char magic[5] = "", **own = original + !!*original;

	read_file(path, magic, sizeof(magic) - 1);
	while (*own && !text_equal(*own, path))
		own++;
	/* The kernel put the interpreter before the script's path, and will again. */
	if (text_after(magic, "#!") && *own)
		SYSCALL(execve, path, own, variables);
	/* binfmt_misc does the same, even for some ELF files. */
	else if (text_equal(magic, ELFMAG) && (!*own || own != original + 1))
		SYSCALL(execve, path, original, variables);
	SYSCALL(execve, "/proc/self/exe", original, variables);
	return false;
}

/* Adds two variables to the environment, or else takes the hook out of it. */
static void restart(char *first, char *second)
{
	char **variables = __builtin_alloca((variable_count + 3) * sizeof(*variables));
	size_t count = 0;

	/* As after "ld.so --audit", which would bring the hook back. */
	if (!text_variable(environment, HOOK_VARIABLE))
		return;
	for (size_t index = 0; index < variable_count; index++) {
		const char *list = text_after(environment[index], HOOK_VARIABLE "=");
		struct hook_entry entry;

		if (list && (!hook_entry_find(list, &entry) || entry.start != list || *entry.end))
			return;
		if (!list || first)
			variables[count++] = environment[index];
	}
	variables[count++] = first;
	variables[count++] = second;
	variables[count] = NULL;
	with_original_arguments(execute, variables);
}

void restart_without_hook(void)
{
	restart(NULL, NULL);
}

/* Over the DIGITS at the end of @text. */
static char *write_number(char *text, size_t number)
{
	char *digit = text + text_length(text);

	for (size_t count = sizeof(DIGITS) - 1; count; count--, number /= 16)
		*--digit = "0123456789abcdef"[number % 16];
	return text;
}

/* The loader reads every variable of that name, and the last value of a tunable stands. */
void restart_with_tls(size_t bytes)
{
	char tunable[] = TUNABLES_VARIABLE "=" OPTIONAL_TLS "0x" DIGITS, added[] = ADDED_TLS DIGITS;
	size_t optional = hook_tunable(text_variable(environment, TUNABLES_VARIABLE), OPTIONAL_TLS,
				       DEFAULT_OPTIONAL_TLS);

	restart(write_number(tunable, optional + bytes), write_number(added, bytes));
}

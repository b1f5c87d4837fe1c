// SPDX-License-Identifier: MIT
/*
 * A program that needs more of libgomp than the stand-in has must start all the same. The loader
 * checks versions before any code runs, so the stand-in declares future ones, empty. Symbols are
 * checked as each object is relocated, and the stand-in's turn comes before its users'. There, from
 * an IFUNC resolver, such a program is executed afresh with the stand-in off its library path. None
 * of its code has run by then, so nothing happens twice.
 *
 * libc has not started either, and a sanitizer may have replaced its functions, so none is called.
 */
#include "lib/omp/newer.h"

#include <alloca.h>
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/omp/dynamic.h"
#include "lib/omp/libgomp.h"
#include "lib/omp/search.h"

#define LIBRARY_PATH "LD_LIBRARY_PATH="
#define WITHOUT_OPENMP "/without-openmp"
#define OWN_EXECUTABLE "/proc/self/exe"

/* Where the kernel left argc, which argv, the environment and the auxiliary vector follow. */
extern long *initial_stack __asm__("__libc_stack_end");

/* Returns what follows @prefix in @text, or NULL if it does not start so. */
static const char *after(const char *text, const char *prefix)
{
	for (; *prefix; prefix++)
		if (*text++ != *prefix)
			return NULL;
	return text;
}

static bool same(const char *text, const char *other)
{
	const char *rest = after(text, other);

	return rest && !*rest;
}

static bool is_known(const char *version)
{
	for (size_t index = 0; index < libgomp_export_count; index++)
		if (same(libgomp_exports[index].version, version))
			return true;
	return false;
}

bool defines_newer_version(const struct link_map *library)
{
	const char *strings = dynamic_table(library, DT_STRTAB);

	for (const Elf64_Verdef *version = dynamic_table(library, DT_VERDEF); version;
	     version = dynamic_follow(version, version->vd_next)) {
		const Elf64_Verdaux *name = dynamic_follow(version, version->vd_aux);

		if (name && !(version->vd_flags & VER_FLG_BASE) &&
		    !is_known(strings + name->vda_name))
			return true;
	}
	return false;
}

static bool needs_newer_version(const struct link_map *object)
{
	const char *strings = dynamic_table(object, DT_STRTAB);

	for (const Elf64_Verneed *file = dynamic_table(object, DT_VERNEED); file;
	     file = dynamic_follow(file, file->vn_next)) {
		if (!same(strings + file->vn_file, LIBGOMP))
			continue;
		for (const Elf64_Vernaux *version = dynamic_follow(file, file->vn_aux); version;
		     version = dynamic_follow(version, version->vna_next))
			if (!is_known(strings + version->vna_name))
				return true;
	}
	return false;
}

/* By a weak reference, which the stand-in would satisfy even if the program's libgomp does not. */
static bool probes_later_function(const struct link_map *object)
{
	const Elf64_Sym *symbols = dynamic_table(object, DT_SYMTAB);
	const Elf64_Word *hash = dynamic_table(object, DT_GNU_HASH);
	const char *strings = dynamic_table(object, DT_STRTAB);

	/* The second word of the hash table counts the symbols before it: the undefined ones. */
	for (size_t symbol = 0; hash && symbol < hash[1]; symbol++) {
		if (ELF64_ST_BIND(symbols[symbol].st_info) != STB_WEAK)
			continue;
		for (size_t index = 0; index < libgomp_export_count; index++)
			if (libgomp_exports[index].is_later &&
			    same(libgomp_exports[index].name, strings + symbols[symbol].st_name))
				return true;
	}
	return false;
}

static long call_kernel(long number, const void *first, const void *second, long third)
{
	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(first), "S"(second), "d"(third)
			 : "rcx", "r11", "memory");
	return number;
}

/*
 * Copies a @list of directories, with WITHOUT_OPENMP after each that holds @own, the stand-in's
 * path. Returns the size of the copy, or 0 if it would not differ. @copy may be NULL.
 */
static size_t redirect(const char *list, const char *own, char *copy)
{
	const char *unmatched = own;
	bool differs = false;
	size_t size = 0;

	do {
		bool ends = !*list || *list == ':' || *list == ';';

		if (ends && unmatched && same(unmatched, "/" LIBGOMP)) {
			for (const char *letter = WITHOUT_OPENMP; *letter; letter++, size++)
				if (copy)
					copy[size] = *letter;
			differs = true;
		}
		if (ends)
			unmatched = own;
		else
			unmatched = unmatched && *unmatched == *list ? unmatched + 1 : NULL;
		if (copy)
			copy[size] = *list;
		size++;
	} while (*list++);
	return differs ? size : 0;
}

/* The variable is put back if this returns, and the loader then refuses the program. */
static void execute_without(const char *own, char **arguments, char **environment, char **variable)
{
	char *original = *variable, *changed, path[PATH_MAX];
	const char *list = after(original, LIBRARY_PATH);
	size_t size = list ? redirect(list, own, NULL) : 0, start = sizeof(LIBRARY_PATH) - 1;
	long length;

	if (!size)
		return;
	changed = alloca(start + size);
	for (size_t index = 0; index < start; index++)
		changed[index] = original[index];
	redirect(list, own, changed + start);
	*variable = changed;
	/* By its path if it has one, or the process would be named "exe". */
	length = call_kernel(SYS_readlink, OWN_EXECUTABLE, path, sizeof(path) - 1);
	path[length > 0 ? length : 0] = '\0';
	call_kernel(SYS_execve, path, arguments, (long)environment);
	call_kernel(SYS_execve, OWN_EXECUTABLE, arguments, (long)environment);
	*variable = original;
}

/* Not so in "ld.so PROGRAM", where the executable is the loader, which has eaten its arguments. */
static bool was_executed(char **environment)
{
	while (*environment)
		environment++;
	for (const Elf64_auxv_t *entry = (void *)(environment + 1); entry->a_type; entry++)
		if (entry->a_type == AT_BASE)
			return entry->a_un.a_val;
	return false;
}

static void restart_if_newer(void)
{
	char **arguments, **environment;
	const char *own = NULL;
	bool is_newer = false;

	/* libc sets both as it starts. After that this is a dlopen(), and the program has run. */
	if (environ || (program_invocation_name && *program_invocation_name) || !initial_stack)
		return;
	for (const struct link_map *object = _r_debug.r_map; object; object = object->l_next) {
		if (object->l_ld == _DYNAMIC)
			own = object->l_name;
		is_newer = is_newer || needs_newer_version(object) || probes_later_function(object);
	}
	/* dlmopen() brings a libc that has not started, but puts the stand-in on another list. */
	if (!is_newer || !own)
		return;
	arguments = (char **)(initial_stack + 1);
	environment = arguments + *initial_stack + 1;
	if (was_executed(environment))
		for (char **variable = environment; *variable; variable++)
			execute_without(own, arguments, environment, variable);
}

__attribute__((used)) static void (*resolve_restart(void))(void)
{
	restart_if_newer();
	return restart_if_newer;
}

/* Nothing calls it. Its address is taken so that the loader runs the resolver. */
static void restart(void) __attribute__((ifunc("resolve_restart")));
__attribute__((used)) static void (*const restart_address)(void) = restart;

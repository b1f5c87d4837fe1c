// SPDX-License-Identifier: MIT
/*
 * This library is loaded under libgomp's name, so the loader would answer any request for that
 * name with this library again. The search for the real one is therefore repeated here, in the
 * loader's order: DT_RPATH, LD_LIBRARY_PATH, DT_RUNPATH, the cache and the system's directories.
 */
#include "lib/omp/libgomp.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/omp/dynamic.h"
#include "lib/omp/newer.h"
#include "lib/omp/search.h"
#include "lib/base/units.h"

/* As the loader ends a program whose symbol is missing. */
#define EXIT_UNRESOLVED 127

const struct libgomp_export libgomp_exports[] = {
#define EXPORT(name, version, is_default, is_later) { #name, version, is_later },
#include "libgomp_exports.inc"
};

#define EXPORT_COUNT ARRAY_SIZE(libgomp_exports)
const size_t libgomp_export_count = EXPORT_COUNT;

/* Shared with forward.S. */
extern void *libgomp_targets[EXPORT_COUNT] __attribute__((visibility("hidden")));
bool libgomp_bound;
void *libgomp_resolve(unsigned int index);

struct libgomp libgomp;

static bool needs_libgomp(const struct link_map *object)
{
	const char *strings = dynamic_table(object, DT_STRTAB);

	for (const Elf64_Dyn *entry = object->l_ld; strings && entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == DT_NEEDED && !strcmp(strings + entry->d_un.d_val, LIBGOMP))
			return true;
	return false;
}

/* The first object that asked for libgomp is the one whose paths the loader used. */
static struct link_map *find_requester(void)
{
	struct link_map *program = dlopen(NULL, RTLD_LAZY);

	for (struct link_map *object = program; object; object = object->l_next)
		if (needs_libgomp(object))
			return object;
	return program;
}

/* The loader's list does not say where its own directories start. They come last, each once. */
static unsigned int count_chosen_directories(const Dl_serinfo *list)
{
	static const char *const system[] = {
		"/lib",	    "/lib64",	  "/lib/x86_64-linux-gnu",
		"/usr/lib", "/usr/lib64", "/usr/lib/x86_64-linux-gnu",
	};
	unsigned int count = list->dls_cnt, seen = 0;

	for (; count; count--) {
		unsigned int match = 0;

		for (size_t index = 0; index < ARRAY_SIZE(system); index++)
			if (!strcmp(list->dls_serpath[count - 1].dls_name, system[index]))
				match = 1U << index;
		if (!(match & ~seen))
			break;
		seen |= match;
	}
	return count;
}

static void *open_in(const Dl_serinfo *list, unsigned int start, unsigned int end)
{
	char path[PATH_MAX];
	void *handle = NULL;

	/* Like the loader, go on past a library of another architecture. */
	for (unsigned int index = start; index < end && !handle; index++)
		if (search_directory(list->dls_serpath[index].dls_name, path))
			handle = dlopen(path, RTLD_LAZY);
	return handle;
}

static void *open_libgomp(void)
{
	struct link_map *requester = find_requester();
	Dl_serinfo size, *list;
	char path[PATH_MAX];
	unsigned int chosen;
	void *handle;

	list = dlinfo(requester, RTLD_DI_SERINFOSIZE, &size) ? NULL : malloc(size.dls_size);
	if (!list)
		return NULL;
	list->dls_size = size.dls_size;
	list->dls_cnt = size.dls_cnt;
	dlinfo(requester, RTLD_DI_SERINFO, list);
	chosen = count_chosen_directories(list);
	handle = open_in(list, 0, chosen);
	if (!handle && search_cache(path))
		handle = dlopen(path, RTLD_LAZY);
	handle = handle ?: open_in(list, chosen, list->dls_cnt);
	free(list);
	return handle;
}

/* LLVM's runtime is sometimes installed under libgomp's name. */
static bool is_gccs(void)
{
	return libgomp.handle && !dlsym(libgomp.handle, "__kmpc_fork_call");
}

/* Libraries that dlopen() brings can then bind directly to the functions that the stand-in lacks. */
static void expose_if_newer(void)
{
	const struct link_map *library = libgomp.handle;

	if (is_gccs() && defines_newer_version(library))
		dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
}

/* All at once: a worker that asked later could wait for ever on a dlopen() that started its team. */
static void bind_all(void)
{
	if (libgomp_bound)
		return;
	libgomp.handle = open_libgomp();
	for (size_t index = 0; libgomp.handle && index < EXPORT_COUNT; index++)
		libgomp_targets[index] =
			dlvsym(libgomp.handle, libgomp_exports[index].name, libgomp_exports[index].version) ?:
				libgomp_targets[index];
	libgomp_bound = true;
	expose_if_newer();
	dlerror();
}

void *libgomp_resolve(unsigned int index)
{
	void *unbound = libgomp_targets[index];
	bool was_bound = libgomp_bound;

	bind_all();
	if (!was_bound && libgomp_targets[index] != unbound)
		return libgomp_targets[index];
	dprintf(STDERR_FILENO, "%s: symbol lookup error: %s, version %s: %s\n",
		program_invocation_name, libgomp_exports[index].name,
		libgomp_exports[index].version,
		libgomp.handle ? "not in this " LIBGOMP : "there is no " LIBGOMP);
	_exit(EXIT_UNRESOLVED);
}

#define FIND(function) (libgomp.function = dlsym(libgomp.handle, "omp_" #function))

bool libgomp_load(void)
{
	bool is_tunable;

	bind_all();
	is_tunable = is_gccs() && FIND(get_active_level) && FIND(get_dynamic) && FIND(get_level) &&
		     FIND(get_max_active_levels) && FIND(get_max_threads) && FIND(get_proc_bind) &&
		     FIND(get_thread_limit) && FIND(set_dynamic);
	dlerror();
	return is_tunable;
}

static int compare_name(const void *name, const void *export)
{
	return strcmp(name, ((const struct libgomp_export *)export)->name);
}

void libgomp_divert(const char *name, void *hook, void **original)
{
	const struct libgomp_export *export = bsearch(name, libgomp_exports, EXPORT_COUNT,
						      sizeof(*libgomp_exports), compare_name);

	if (!export)
		return;
	*original = dlvsym(libgomp.handle, name, export->version);
	if (*original)
		libgomp_targets[export - libgomp_exports] = hook;
	dlerror();
}

// SPDX-License-Identifier: MIT
/*
 * What the loader calls: see rtld-audit(7). There is no la_symbind() and no PLT callback, which
 * would slow the program's calls down and miss those that go through the GOT.
 */
#include "lib/client/ptracer.h"
#include "lib/client/sandbox.h"
#include "lib/hook/environment.h"
#include "lib/hook/hook.h"
#include "lib/hook/restart.h"

#define EXPORT __attribute__((visibility("default")))

/* That of glibc 2.35. With any hook, older loaders slow every call between libraries down. */
#define AUDIT_VERSION 2

static bool active, started;
struct object libc, loader;

/* ldd is to name what the program asks for. A program that valgrind runs could not be restarted. */
static bool is_unwanted(char **environment)
{
	const char *name = text_file_name(restart_program());

	return text_variable(environment, "LD_TRACE_LOADED_OBJECTS") ||
	       restart_loader_has_option("--list") || text_equal(name, "valgrind") ||
	       text_equal(name, "valgrind.bin");
}

__attribute__((constructor)) static void start(int count, char **arguments, char **environment)
{
	tls_prepare(restart_prepare(arguments, environment));
	active = files_locate(environment) && !is_unwanted(environment);
	if (active && ptracer_find(environment) && !sandbox_is_present(environment))
		ptracer_allow(ptracer_find(environment));
}

static void withdraw(void)
{
	active = false;
	restart_without_hook();
}

/* Never 0, which asks to be unloaded: that crashes loaders before glibc 2.30. */
EXPORT unsigned int la_version(unsigned int version)
{
	if (!active || version < AUDIT_VERSION)
		withdraw();
	return version < AUDIT_VERSION ? version : AUDIT_VERSION;
}

/* The program's code can run only after this has first said that its objects are all there. */
EXPORT void la_activity(uintptr_t *cookie, unsigned int flag)
{
	started |= flag == LA_ACT_CONSISTENT;
}

/* A @cookie starts as the address of the object's record. We clear those that we leave alone. */
EXPORT unsigned int la_objopen(struct link_map *map, Lmid_t lmid, uintptr_t *cookie)
{
	struct object object;

	if (!active || lmid != LM_ID_BASE) {
		*cookie = 0;
		return 0;
	}
	if (text_equal(map->l_name, "linux-vdso.so.1") || !object_read(&object, map))
		return 0;
	if (!loader.map && object_is_named(&object, "ld-linux-x86-64.so.")) {
		loader = object;
		/* Some distributions gave that version to loaders that lack the rest of 2.35. */
		if (!object_symbol(&loader, "__rseq_offset"))
			withdraw();
		return 0;
	}
	if (!libc.map && object_is_named(&object, "libc.so.")) {
		libc = object;
	} else {
		replace_open(&object);
		pools_open(&object);
	}
	if (!started)
		tls_open(&object);
	exec_open(&object);
	return 0;
}

EXPORT unsigned int la_objclose(uintptr_t *cookie)
{
	if (*cookie)
		pools_close((const struct link_map *)*cookie);
	return 0;
}

EXPORT char *la_objsearch(const char *name, uintptr_t *cookie, unsigned int flag)
{
	return (char *)(active && *cookie ? replace_library(name, flag) : name);
}

// SPDX-License-Identifier: MIT
/*
 * What the loader calls: see rtld-audit(7). There is no la_symbind() and no PLT callback, which
 * would slow the program's calls down and miss those that go through the GOT.
 */
#include "lib/client/text.h"
#include "lib/hook/hook.h"

#define EXPORT __attribute__((visibility("default")))

/* That of glibc 2.35, the first whose loader an idle hook does not slow down. */
#define AUDIT_VERSION 2

static bool active;

__attribute__((constructor)) static void start(int count, char **arguments, char **environment)
{
	/* ldd is to name what the program asks for. */
	active = files_locate(environment) &&
		 !text_variable(environment, "LD_TRACE_LOADED_OBJECTS");
}

/* Never 0, which asks to be unloaded: that crashes loaders before glibc 2.30. */
EXPORT unsigned int la_version(unsigned int version)
{
	if (version >= AUDIT_VERSION)
		return AUDIT_VERSION;
	active = false;
	return version;
}

/* A @cookie starts as the address of the object's record. We clear those that we leave alone. */
EXPORT unsigned int la_objopen(struct link_map *map, Lmid_t namespace, uintptr_t *cookie)
{
	struct object object;

	if (!active || namespace != LM_ID_BASE) {
		*cookie = 0;
	} else if (object_read(&object, map)) {
		replace_open(&object);
		pools_open(&object);
	}
	return 0;
}

EXPORT unsigned int la_objclose(uintptr_t *cookie)
{
	if (*cookie)
		pools_close((const struct link_map *)*cookie);
	return 0;
}

EXPORT char *la_objsearch(const char *name, uintptr_t *cookie, unsigned int step)
{
	return (char *)(active && *cookie ? replace_library(name, step) : name);
}

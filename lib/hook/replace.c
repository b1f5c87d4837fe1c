// SPDX-License-Identifier: MIT
/* Gives a program corelend's replacement for libitm, and the libcorelend of the same build. */
#include "lib/client/text.h"
#include "lib/hook/hook.h"

#define LIBITM "libitm.so.1"
#define LIBCORELEND "libcorelend.so.0"

/* It is never unloaded. */
static bool has_replacement;

void replace_open(const struct object *object)
{
	has_replacement |= object_is_named(object, "libcorelend-tm.so.");
}

/*
 * The loader knows a library by the name that was asked for, and checks versions by that name. If
 * the first step gives another, it remembers the original only for a file that is new to it. So
 * once the replacement is loaded, it takes the place of the first file that the search tries.
 */
static bool asks_for_libitm(const char *name, unsigned int step)
{
	const char *file = text_file_name(name);

	if (!text_equal(file, "libitm.so") && !text_equal(file, LIBITM) &&
	    !text_after(file, LIBITM "."))
		return false;
	return step == LA_SER_ORIG ? !has_replacement || file != name : has_replacement;
}

const char *replace_library(const char *name, unsigned int step)
{
	if (asks_for_libitm(name, step))
		return files_find(LIBCORELEND) ? files_find(LIBITM) ?: name : name;
	if (step == LA_SER_ORIG && text_equal(name, LIBCORELEND))
		return files_find(LIBCORELEND) ?: name;
	return name;
}

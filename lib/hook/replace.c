// SPDX-License-Identifier: MIT
/* Gives a program corelend's replacement for libitm, and the libcorelend of the same build. */
#include "lib/client/text.h"
#include "lib/hook/hook.h"

#define LIBITM "libitm.so.1"
#define LIBCORELEND "libcorelend.so.0"

static struct object loader;
static bool has_replacement;

void replace_open(const struct object *object)
{
	const Elf64_Dyn *entry = object_entry(object, DT_SONAME);
	const char *name = entry ? object->strings + entry->d_un.d_val : "";

	if (text_after(name, "ld-linux-x86-64.so."))
		loader = *object;
	/* It is never unloaded. */
	if (text_after(name, "libcorelend-tm.so."))
		has_replacement = true;
}

/*
 * A library that the loader then refuses would keep the program from starting. libc may not have
 * been loaded yet, so this goes by what the loader would print for --version.
 */
static bool glibc_is_recent(void)
{
	for (unsigned int index = 0; index < loader.segment_count; index++) {
		const Elf64_Phdr *segment = &loader.segments[index];
		const char *text = (const char *)(loader.map->l_addr + segment->p_vaddr);

		if (segment->p_type != PT_LOAD)
			continue;
		for (const char *end = text + segment->p_filesz; end - text > 32; text++) {
			const char *minor = text_after(text, " release version 2.");

			if (minor)
				return (minor[0] - '0') * 10 + minor[1] - '0' >= __GLIBC_MINOR__;
		}
	}
	return false;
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
	static char path[PATH_MAX];
	bool is_libitm = asks_for_libitm(name, step);

	if (!is_libitm && !(step == LA_SER_ORIG && text_equal(name, LIBCORELEND)))
		return name;
	if (!glibc_is_recent() || !files_find(LIBCORELEND, path) ||
	    (is_libitm && !files_find(LIBITM, path)))
		return name;
	return path;
}

// SPDX-License-Identifier: MIT
/* Where the hook and the runtimes beside it are. */
#include <unistd.h>

#include "lib/base/arch_x86_64.h"
#include "lib/hook/environment.h"
#include "lib/hook/hook.h"

/* Bytes. Less than PATH_MAX, so that it shares a page with the other variables. */
#define LONGEST_PATH 2048

/* Starts with a copy of the directory, since a program may overwrite its environment. */
static char path[LONGEST_PATH];
static size_t directory_length;

bool files_locate(char **environment)
{
	struct hook_entry entry;

	if (!hook_entry_find(text_variable(environment, HOOK_VARIABLE), &entry))
		return false;
	directory_length = entry.file + 1 - entry.start;
	if (directory_length + NAME_MAX >= sizeof(path))
		return false;
	copy_bytes(path, entry.start, directory_length);
	return true;
}

/*
 * A replacement that the loader then refuses would keep the program from starting. libc may not
 * have been loaded yet, so this asks the loader, whose constants come after its code.
 */
static bool glibc_is_recent(void)
{
	for (unsigned int index = loader.segment_count; index--;) {
		const Elf64_Phdr *segment = &loader.segments[index];

		if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) &&
		    hook_loader_is_recent((const char *)(loader.map->l_addr + segment->p_vaddr),
					  segment->p_filesz, __GLIBC_MINOR__))
			return true;
	}
	return false;
}

const char *files_find(const char *name)
{
	copy_bytes(path + directory_length, name, text_length(name) + 1);
	return glibc_is_recent() && !SYSCALL(access, path, R_OK) ? path : NULL;
}

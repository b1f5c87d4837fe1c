// SPDX-License-Identifier: MIT
/* Where the hook and the runtimes beside it are. */
#include <fcntl.h>

#include "lib/base/arch_x86_64.h"
#include "lib/client/text.h"
#include "lib/hook/hook.h"
#include "lib/hook/path.h"

/* A copy, since a program may overwrite its environment. */
static char directory[PATH_MAX - NAME_MAX - 1];
static size_t directory_length;

bool files_locate(char **environment)
{
	const char *entry = text_variable(environment, HOOK_VARIABLE);

	for (const char *at = entry; at && *at; at++) {
		const char *rest = text_after(at, HOOK_ENTRY);

		if (*at == ':')
			entry = at + 1;
		if (rest && (!*rest || *rest == ':') && (size_t)(at - entry) < sizeof(directory)) {
			directory_length = at - entry;
			copy_bytes(directory, entry, directory_length);
			return true;
		}
	}
	return false;
}

bool files_find(const char *name, char path[PATH_MAX])
{
	long file;

	copy_bytes(path, directory, directory_length);
	path[directory_length] = '/';
	copy_bytes(path + directory_length + 1, name, text_length(name) + 1);
	file = SYSCALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	if (file >= 0)
		SYSCALL(close, file);
	return file >= 0;
}

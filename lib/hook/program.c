// SPDX-License-Identifier: MIT
#include "lib/hook/program.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>

#include "lib/base/arch_x86_64.h"
#include "lib/client/text.h"

/* As much as the kernel reads, and a terminator. */
union head {
	Elf64_Ehdr elf;
	char text[256 + 1];
};

static bool read_head(int directory, const char *path, union head *head)
{
	const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
	long file = *path ? SYSCALL(openat, directory, path, flags) : directory, length;

	if (file < 0)
		return false;
	fill_bytes(head, 0, sizeof(*head));
	if (!*path)
		return SYSCALL(pread64, file, head, sizeof(head->text) - 1, 0) >= 0;
	length = SYSCALL(read, file, head, sizeof(head->text) - 1);
	SYSCALL(close, file);
	return length >= 0;
}

enum program_kind program_examine(int directory, const char *path)
{
	union head head;

	if (!read_head(directory, path, &head))
		return PROGRAM_UNREADABLE;
	if (text_after(head.text, "#!")) {
		char *name = head.text + 2, *end;

		while (*name == ' ' || *name == '\t')
			name++;
		for (end = name; (unsigned char)*end > ' '; end++)
			;
		*end = '\0';
		if (!*name || !read_head(AT_FDCWD, name, &head))
			return PROGRAM_NATIVE;
	}
	if (text_after(head.text, ELFMAG) &&
	    (head.elf.e_ident[EI_CLASS] != ELFCLASS64 || head.elf.e_machine != EM_X86_64))
		return PROGRAM_FOREIGN;
	return PROGRAM_NATIVE;
}

static enum program_kind examine_in(const char *directory, size_t length, const char *name)
{
	size_t size = text_length(name) + 1;
	char *path;

	if (!length)
		return program_examine(AT_FDCWD, name);
	if (length + size >= PATH_MAX)
		return PROGRAM_UNREADABLE;
	path = __builtin_alloca(length + 1 + size);
	copy_bytes(path, directory, length);
	path[length] = '/';
	copy_bytes(path + length + 1, name, size);
	return program_examine(AT_FDCWD, path);
}

enum program_kind program_search(const char *name, const char *directories)
{
	const char *start = text_file_name(name) != name ? "" : directories ?: "/bin:/usr/bin";

	for (const char *end = start;; end++) {
		enum program_kind kind;

		if (*end && *end != ':')
			continue;
		kind = examine_in(start, end - start, name);
		if (kind != PROGRAM_UNREADABLE || !*end)
			return kind;
		start = end + 1;
	}
}

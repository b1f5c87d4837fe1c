// SPDX-License-Identifier: MIT
#include "tools/corelend/reach.h"

#include <fcntl.h>
#include <gelf.h>
#include <libgen.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define LIBITM "libitm.so.1"

static bool gains_privileges(const char *path)
{
	struct stat status;

	if (stat(path, &status))
		return false;
	return (status.st_mode & S_ISUID && status.st_uid != getuid()) ||
	       (status.st_mode & S_ISGID && status.st_gid != getgid()) ||
	       (getuid() && getxattr(path, "security.capability", NULL, 0) > 0);
}

static bool has_interpreter(Elf *elf)
{
	GElf_Phdr header;

	for (int index = 0; gelf_getphdr(elf, index, &header); index++)
		if (header.p_type == PT_INTERP)
			return true;
	return false;
}

static bool rpath_holds_libitm(const char *program, const char *rpath)
{
	char *copy = strdup(rpath), *rest = copy, *real = realpath(program, NULL);
	const char *origin = dirname(real);
	bool holds = false;

	while (rest && !holds) {
		const char *directory = strsep(&rest, ":"), *prefix = "";
		char library[PATH_MAX];

		if (!strncmp(directory, "$ORIGIN", 7) || !strncmp(directory, "${ORIGIN}", 9)) {
			prefix = origin;
			directory += directory[1] == '{' ? 9 : 7;
		}
		snprintf(library, sizeof(library), "%s%s/" LIBITM, prefix, directory);
		holds = !access(library, R_OK);
	}
	free(real);
	free(copy);
	return holds;
}

/* DT_RPATH comes before LD_LIBRARY_PATH, unless there is a DT_RUNPATH, which comes after. */
static bool prefers_own_libitm(Elf *elf, const char *program)
{
	bool needs_libitm = false, has_runpath = false;
	const char *rpath = NULL;
	Elf_Scn *section = NULL;
	GElf_Shdr header;
	GElf_Dyn entry;

	do
		section = elf_nextscn(elf, section);
	while (section && !(gelf_getshdr(section, &header) && header.sh_type == SHT_DYNAMIC));
	for (int index = 0; section && gelf_getdyn(elf_getdata(section, NULL), index, &entry);
	     index++) {
		const char *text = elf_strptr(elf, header.sh_link, entry.d_un.d_val);

		needs_libitm |= entry.d_tag == DT_NEEDED && text && !strcmp(text, LIBITM);
		has_runpath |= entry.d_tag == DT_RUNPATH;
		if (entry.d_tag == DT_RPATH)
			rpath = text;
	}
	return needs_libitm && rpath && !has_runpath && rpath_holds_libitm(program, rpath);
}

static const char *inspect(Elf *elf, const char *path)
{
	if (elf_kind(elf) != ELF_K_ELF)
		return NULL;
	if (gelf_getclass(elf) != ELFCLASS64)
		return "it is a 32-bit program";
	if (!has_interpreter(elf))
		return "it is linked statically";
	if (prefers_own_libitm(elf, path))
		return "its rpath names another libitm (link it with -Wl,--enable-new-dtags)";
	return NULL;
}

const char *reach_obstacle(const char *path)
{
	const char *obstacle;
	Elf *elf;
	int file;

	if (gains_privileges(path))
		return "it is setuid, or gains privileges in another way";
	file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (file < 0)
		return NULL;
	elf_version(EV_CURRENT);
	elf = elf_begin(file, ELF_C_READ_MMAP, NULL);
	obstacle = inspect(elf, path);
	elf_end(elf);
	close(file);
	return obstacle;
}

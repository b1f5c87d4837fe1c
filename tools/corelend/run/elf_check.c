// SPDX-License-Identifier: MIT
#include "tools/corelend/run/elf_check.h"

#include <fcntl.h>
#include <gelf.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "lib/hook/environment.h"

/* Larger constants take too long to search for the words of a libgomp that is linked in. */
#define LARGEST_CONSTANTS (1 << 20)

/* @elf is NULL if the file cannot be read, which libelf's calls take. */
struct object {
	int file;
	Elf *elf;
};

static struct object object_open(const char *path)
{
	struct object object = { open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC), NULL };

	elf_version(EV_CURRENT);
	if (object.file >= 0)
		object.elf = elf_begin(object.file, ELF_C_READ_MMAP, NULL);
	return object;
}

static void object_close(struct object *object)
{
	elf_end(object->elf);
	if (object->file >= 0)
		close(object->file);
}

bool elf_gains_privileges(const char *path)
{
	struct stat status;

	if (stat(path, &status))
		return false;
	return (status.st_mode & S_ISUID && status.st_uid != getuid()) ||
	       (status.st_mode & S_ISGID && status.st_gid != getgid()) ||
	       (getuid() && getxattr(path, "security.capability", NULL, 0) > 0);
}

/* Returns the path of the program's loader, "" if that is malformed, or NULL if it has none. */
static const char *find_interpreter(Elf *elf)
{
	GElf_Phdr header;

	for (int index = 0; gelf_getphdr(elf, index, &header); index++) {
		const Elf_Data *path;

		if (header.p_type != PT_INTERP)
			continue;
		path = elf_getdata_rawchunk(elf, header.p_offset, header.p_filesz, ELF_T_BYTE);
		return path && path->d_size && memchr(path->d_buf, 0, path->d_size) ? path->d_buf :
										      "";
	}
	return NULL;
}

/* Returns the contents of the first section of that @type, and of that @name unless it is NULL. */
static Elf_Data *find_section(Elf *elf, GElf_Word type, const char *name, GElf_Shdr *header)
{
	Elf_Scn *section = NULL;
	size_t names = 0;

	elf_getshdrstrndx(elf, &names);
	while ((section = elf_nextscn(elf, section)))
		if (gelf_getshdr(section, header) && header->sh_type == type &&
		    (!name || !strcmp(elf_strptr(elf, names, header->sh_name) ?: "", name)))
			return elf_getdata(section, NULL);
	return NULL;
}

static bool is_32_bit(Elf *elf)
{
	return gelf_getclass(elf) == ELFCLASS32;
}

static bool is_static(Elf *elf)
{
	return !find_interpreter(elf);
}

static bool has_other_loader(Elf *elf)
{
	struct object loader = object_open(find_interpreter(elf) ?: "");
	size_t size = 0;
	const char *bytes = elf_rawfile(loader.elf, &size);
	bool is_other = bytes && !hook_loader_is_recent(bytes, size, __GLIBC_MINOR__);

	object_close(&loader);
	return is_other;
}

/* By the start of its messages, which stripping leaves. */
static bool contains_libgomp(Elf *elf)
{
	static const char mark[] = "\nlibgomp";
	GElf_Shdr header = { 0 };
	Elf_Data *constants = find_section(elf, SHT_PROGBITS, ".rodata", &header);
	const char *found = NULL;

	/* In two parts, or this program would find the words in itself. */
	if (constants && constants->d_buf && constants->d_size <= LARGEST_CONSTANTS &&
	    constants->d_size > sizeof(mark))
		found = memmem(constants->d_buf, constants->d_size - 1, mark, strlen(mark));
	return found && found[strlen(mark)] == ':';
}

static bool examine(const char *path, bool (*holds)(Elf *elf))
{
	struct object program = object_open(path);
	bool result = elf_kind(program.elf) == ELF_K_ELF && holds(program.elf);

	object_close(&program);
	return result;
}

const char *elf_check_runtime(const char *path)
{
	if (elf_gains_privileges(path))
		return "it is setuid, or gains privileges in another way";
	if (examine(path, is_32_bit))
		return "it is a 32-bit program";
	return examine(path, is_static) ? "it is linked statically" : NULL;
}

const char *elf_check_loader(const char *path)
{
	if (examine(path, has_other_loader))
		return "its C library is not glibc, or is older than the one that corelend was built for";
	return NULL;
}

bool elf_contains_libgomp(const char *path)
{
	return examine(path, contains_libgomp);
}

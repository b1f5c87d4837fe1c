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

/* Larger constants take too long to search for the words of a libgomp that is linked in. */
#define LARGEST_CONSTANTS (1 << 20)

/* @elf is NULL if the file cannot be read, which libelf's calls take. */
struct object {
	const char *path;
	int file;
	Elf *elf;
};

static struct object object_open(const char *path)
{
	struct object object = { path, open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC), NULL };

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

static const char *inspect(const struct object *program)
{
	if (gelf_getclass(program->elf) != ELFCLASS64)
		return "it is a 32-bit program";
	if (!has_interpreter(program->elf))
		return "it is linked statically";
	return NULL;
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

static const char *inspect_openmp(const struct object *program)
{
	return contains_libgomp(program->elf) ? "its libgomp is linked statically" : NULL;
}

static const char *examine(const char *path, const char *(*find)(const struct object *program))
{
	struct object program = object_open(path);
	const char *obstacle = elf_kind(program.elf) == ELF_K_ELF ? find(&program) : NULL;

	object_close(&program);
	return obstacle;
}

const char *elf_check_runtime(const char *path)
{
	if (gains_privileges(path))
		return "it is setuid, or gains privileges in another way";
	return examine(path, inspect);
}

const char *elf_check_openmp(const char *path)
{
	return examine(path, inspect_openmp);
}

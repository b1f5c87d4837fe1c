// SPDX-License-Identifier: MIT
#include "tools/corelend/run/elf_check.h"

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

#include "common/units.h"
#include "lib/omp/search.h"

#define LIBITM "libitm.so.1"

/* Larger constants take too long to search for the words of a libgomp that is linked in. */
#define LARGEST_CONSTANTS (1 << 20)

static const char *const shim_symbols[] = {
#define EXPORT(name, version, is_default, is_later) #name,
#include "libgomp_exports.inc"
};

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

/* Returns the text of the first dynamic entry with that @tag to start with @prefix, or NULL. */
static const char *find_entry(Elf *elf, GElf_Sxword tag, const char *prefix)
{
	GElf_Shdr header = { 0 };
	Elf_Data *entries = find_section(elf, SHT_DYNAMIC, NULL, &header);
	GElf_Dyn entry;

	for (int index = 0; gelf_getdyn(entries, index, &entry); index++) {
		const char *text = entry.d_tag == tag ?
					   elf_strptr(elf, header.sh_link, entry.d_un.d_val) :
					   NULL;

		if (text && !strncmp(text, prefix, strlen(prefix)))
			return text;
	}
	return NULL;
}

static bool holds_libitm(const char *directory, char path[PATH_MAX])
{
	return snprintf(path, PATH_MAX, "%s/" LIBITM, directory) < PATH_MAX && !access(path, R_OK);
}

/* Whether one of a @list of directories, which may be NULL, @holds a library. Writes its @path. */
static bool search_list(const char *program, const char *list,
			bool (*holds)(const char *directory, char path[PATH_MAX]),
			char path[PATH_MAX])
{
	char *copy = list && *list ? strdup(list) : NULL, *rest = copy;
	char *real = copy ? realpath(program, NULL) : NULL;
	const char *origin = dirname(real);
	bool found = false;

	while (rest && !found) {
		const char *entry = strsep(&rest, ":"), *prefix = "";
		char directory[PATH_MAX];

		if (!strncmp(entry, "$ORIGIN", 7) || !strncmp(entry, "${ORIGIN}", 9)) {
			prefix = origin;
			entry += entry[1] == '{' ? 9 : 7;
		}
		snprintf(directory, sizeof(directory), "%s%s", prefix, entry);
		found = holds(directory, path);
	}
	free(real);
	free(copy);
	return found;
}

/* DT_RPATH comes before LD_LIBRARY_PATH, unless there is a DT_RUNPATH, which comes after. */
static bool prefers_own(const struct object *program, const char *name,
			bool (*holds)(const char *directory, char path[PATH_MAX]))
{
	char path[PATH_MAX];

	return find_entry(program->elf, DT_NEEDED, name) &&
	       !find_entry(program->elf, DT_RUNPATH, "") &&
	       search_list(program->path, find_entry(program->elf, DT_RPATH, ""), holds, path);
}

static const char *inspect(const struct object *program)
{
	if (gelf_getclass(program->elf) != ELFCLASS64)
		return "it is a 32-bit program";
	if (!has_interpreter(program->elf))
		return "it is linked statically";
	if (prefers_own(program, LIBITM, holds_libitm))
		return "its rpath names another libitm (link it with -Wl,--enable-new-dtags)";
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
	Elf *elf = program->elf;

	if (prefers_own(program, LIBGOMP, search_directory))
		return "its rpath names another libgomp (link it with -Wl,--enable-new-dtags)";
	if (find_entry(elf, DT_NEEDED, LIBGOMP) || find_entry(elf, DT_NEEDED, LIBITM) ||
	    find_entry(elf, DT_NEEDED, "libcorelend"))
		return NULL;
	if (find_entry(elf, DT_NEEDED, "libomp.") || find_entry(elf, DT_NEEDED, "libiomp"))
		return "it uses LLVM's or Intel's OpenMP runtime, and only GCC's libgomp is tuned";
	if (find_entry(elf, DT_NEEDED, "libgomp"))
		return "it loads its own copy of libgomp under another name";
	if (contains_libgomp(elf))
		return "its libgomp is linked statically";
	return NULL;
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

static int compare_names(const void *name, const void *entry)
{
	return strcmp(name, *(const char *const *)entry);
}

static bool has_unknown_symbols(Elf *elf)
{
	GElf_Shdr header = { 0 };
	Elf_Data *symbols = find_section(elf, SHT_DYNSYM, NULL, &header);
	GElf_Sym symbol;

	for (int index = 0; gelf_getsym(symbols, index, &symbol); index++) {
		const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);

		/* Versions are absolute symbols, and the linker's own start with an underscore. */
		if (symbol.st_shndx != SHN_UNDEF && symbol.st_shndx != SHN_ABS && name && *name &&
		    *name != '_' &&
		    !bsearch(name, shim_symbols, ARRAY_SIZE(shim_symbols), sizeof(*shim_symbols),
			     compare_names))
			return true;
	}
	return false;
}

bool elf_shim_covers_libgomp(const char *path, char libgomp[PATH_MAX])
{
	struct object object = object_open(path);
	bool found = search_list(path, getenv("LD_LIBRARY_PATH"), search_directory, libgomp) ||
		     search_list(path, find_entry(object.elf, DT_RUNPATH, ""), search_directory,
				 libgomp) ||
		     search_cache(libgomp);
	bool covered;

	object_close(&object);
	if (!found)
		return true;
	object = object_open(libgomp);
	covered = !has_unknown_symbols(object.elf);
	object_close(&object);
	return covered;
}

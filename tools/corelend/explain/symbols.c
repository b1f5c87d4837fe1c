// SPDX-License-Identifier: MIT
#include "tools/corelend/explain/symbols.h"

#include <fcntl.h>
#include <gelf.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* The path is a client's word, and merely opening a device or a pipe can have effects. */
static int open_regular_file(const char *path)
{
	int handle = open(path, O_PATH | O_CLOEXEC), file = -1;
	struct stat status;
	char again[48];

	if (handle < 0)
		return -1;
	snprintf(again, sizeof(again), "/proc/thread-self/fd/%d", handle);
	if (!fstat(handle, &status) && S_ISREG(status.st_mode))
		file = open(again, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	close(handle);
	return file;
}

static bool search_table(Elf *elf, Elf_Scn *section, uint64_t address, struct symbol *symbol)
{
	GElf_Shdr header;
	GElf_Sym entry;

	if (!gelf_getshdr(section, &header) ||
	    (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
		return false;
	for (int index = 0; gelf_getsym(elf_getdata(section, NULL), index, &entry); index++) {
		int type = GELF_ST_TYPE(entry.st_info);

		if ((type != STT_FUNC && type != STT_OBJECT) ||
		    address - entry.st_value >= entry.st_size)
			continue;
		snprintf(symbol->name, sizeof(symbol->name), "%s",
			 elf_strptr(elf, header.sh_link, entry.st_name) ?: "");
		symbol->start = entry.st_value;
		symbol->size = entry.st_size;
		return true;
	}
	return false;
}

bool symbol_find(const char *path, uint64_t address, struct symbol *symbol)
{
	int file = open_regular_file(path);
	Elf_Scn *section = NULL;
	bool found = false;
	Elf *elf;

	if (file < 0)
		return false;
	elf_version(EV_CURRENT);
	elf = elf_begin(file, ELF_C_READ, NULL);
	while (!found && (section = elf_nextscn(elf, section)))
		found = search_table(elf, section, address, symbol);
	elf_end(elf);
	close(file);
	return found;
}

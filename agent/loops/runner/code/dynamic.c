// SPDX-License-Identifier: MIT
/* Reads a module's dynamic symbols and relocations. */
#include "agent/loops/runner/code/process.h"

#define LONGEST_NAME 96
#define MOST_ENTRIES 256
#define LONGEST_CHAIN 256
#define MOST_RELOCATIONS 65536
#define HIDDEN_VERSION 0x8000

static bool read_at(struct module *module, uintptr_t address, void *value, size_t size)
{
	const uint8_t *bytes = module_bytes(module, address, size);

	if (bytes)
		memcpy(value, bytes, size);
	return bytes;
}

static uint64_t dynamic_value(struct module *module, int64_t tag)
{
	Elf64_Dyn entry;

	for (size_t index = 0; index < MOST_ENTRIES; index++) {
		if (!read_at(module, module->dynamic + index * sizeof(entry), &entry,
			     sizeof(entry)) ||
		    entry.d_tag == DT_NULL)
			break;
		if (entry.d_tag == tag)
			return entry.d_un.d_val;
	}
	return 0;
}

/* The loader has added the bias to some of them. */
static uintptr_t dynamic_address(struct module *module, int64_t tag)
{
	uintptr_t address = dynamic_value(module, tag);

	return !address || range_has(module->all, address) ? address : address + module->bias;
}

/* Returns its name, or "". */
static const char *read_symbol(struct module *module, size_t index, Elf64_Sym *symbol)
{
	const char *name = NULL;

	if (read_at(module, dynamic_address(module, DT_SYMTAB) + index * sizeof(*symbol), symbol,
		    sizeof(*symbol)))
		name = (char *)module_bytes(module,
					    dynamic_address(module, DT_STRTAB) + symbol->st_name,
					    LONGEST_NAME);
	return name && memchr(name, '\0', LONGEST_NAME) ? name : "";
}

uintptr_t module_export(struct module *module, const char *name)
{
	uintptr_t table = dynamic_address(module, DT_GNU_HASH);
	uintptr_t versions = dynamic_address(module, DT_VERSYM);
	struct {
		uint32_t buckets, first, filter_words, shift;
	} head;
	uint32_t index, link = 0;

	if (!read_at(module, table, &head, sizeof(head)) || !head.buckets)
		return 0;
	table += sizeof(head) + head.filter_words * sizeof(uint64_t);
	if (!read_at(module, table + (uint32_t)elf_gnu_hash(name) % head.buckets * sizeof(index),
		     &index, sizeof(index)))
		return 0;
	table += ((uintptr_t)head.buckets - head.first) * sizeof(index);
	for (size_t step = 0; index && !(link & 1) && step < LONGEST_CHAIN; step++, index++) {
		uint16_t version = 0;
		Elf64_Sym symbol = { 0 };

		if (!read_at(module, table + index * sizeof(link), &link, sizeof(link)))
			break;
		read_at(module, versions + index * sizeof(version), &version, sizeof(version));
		if (!strcmp(read_symbol(module, index, &symbol), name) &&
		    !(version & HIDDEN_VERSION) && ELF64_ST_TYPE(symbol.st_info) != STT_GNU_IFUNC)
			return module->bias + symbol.st_value;
	}
	return 0;
}

/* Looks in one table for the relocation of *@slot, or if that is 0, for one of that @name. */
static const char *find_relocation(struct module *module, int64_t tag, int64_t size_tag,
				   uintptr_t *slot, const char *name)
{
	size_t count = MIN(dynamic_value(module, size_tag) / sizeof(Elf64_Rela), MOST_RELOCATIONS);
	uintptr_t table = dynamic_address(module, tag);
	Elf64_Rela entry;
	Elf64_Sym symbol;

	while (count-- && read_at(module, table + count * sizeof(entry), &entry, sizeof(entry))) {
		const char *found;

		if ((ELF64_R_TYPE(entry.r_info) != R_X86_64_GLOB_DAT &&
		     ELF64_R_TYPE(entry.r_info) != R_X86_64_JUMP_SLOT) ||
		    (*slot && *slot != module->bias + entry.r_offset))
			continue;
		found = read_symbol(module, ELF64_R_SYM(entry.r_info), &symbol);
		if (!*slot && strcmp(found, name))
			continue;
		*slot = module->bias + entry.r_offset;
		return found;
	}
	return NULL;
}

const char *module_import_name(struct module *module, uintptr_t slot)
{
	return find_relocation(module, DT_JMPREL, DT_PLTRELSZ, &slot, "") ?: "";
}

static struct module *find_only(struct program *program, const char *name)
{
	struct module *module = NULL;

	program->generation++;
	regions_update(program);
	for (size_t index = 0; index < program->region_count; index++) {
		const struct region *region = &program->regions[index];

		if (region->permissions[2] != 'x' ||
		    strncmp(lbasename(region->path), name, strlen(name)))
			continue;
		if (module && !range_has(module->slack, region->range.start))
			return NULL;
		module = module_at(program, region->range.start);
	}
	return module;
}

bool program_find_exports(struct program *program, const char *name, const char *const *symbols,
			  uintptr_t *addresses, size_t count)
{
	struct module *module = find_only(program, name);

	for (size_t index = 0; module && index < count; index++)
		addresses[index] = module_export(module, symbols[index]);
	return module;
}

uintptr_t program_find_variable(struct program *program, uintptr_t code, const char *symbol)
{
	struct module *module = module_at(program, code);
	uintptr_t slot = 0, address;

	return module && find_relocation(module, DT_RELA, DT_RELASZ, &slot, symbol) &&
			       memory_read(program->memory, slot, &address, sizeof(address)) ?
		       address :
		       0;
}

bool program_has_one_module(struct program *program, uintptr_t first, uintptr_t second)
{
	return module_at(program, first) == module_at(program, second);
}

bool program_maps_file(struct program *program, uint64_t inode)
{
	program->generation++;
	regions_update(program);
	for (size_t index = 0; index < program->region_count; index++)
		if (program->regions[index].inode == inode)
			return true;
	return !program->region_count;
}

// SPDX-License-Identifier: MIT
#include "lib/hook/object.h"

#include <sys/mman.h>

#include "lib/base/arch_x86_64.h"
#include "lib/client/text.h"

#define VERSION_HIDDEN 0x8000

/* How glibc's record has begun ever since it has had namespaces. */
struct private_map {
	struct link_map public;
	const struct private_map *real;
	Lmid_t namespace;
	const void *names;
	/* Each is NULL or points into the dynamic section. How many depends on the version. */
	const Elf64_Dyn *entries[];
};

struct after_entries {
	const Elf64_Phdr *segments;
	Elf64_Addr entry_point;
	Elf64_Half segment_count;
};

/*
 * No public call gives these without libc. The ELF header would, but it is not at l_addr in a
 * library that was linked for a fixed address, and it need not be mapped at all.
 */
static bool find_segments(struct object *object, const Elf64_Dyn *last)
{
	const struct private_map *map = (const void *)object->map;
	const Elf64_Dyn *const *entry = map->entries;
	const struct after_entries *found;

	if (map->real != map)
		return false;
	while (!*entry || (*entry >= map->public.l_ld && *entry < last))
		entry++;
	found = (const void *)entry;
	object->segments = found->segments;
	object->segment_count = found->segment_count;
	return true;
}

const Elf64_Phdr *object_segment(const struct object *object, Elf64_Word type)
{
	for (unsigned int index = 0; index < object->segment_count; index++)
		if (object->segments[index].p_type == type)
			return &object->segments[index];
	return NULL;
}

Elf64_Dyn *object_entry(const struct object *object, Elf64_Sxword tag)
{
	Elf64_Dyn *entry = object->map->l_ld;

	while (entry->d_tag != tag)
		if (entry++->d_tag == DT_NULL)
			return NULL;
	return entry;
}

/* The loader has relocated these entries if it could write to them. */
static void *find_table(const struct object *object, Elf64_Sxword tag)
{
	const Elf64_Dyn *entry = object_entry(object, tag);
	Elf64_Addr base = object->has_writable_entries ? 0 : object->map->l_addr;

	return entry && entry->d_un.d_ptr ? (void *)(base + entry->d_un.d_ptr) : NULL;
}

bool object_read(struct object *object, const struct link_map *map)
{
	const Elf64_Phdr *dynamic;

	object->map = map;
	if (!map->l_ld || !find_segments(object, object_entry(object, DT_NULL)))
		return false;
	dynamic = object_segment(object, PT_DYNAMIC);
	if (!dynamic || map->l_addr + dynamic->p_vaddr != (uintptr_t)map->l_ld)
		return false;
	object->has_writable_entries = dynamic->p_flags & PF_W;
	object->symbols = find_table(object, DT_SYMTAB);
	object->strings = find_table(object, DT_STRTAB);
	object->versions = find_table(object, DT_VERSYM);
	object->gnu_hash = find_table(object, DT_GNU_HASH);
	object->sysv_hash = object->gnu_hash ? NULL : find_table(object, DT_HASH);
	return object->symbols && object->strings && (object->gnu_hash || object->sysv_hash);
}

static size_t find_number(const struct object *object, Elf64_Sxword tag)
{
	const Elf64_Dyn *entry = object_entry(object, tag);

	return entry ? entry->d_un.d_val : 0;
}

bool object_is_named(const struct object *object, const char *prefix)
{
	return text_after(object->strings + find_number(object, DT_SONAME), prefix);
}

bool object_any_reference(const struct object *object, enum reference kind,
			  bool (*match)(const char *name, Elf64_Word type, const void *context),
			  const void *context)
{
	for (int is_plt = 0; is_plt <= 1; is_plt++) {
		const Elf64_Rela *table = find_table(object, is_plt ? DT_JMPREL : DT_RELA);
		size_t count = find_number(object, is_plt ? DT_PLTRELSZ : DT_RELASZ) /
			       sizeof(*table);

		for (size_t index = is_plt ? 0 : find_number(object, DT_RELACOUNT);
		     table && index < count; index++) {
			const Elf64_Sym *symbol =
				&object->symbols[ELF64_R_SYM(table[index].r_info)];

			if ((symbol->st_shndx == SHN_UNDEF) == (kind == TO_OTHER_OBJECT) &&
			    symbol->st_name &&
			    match(object->strings + symbol->st_name,
				  ELF64_R_TYPE(table[index].r_info), context))
				return true;
		}
	}
	return false;
}

/* Four words, a Bloom filter of 64-bit words, the buckets, and a word for each hashed symbol. */
static const Elf64_Word *gnu_buckets(const Elf64_Word *table)
{
	return table + 4 + 2 * (size_t)table[2];
}

/* Returns the index of the first symbol in the chain that would hold @name, or 0. */
static Elf64_Word chain_first(const struct object *object, const char *name)
{
	const Elf64_Word *table = object->gnu_hash ?: object->sysv_hash;
	uint32_t hash = object->gnu_hash ? 5381 : 0;

	if (!table[0])
		return 0;
	if (object->gnu_hash) {
		uint64_t filter;

		while (*name)
			hash = hash * 33 + (uint8_t)*name++;
		filter = ((const uint64_t *)(table + 4))[hash / 64 & (table[2] - 1)];
		if (!(filter >> hash % 64 & filter >> (hash >> table[3]) % 64 & 1))
			return 0;
		return gnu_buckets(table)[hash % table[0]];
	}
	while (*name) {
		hash = (hash << 4) + (uint8_t)*name++;
		hash = (hash ^ (hash >> 24 & 0xf0)) & 0xfffffff;
	}
	return table[2 + hash % table[0]];
}

static Elf64_Word chain_next(const struct object *object, Elf64_Word index)
{
	const Elf64_Word *table = object->gnu_hash;

	if (!table)
		return object->sysv_hash[2 + object->sysv_hash[0] + index];
	return gnu_buckets(table)[table[0] + index - table[1]] & 1 ? 0 : index + 1;
}

/* Returns the index of the next definition of @name after @index, which starts at 0; or 0. */
static Elf64_Word next_definition(const struct object *object, const char *name, Elf64_Word index)
{
	for (index = index ? chain_next(object, index) : chain_first(object, name); index;
	     index = chain_next(object, index))
		if (object->symbols[index].st_shndx != SHN_UNDEF &&
		    text_equal(object->strings + object->symbols[index].st_name, name))
			break;
	return index;
}

const Elf64_Sym *object_symbol(const struct object *object, const char *name)
{
	const Elf64_Sym *found = NULL;

	for (Elf64_Word index = 0; (index = next_definition(object, name, index));)
		if (!found || (object->versions && !(object->versions[index] & VERSION_HIDDEN)))
			found = &object->symbols[index];
	return found;
}

static void *address_of(const struct object *object, const Elf64_Sym *symbol)
{
	if (!symbol || ELF64_ST_TYPE(symbol->st_info) > STT_FUNC || symbol->st_shndx == SHN_ABS)
		return NULL;
	return (void *)(object->map->l_addr + symbol->st_value);
}

void *object_address(const struct object *object, const char *name)
{
	return address_of(object, object_symbol(object, name));
}

static Elf64_Word count_symbols(const struct object *object)
{
	const Elf64_Word *table = object->gnu_hash;
	Elf64_Word last = 0;

	if (!table)
		return object->sysv_hash[1];
	for (Elf64_Word bucket = 0; bucket < table[0]; bucket++)
		last = larger(last, gnu_buckets(table)[bucket]);
	while (last && chain_next(object, last))
		last++;
	return last + 1;
}

/*
 * Older linkers put the symbols in the segment of the code. A policy may forbid making a page
 * executable again once it was writable, so they stay without that right. That is harmless where
 * the relocations, which come before all code, start on a later page.
 */
static bool set_protection(const struct object *object, int protection)
{
	uintptr_t relocations = (uintptr_t)find_table(object, DT_RELA);
	uintptr_t start = (uintptr_t)object->symbols;
	uintptr_t end = round_up((uintptr_t)(object->symbols + count_symbols(object)), PAGE_BYTES);

	for (unsigned int index = 0; index < object->segment_count; index++) {
		const Elf64_Phdr *segment = &object->segments[index];
		uintptr_t base = object->map->l_addr + segment->p_vaddr;

		if (segment->p_type != PT_LOAD || start - base >= segment->p_memsz)
			continue;
		/* As after patchelf has moved them. */
		if (segment->p_flags & PF_W)
			return true;
		if (segment->p_flags & PF_X &&
		    (relocations < end || relocations - base >= segment->p_memsz))
			return false;
		return !SYSCALL(mprotect, page_of(start), end - page_of(start), protection);
	}
	return false;
}

bool object_unprotect(const struct object *object)
{
	return set_protection(object, PROT_READ | PROT_WRITE);
}

void object_protect(const struct object *object)
{
	set_protection(object, PROT_READ);
}

void object_redirect(const struct object *object, const char *name, const void *from,
		     const void *to)
{
	for (Elf64_Word index = 0; (index = next_definition(object, name, index));)
		if (address_of(object, &object->symbols[index]) == from)
			object->symbols[index].st_value = (uintptr_t)to - object->map->l_addr;
}

// SPDX-License-Identifier: MIT
/* A module gets around interpose.c by an import that is bound to libc, or by its own code. */
#include "lib/speculate/api/modules.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/single_threaded.h>

#include "lib/client/client.h"
#include "lib/speculate/api/interpose.h"
#include "lib/speculate/parent/process_info.h"

/* Further modules are searched again after each dlopen(). */
#define REMEMBERED_MODULES 512

enum modules_state modules_state;

static uint64_t searched[REMEMBERED_MODULES];

/* A reference to one of the interposed functions. Outside the GOT it is the program's variable. */
struct import {
	const char *name;
	const void **slot;
	bool in_got;
	const void *entry;
};

/* Returns true to end the walk. */
typedef bool import_visitor(const struct dl_phdr_info *module, const struct import *import);

static const ElfW(Phdr) *
	segment_holding(const struct dl_phdr_info *module, ElfW(Word) type, uintptr_t address)
{
	for (const ElfW(Phdr) *segment = module->dlpi_phdr;
	     segment < module->dlpi_phdr + module->dlpi_phnum; segment++)
		if (segment->p_type == type &&
		    (!address || address - module->dlpi_addr - segment->p_vaddr < segment->p_memsz))
			return segment;
	return NULL;
}

/* These are libc, the loader, the vDSO and this library. */
static bool is_trusted(const struct dl_phdr_info *module)
{
	return segment_holding(module, PT_LOAD, process_info.allocator[ALLOCATOR_MALLOC]) ||
	       module->dlpi_addr == _r_debug.r_ldbase ||
	       (process_info.vdso && segment_holding(module, PT_LOAD, process_info.vdso)) ||
	       segment_holding(module, PT_LOAD, (uintptr_t)&process_info);
}

static uintptr_t dynamic_value(const struct dl_phdr_info *module, ElfW(Sxword) tag)
{
	const ElfW(Phdr) *segment = segment_holding(module, PT_DYNAMIC, 0);

	if (!segment)
		return 0;
	for (const ElfW(Dyn) *entry = (const ElfW(Dyn) *)(module->dlpi_addr + segment->p_vaddr);
	     entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	return 0;
}

/* The loader adds the module's address to these, where it can write to them. */
static const void *dynamic_table(const struct dl_phdr_info *module, ElfW(Sxword) tag)
{
	uintptr_t address = dynamic_value(module, tag);

	return (const void *)(address < module->dlpi_addr ? module->dlpi_addr + address : address);
}

static bool visit_table(const struct dl_phdr_info *module, ElfW(Sxword) tag, ElfW(Sxword) size_tag,
			import_visitor *visit)
{
	const ElfW(Sym) *symbols = dynamic_table(module, DT_SYMTAB);
	const ElfW(Rela) *relocations = dynamic_table(module, tag);
	const char *names = dynamic_table(module, DT_STRTAB);
	size_t count = dynamic_value(module, size_tag) / sizeof(*relocations);

	for (size_t index = 0; index < count; index++) {
		const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocations[index].r_info)];
		uint32_t type = ELF64_R_TYPE(relocations[index].r_info);
		struct import import = {
			.name = names + symbol->st_name,
			.slot = (const void **)(module->dlpi_addr + relocations[index].r_offset),
			.in_got = type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT,
		};

		if (*import.name && symbol->st_shndx == SHN_UNDEF)
			import.entry = interpose_entry(import.name);
		if (import.entry && visit(module, &import))
			return true;
	}
	return false;
}

static bool visit_imports(const struct dl_phdr_info *module, import_visitor *visit)
{
	return visit_table(module, DT_JMPREL, DT_PLTRELSZ, visit) ||
	       visit_table(module, DT_RELA, DT_RELASZ, visit);
}

/* A slot that is still to be bound points into its own module. */
static bool leads_to_libc(const struct dl_phdr_info *module, const struct import *import)
{
	const void *function = dlsym(process_info.libc, import->name);

	return *import->slot == function ||
	       (segment_holding(module, PT_LOAD, (uintptr_t)*import->slot) &&
		dlsym(RTLD_DEFAULT, import->name) == function);
}

static bool redirect(const struct dl_phdr_info *module, const struct import *import)
{
	uintptr_t page = page_of((uintptr_t)import->slot);
	/* The loader protects the pages whose last byte is in this segment. */
	bool is_protected = segment_holding(module, PT_GNU_RELRO, page + PAGE_BYTES - 1);

	if (!import->in_got || !leads_to_libc(module, import) ||
	    (is_protected && SYSCALL(mprotect, page, PAGE_BYTES, PROT_READ | PROT_WRITE)))
		return false;
	__atomic_store_n(import->slot, import->entry, __ATOMIC_RELAXED);
	if (is_protected)
		SYSCALL(mprotect, page, PAGE_BYTES, PROT_READ);
	return false;
}

static int redirect_module(struct dl_phdr_info *module, size_t size, void *unused)
{
	return !is_trusted(module) && visit_imports(module, redirect);
}

void modules_redirect_imports(void)
{
	dl_iterate_phdr(redirect_module, NULL);
}

void modules_note_change(void)
{
	enum modules_state clean = MODULES_CLEAN;

	__atomic_compare_exchange_n(&modules_state, &clean, MODULES_UNCHECKED, false,
				    __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

static bool is_not_redirected(const struct dl_phdr_info *module, const struct import *import)
{
	return *import->slot != import->entry;
}

static int check_module(struct dl_phdr_info *module, size_t size, void *context)
{
	if (is_trusted(module))
		return false;
	if (!client_precedes_libc && visit_imports(module, is_not_redirected))
		return true;
	for (const ElfW(Phdr) *segment = module->dlpi_phdr;
	     segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
		uintptr_t start = module->dlpi_addr + segment->p_vaddr;
		uint64_t key = start + segment->p_filesz * 0x9e3779b97f4a7c15ULL;
		uint64_t *remembered = &searched[(key >> 32) % REMEMBERED_MODULES];

		if (segment->p_type != PT_LOAD || (~segment->p_flags & (PF_R | PF_X)) ||
		    *remembered == key)
			continue;
		if (code_has_direct_request((const uint8_t *)start, segment->p_filesz))
			return true;
		*remembered = key;
	}
	return false;
}

void modules_check(void)
{
	/* First, so that a signal handler's call does not come back here. */
	__atomic_store_n(&modules_state, MODULES_CLEAN, __ATOMIC_RELAXED);
	if (dl_iterate_phdr(check_module, NULL))
		__atomic_store_n(&modules_state, MODULES_CAN_BYPASS, __ATOMIC_RELAXED);
}

/* The child cannot look if another thread holds the loader's lock at the fork. */
static void check_before_fork(void)
{
	if (!__libc_single_threaded && process_info.thread && !client_serves_stand_in)
		modules_can_bypass();
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(check_before_fork, NULL, NULL);
}

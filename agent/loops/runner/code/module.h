/* SPDX-License-Identifier: MIT */
/*
 * An executable or library, read from the program's memory rather than its file, which may have
 * been replaced or be out of reach. Addresses are the program's.
 */
#ifndef CORELEND_AGENT_LOOPS_RUNNER_CODE_MODULE_H
#define CORELEND_AGENT_LOOPS_RUNNER_CODE_MODULE_H

/* Or libiberty.h declares it again, differently. */
#define HAVE_DECL_BASENAME 1

#include <elfutils/libdwfl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/user.h>
#include <unistd.h>

#include "common/units.h"

/* For its allocators, which exit on failure. It comes last, since it redefines ARRAY_SIZE(). */
#include <libiberty/libiberty.h>

/* The start of a module tells it from others: it has the program headers and the build ID. */
#define MODULE_HEAD_BYTES 1024

/* There is less than a page for them at each end of its code. */
#define MOST_STUBS 102

#define DWARF_RBP 6
#define DWARF_RSP 7

struct range {
	uintptr_t start, end;
};

static inline bool range_has(struct range range, uintptr_t address)
{
	return address >= range.start && address < range.end;
}

/**
 * struct module - one executable segment, and what belongs to it
 * @next: in the program's list
 * @memory: the program's
 * @path: as the kernel gives it
 * @head: its first bytes
 * @bias: what the loader has added to the file's addresses
 * @entry: its entry point
 * @all: its segments, with their zero-filled ends
 * @code: the executable one
 * @slack: @code, with whatever else of its first and last page belongs to no segment
 * @image: a copy of @all, without hooks; a page is read when it is first needed
 * @is_read: for each page of @image
 * @dynamic: the address of its dynamic section
 * @index: the address of .eh_frame_hdr
 * @functions: for each entry of that, what function.h has made of it, or NULL
 * @function_count: how many entries it has
 * @elf: @image, for libdw
 * @cfi: its call frame information
 * @symbols: its file, once a name has been asked for
 * @sites: for each of its stubs, what that was made for; 0 after the last
 * @is_gone: it has been unloaded
 * @has_bypassed_hooks: some may be left to take out
 * @checked: the program's generation in which it was last seen to be there
 */
struct module {
	struct module *next;
	int memory;
	char *path;
	uint8_t head[MODULE_HEAD_BYTES];
	uintptr_t bias, entry;
	struct range all, code, slack;
	uint8_t *image;
	bool *is_read;
	uintptr_t dynamic, index;
	struct function **functions;
	uint32_t function_count;
	Elf *elf;
	Dwarf_CFI *cfi;
	Dwfl *symbols;
	uintptr_t sites[MOST_STUBS + 1];
	bool is_gone, has_bypassed_hooks;
	uint64_t checked;
};

static inline bool memory_read(int memory, uintptr_t address, void *buffer, size_t size)
{
	return pread(memory, buffer, size, address) == (ssize_t)size;
}

/* NULL unless there is an ELF header at @base, with an executable segment in the page of @code. */
struct module *module_open(int memory, uintptr_t base, uintptr_t code, const char *path);
void module_close(struct module *module);

/* NULL if any of them is outside the module, or cannot be read. */
uint8_t *module_bytes(struct module *module, uintptr_t address, size_t size);

/* Whether the file @descriptor has this module at @offset. */
bool module_is_at(const struct module *module, int descriptor, uintptr_t offset);

/* dynamic.c: the name of the function whose address the loader puts in @slot, or "". */
const char *module_import_name(struct module *module, uintptr_t slot);

/* The address of the default version of that symbol, or 0. */
uintptr_t module_export(struct module *module, const char *name);

/**
 * struct fde - what .eh_frame says of a function, or of a part that was split from one
 * @number: its place in the module's index
 * @code: its bounds
 * @lsda: the address of its exception table, or 0
 */
struct fde {
	uint32_t number;
	struct range code;
	uintptr_t lsda;
};

/* Prepares for the functions below, given the address of .eh_frame_hdr. */
void fde_open_index(struct module *module, uintptr_t index);

bool fde_find(struct module *module, uintptr_t address, struct fde *fde);

/* The rules for unwinding from @address, or NULL. The caller frees them. */
Dwarf_Frame *fde_rules(struct module *module, uintptr_t address);

/* Returns the DWARF register from which the frame's address is *@offset away, or -1. */
int fde_frame_register(struct module *module, uintptr_t address, int64_t *offset);

/* Calls @visit for each landing pad. False if there may be more. */
bool fde_landing_pads(struct module *module, const struct fde *fde,
		      void (*visit)(void *context, uintptr_t pad), void *context);

#endif

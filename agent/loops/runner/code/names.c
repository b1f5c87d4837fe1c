// SPDX-License-Identifier: MIT
/* Looks up symbols and source lines, in the files that are on this machine. */
#include <dwarf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "agent/loops/runner/code/process.h"

/* After module.h, which sees to the headers of libiberty. */
#include <libiberty/demangle.h>

#define DEEPEST_NAMESPACE 16

/* Unlike libdwfl's standard search, this never asks a debuginfod server. *@data gets the size. */
static int find_debug_file(Dwfl_Module *symbols, void **data, const char *name, Dwarf_Addr base,
			   const char *file, const char *link, GElf_Word checksum, char **found)
{
	char path[PATH_MAX] = "/usr/lib/debug/.build-id/", *end = path + strlen(path);
	const unsigned char *id;
	struct stat status;
	GElf_Addr address;
	Dwarf_Addr bias;
	int length = dwfl_module_build_id(symbols, &id, &address);

	/* With DWARF at hand it wants the file that dwz has split off, which libdw finds itself. */
	dwfl_module_info(symbols, NULL, NULL, NULL, &bias, NULL, NULL, NULL);
	if (length < 2 || length > 64 || bias != (Dwarf_Addr)-1)
		return -1;
	for (int index = 0; index < length; index++)
		end += sprintf(end, index ? "%02x" : "%02x/", id[index]);
	memcpy(end, ".debug", sizeof(".debug"));
	if (!stat(path, &status))
		*data = (void *)status.st_size;
	return open(path, O_RDONLY | O_CLOEXEC);
}

static int open_if_same(const struct module *module, const char *path)
{
	struct stat status;
	int file;

	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return -1;
	file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (file < 0 || module_is_at(module, file, 0))
		return file;
	close(file);
	return -1;
}

static Dwfl_Module *symbols_of(const struct program *program, struct module *module)
{
	static const Dwfl_Callbacks callbacks = { .find_debuginfo = find_debug_file };
	char path[PATH_MAX];
	int file;

	if (!module->symbols) {
		module->symbols = dwfl_begin(&callbacks);
		file = open_if_same(module, module->path);
		/* An executable can still be read after it has been deleted. */
		snprintf(path, sizeof(path), "/proc/%d/exe", program->pid);
		if (file < 0)
			file = open_if_same(module, path);
		if (file >= 0 &&
		    (!module->symbols || !dwfl_report_elf(module->symbols, module->path,
							  module->path, file, module->bias, true)))
			close(file);
		if (module->symbols)
			dwfl_report_end(module->symbols, NULL, NULL);
	}
	return dwfl_addrmodule(module->symbols, module->code.start);
}

uintptr_t program_find_symbol(struct program *program, const char *module, const char *symbol)
{
	Dwfl_Module *symbols = NULL;

	program->generation++;
	regions_update(program);
	for (size_t index = 0; index < program->region_count && !symbols; index++) {
		const struct region *region = &program->regions[index];
		struct module *found;

		if (region->permissions[2] != 'x' || strcmp(lbasename(region->path), module))
			continue;
		found = module_at(program, region->range.start);
		symbols = found ? symbols_of(program, found) : NULL;
	}
	for (int index = symbols ? dwfl_module_getsymtab(symbols) : 0; --index > 0;) {
		GElf_Addr address;
		GElf_Sym entry;
		const char *name = dwfl_module_getsym_info(symbols, index, &entry, &address, NULL,
							   NULL, NULL);

		if (name && entry.st_shndx != SHN_UNDEF && !strcmp(name, symbol))
			return address;
	}
	return 0;
}

/* Without parameters, and without a suffix such as ".constprop.0" or "@GLIBC_2.2.5". */
static void print_name(const char *symbol, char *text, size_t size)
{
	char *demangled = cplus_demangle(symbol, DMGL_AUTO);

	if (demangled)
		snprintf(text, size, "%s", demangled);
	else
		snprintf(text, size, "%.*s", (int)strcspn(symbol, ".@"), symbol);
	free(demangled);
}

static bool print_symbol(Dwfl_Module *symbols, uintptr_t address, char *text, size_t size)
{
	GElf_Off offset;
	GElf_Sym entry;
	const char *name = dwfl_module_addrinfo(symbols, address, &offset, &entry, NULL, NULL,
						NULL);

	if (!name || offset >= entry.st_size)
		return false;
	print_name(name, text, size);
	return true;
}

static void print_offset(const struct module *module, uintptr_t address, char *text, size_t size)
{
	const char *name = lbasename(module->path);
	const char *end = strstr(name, " (deleted)") ?: strchr(name, '\0');

	snprintf(text, size, "%.*s+%#" PRIxPTR, (int)(end - name), name, address - module->bias);
}

static bool has_most_of(Dwarf_Die *scope, const struct natural_loop *loop, Dwarf_Addr bias)
{
	long balance = 0;

	for_each_block(block, loop->function)
		if (loop_has(loop, block))
			for_each_instruction(at, block)
				balance += dwarf_haspc(scope, at->address - bias) > 0 ? 1 : -1;
	return balance > 0;
}

/* Finds the child of @scope that has @address. In C++ and Rust, namespaces come in between. */
static bool find_inner_scope(Dwarf_Die *scope, Dwarf_Addr address, int depth, Dwarf_Die *inner)
{
	Dwarf_Die child;

	for (int end = dwarf_child(scope, &child); !end; end = dwarf_siblingof(&child, &child)) {
		if (dwarf_haspc(&child, address) > 0) {
			*inner = child;
			return true;
		}
		if (dwarf_tag(&child) == DW_TAG_namespace && depth < DEEPEST_NAMESPACE &&
		    find_inner_scope(&child, address, depth + 1, inner))
			return true;
	}
	return false;
}

static Dwarf_Word number_of(Dwarf_Die *scope, unsigned int name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number;

	return dwarf_formudata(dwarf_attr(scope, name, &attribute), &number) ? 0 : number;
}

struct place {
	const char *function, *file;
	int line;
};

/*
 * A loop belongs to the innermost inlined function that has most of its code. If its test is in a
 * further one, such as an iterator's, the line is that of the call.
 */
static struct place find_place(Dwarf_Die *unit, const struct natural_loop *loop, Dwarf_Addr bias)
{
	/* The exit test has the line of the "for", whereas the header has one of the body. */
	Dwarf_Addr address = (loop_exit_branch(loop) ?: loop->latch->last)->address - bias;
	Dwarf_Line *line = dwarf_getsrc_die(unit, address);
	struct place place = { .file = dwarf_linesrc(line, NULL, NULL) };
	Dwarf_Attribute name;
	Dwarf_Die scope = *unit;
	Dwarf_Files *files;

	dwarf_lineno(line, &place.line);
	while (find_inner_scope(&scope, address, 0, &scope)) {
		if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine)
			continue;
		if (!has_most_of(&scope, loop, bias)) {
			place.line = number_of(&scope, DW_AT_call_line);
			place.file = dwarf_getsrcfiles(unit, &files, NULL) ?
					     NULL :
					     dwarf_filesrc(files,
							   number_of(&scope, DW_AT_call_file), NULL,
							   NULL);
			break;
		}
		place.function =
			dwarf_formstring(dwarf_attr_integrate(&scope, DW_AT_linkage_name, &name));
		place.function = place.function ?: dwarf_diename(&scope);
	}
	return place;
}

static size_t unit_bytes(Dwarf_Die *unit)
{
	Dwarf_Off start = dwarf_dieoffset(unit) - dwarf_cuoffset(unit), end;

	if (dwarf_nextcu(dwarf_cu_getdwarf(unit->cu), start, &end, NULL, NULL, NULL, NULL))
		return 0;
	return end - start;
}

/* Such a file is compressed as a rule, and libdw unpacks all of it at its first use. */
static size_t debug_file_bytes(Dwfl_Module *symbols)
{
	void **data = NULL;

	dwfl_module_info(symbols, &data, NULL, NULL, NULL, NULL, NULL, NULL);
	return data ? (size_t)*data : 0;
}

bool loop_describe(struct program *program, const struct loop *loop, size_t most_bytes,
		   char *function, char *source, size_t size)
{
	const struct natural_loop *natural = container_of(loop, struct natural_loop, loop);
	Dwfl_Module *symbols = symbols_of(program, natural->function->module);
	Dwarf_Die *unit = NULL;
	struct place place;
	Dwarf_Addr bias;

	*source = '\0';
	if (!symbols || !print_symbol(symbols, loop->header, function, size))
		print_offset(natural->function->module, loop->header, function, size);
	if (debug_file_bytes(symbols) > most_bytes)
		return false;
	/* Clang writes no .debug_aranges, on which libdw's own search depends. */
	do
		unit = dwfl_module_nextcu(symbols, unit, &bias);
	while (unit && dwarf_haspc(unit, loop->header - bias) <= 0);
	if (!unit || unit_bytes(unit) > most_bytes)
		return !unit;
	place = find_place(unit, natural, bias);
	if (place.function)
		print_name(place.function, function, size);
	if (place.file && place.line)
		snprintf(source, size, "%s:%d", lbasename(place.file), place.line);
	return true;
}

/* Its variables follow its code, and the zero-filled ones are in no mapping of its file. */
static struct module *module_around(struct program *program, uintptr_t address)
{
	for (size_t index = program->region_count; index--;) {
		const struct region *region = &program->regions[index];
		struct module *module;

		if (region->range.start > address || region->permissions[2] != 'x')
			continue;
		module = module_at(program, region->range.start);
		return module && range_has(module->all, address) ? module : NULL;
	}
	return NULL;
}

void program_describe_address(struct program *program, uintptr_t address, char *text, size_t size)
{
	const struct region *region;
	struct module *module;

	program->generation++;
	regions_update(program);
	module = module_around(program, address);
	region = region_at(program, address);
	if (module) {
		Dwfl_Module *symbols = symbols_of(program, module);

		if (!symbols || !print_symbol(symbols, address, text, size))
			print_offset(module, address, text, size);
	} else if (region && !strcmp(region->path, "[stack]")) {
		snprintf(text, size, "a variable on the stack");
	} else if (region && region->inode) {
		snprintf(text, size, "a mapping of %s", lbasename(region->path));
	} else {
		snprintf(text, size, "%s memory at %#" PRIxPTR, region ? "allocated" : "unmapped",
			 address);
	}
}

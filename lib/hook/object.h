/* SPDX-License-Identifier: MIT */
/* Reads, and redirects, the dynamic symbols of an object that the loader has just mapped. */
#ifndef CORELEND_LIB_HOOK_OBJECT_H
#define CORELEND_LIB_HOOK_OBJECT_H

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

/* A table that the object lacks is NULL. */
struct object {
	const struct link_map *map;
	const Elf64_Phdr *segments;
	unsigned int segment_count;
	bool has_writable_entries;
	Elf64_Sym *symbols;
	const char *strings;
	const Elf64_Half *versions;
	const Elf64_Word *gnu_hash, *sysv_hash;
};

/* False if the object has no symbols, or the loader's record of it is not understood. */
bool object_read(struct object *object, const struct link_map *map);

/* These return the first of that @type or @tag, or NULL. */
const Elf64_Phdr *object_segment(const struct object *object, Elf64_Word type);
Elf64_Dyn *object_entry(const struct object *object, Elf64_Sxword tag);

/* Whether its DT_SONAME starts with @prefix. */
bool object_is_named(const struct object *object, const char *prefix);

/* -Bsymbolic leaves none of the second kind. */
enum reference {
	TO_OTHER_OBJECT,
	TO_OWN_SYMBOL,
};

/* Whether @match holds for a relocation, of some @type, that makes that @kind of reference. */
bool object_any_reference(const struct object *object, enum reference kind,
			  bool (*match)(const char *name, Elf64_Word type, const void *context),
			  const void *context);

/* Returns the object's own definition of @name, in its default version if it has one, or NULL. */
const Elf64_Sym *object_symbol(const struct object *object, const char *name);

/* The same as an address. An IFUNC and a thread's variable have none. */
void *object_address(const struct object *object, const char *name);

/* Makes the symbols writable, if that is possible without harm. */
bool object_unprotect(const struct object *object);
void object_protect(const struct object *object);

/* Between those two: points every version of @name that is at @from to @to. */
void object_redirect(const struct object *object, const char *name, const void *from,
		     const void *to);

#endif

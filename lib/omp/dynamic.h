/* SPDX-License-Identifier: MIT */
/* A loaded object's dynamic section. Calls nothing, so it serves before libc has started. */
#ifndef CORELEND_OMP_DYNAMIC_H
#define CORELEND_OMP_DYNAMIC_H

#include <link.h>
#include <stddef.h>

/* Returns the table that the entry with that @tag points to, or NULL. */
static inline const void *dynamic_table(const struct link_map *object, Elf64_Sxword tag)
{
	for (const Elf64_Dyn *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
		Elf64_Addr address = entry->d_un.d_ptr;

		/* The loader relocates only some entries, and none in a read-only section. */
		if (entry->d_tag == tag)
			return (void *)(address + (address < object->l_addr ? object->l_addr : 0));
	}
	return NULL;
}

/* Follows one of the offsets that chain the version tables. An offset of 0 ends the chain. */
static inline const void *dynamic_follow(const void *entry, Elf64_Word offset)
{
	return offset ? (const char *)entry + offset : NULL;
}

#endif

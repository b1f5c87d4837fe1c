/* SPDX-License-Identifier: MIT */
/* Looks up the program's mappings through a descriptor of its /proc/PID/maps. Needs no libc. */
#ifndef CORELEND_BASE_PROC_MAPS_H
#define CORELEND_BASE_PROC_MAPS_H

#include "lib/base/arch_x86_64.h"

/* Added to a mapping's PROT_* bits. */
#define MAPPING_SHARED 0x8

/* Before Linux 6.11 the whole list must be read. Mappings beyond this many are then not found. */
#define MOST_MAPPINGS 8192

struct mapping {
	uintptr_t start;
	uintptr_t end;
	uint32_t protection;
	bool has_file;
};

/**
 * struct mappings - a reader
 * @descriptor: the open file
 * @listing: the kernel does not answer queries, so @list is used
 * @count: how much of @list is filled; setting it to 0 has the file read again
 * @text: a buffer
 * @list: the mappings, in order
 */
struct mappings {
	int descriptor;
	bool listing;
	size_t count;
	char text[PAGE_BYTES];
	struct mapping list[MOST_MAPPINGS];
};

bool mappings_find(struct mappings *mappings, uintptr_t address, struct mapping *found);

#endif

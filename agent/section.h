/* SPDX-License-Identifier: MIT */
/*
 * The memory that a controller shares with its runtime in a program. Its bounds have been checked,
 * but the program can write any byte of it at any time: copy first, then check the copy.
 */
#ifndef CORELEND_AGENT_SECTION_H
#define CORELEND_AGENT_SECTION_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

/* What a controller expects. @id is an enum corelend_section_id. */
struct section_layout {
	uint32_t id, version;
	size_t size;
};

/* @memory is page-aligned, and maps the file @fd at @offset. */
struct section {
	void *memory;
	int fd;
	size_t offset;
};

/*
 * Copies @size bytes from @offset in the section. Unlike reading the mapping, this allocates no
 * page where the file has a hole, and leaves none resident in the agent.
 */
static inline void section_read(const struct section *section, size_t offset, void *copy,
				size_t size)
{
	if (pread(section->fd, copy, size, section->offset + offset) != (ssize_t)size)
		memset(copy, 0, size);
}

#endif

// SPDX-License-Identifier: MIT
/*
 * A fork write-protects the parent's memory, and each page then faults when it is next written,
 * however soon the child lets go. A worker needs none of it, so large mappings are marked
 * MADV_DONTFORK meanwhile. Only smaps tells which ones the program has marked so itself.
 */
#include "lib/speculate/parent/dontfork.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Below this, the faults cost less than a millisecond. */
#define SMALLEST_DONTFORK (8 * MIB)

/* The linker's name for the end of this library's data. */
extern const char _end[] __attribute__((visibility("hidden")));

static char text[PAGE_BYTES];

static bool contains(const struct mapping *mapping, const void *address)
{
	return (uintptr_t)address >= mapping->start && (uintptr_t)address < mapping->end;
}

/* A mapping's lines start with its range and end with its flags. */
static void read_line(struct dontfork *dontfork, struct mapping *mapping, const char *line)
{
	if ((*line >= '0' && *line <= '9') || (*line >= 'a' && *line <= 'f')) {
		char *rest;

		mapping->start = strtoul(line, &rest, 16);
		mapping->end = strtoul(rest + 1, NULL, 16);
		return;
	}
	if (strncmp(line, "VmFlags:", strlen("VmFlags:")) || !strstr(line, " wr") ||
	    strstr(line, " sh") || strstr(line, " dc") || strstr(line, " io") ||
	    mapping->end - mapping->start < SMALLEST_DONTFORK || dontfork->count == MOST_DONTFORK)
		return;
	/* The child needs its stack, its thread pointer and this library's data. */
	if (contains(mapping, dontfork) || contains(mapping, __builtin_thread_pointer()) ||
	    contains(mapping, text) || contains(mapping, (void *)((uintptr_t)_end - 1)))
		return;
	dontfork->mappings[dontfork->count++] = *mapping;
}

void dontfork_begin(struct dontfork *dontfork)
{
	long file = SYSCALL(open, "/proc/self/smaps", O_RDONLY | O_CLOEXEC), length;
	struct mapping mapping = { 0 };
	char line[192];
	size_t used = 0;

	dontfork->count = 0;
	if (file < 0)
		return;
	while ((length = SYSCALL(read, file, text, sizeof(text))) > 0) {
		for (long index = 0; index < length; index++) {
			if (text[index] == '\n') {
				line[used] = 0;
				used = 0;
				read_line(dontfork, &mapping, line);
			} else if (used < sizeof(line) - 1) {
				line[used++] = text[index];
			}
		}
	}
	SYSCALL(close, file);
	for (const struct mapping *large = dontfork->mappings;
	     large < dontfork->mappings + dontfork->count; large++)
		SYSCALL(madvise, large->start, large->end - large->start, MADV_DONTFORK);
}

void dontfork_end(const struct dontfork *dontfork)
{
	for (const struct mapping *large = dontfork->mappings;
	     large < dontfork->mappings + dontfork->count; large++)
		SYSCALL(madvise, large->start, large->end - large->start, MADV_DOFORK);
}

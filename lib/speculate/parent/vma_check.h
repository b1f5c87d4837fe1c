/* SPDX-License-Identifier: MIT */
/* Checks that the program's address space is still as a job found it. */
#ifndef CORELEND_SPECULATE_PARENT_VMA_CHECK_H
#define CORELEND_SPECULATE_PARENT_VMA_CHECK_H

#include <corelend/decision.h>
#include <corelend/functions.h>

#include "lib/base/proc_maps.h"

/* Both are caches, with room for what nearly every call touches. */
#define KNOWN_MAPPINGS 32
#define KNOWN_PAGES 2048

/* A page that could be read, or written if @dirty, with @protection in the cache's @epoch. */
struct known_page {
	uintptr_t address;
	uint64_t epoch;
	uint32_t protection;
	bool dirty;
};

/**
 * struct vma_cache - what the kernel has said since the program's last system call
 * @epoch: changes when all of that is forgotten; 0 before the first check
 * @key_rights: the protection keys' rights then, which change without a system call
 * @cpus: the program's affinity
 * @stack_end: the stack was found writable from below this page
 * @stack_start: down to here
 * @mapping_count: how many mappings were looked up
 * @mappings: the last of them
 * @pages: by a hash of their address
 * @reader: its descriptor is open only during a check
 */
struct vma_cache {
	uint64_t epoch;
	uint32_t key_rights;
	struct corelend_cpus cpus;
	uintptr_t stack_end;
	uintptr_t stack_start;
	size_t mapping_count;
	struct mapping mappings[KNOWN_MAPPINGS];
	struct known_page pages[KNOWN_PAGES];
	struct mappings reader;
};

struct commit;

/*
 * Unless it fails, the program has one thread and can use the job's pages as the worker did. Pages
 * of files are only read, since the call may yet prove to be a wrong guess.
 */
enum corelend_failure vma_check(struct commit *commit);

/* Has the kernel copy those that the call is the first to store to, as its stores would have. */
bool vma_copy_file_pages(const struct commit *commit);

#endif

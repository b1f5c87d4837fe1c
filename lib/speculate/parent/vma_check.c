// SPDX-License-Identifier: MIT
/*
 * Asking the kernel about threads and mappings takes as long as a short call. But a program with
 * one thread can change the answers only by a system call, so they stand until syscall_detect.c
 * tells of one. The exception is a mapped file, which another process can shrink at any time.
 */
#include "lib/speculate/parent/vma_check.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "lib/speculate/parent/commit.h"
#include "lib/speculate/parent/syscall_detect.h"
#include "lib/speculate/parent/process_info.h"

/* Neighbouring pages that the kernel has yet to be asked about, all for reading or for writing. */
struct run {
	uintptr_t start;
	uintptr_t end;
	bool stored;
};

static bool find_mapping(struct vma_cache *cache, uintptr_t address, struct mapping *found)
{
	struct mappings *reader = &cache->reader;
	struct dl_find_object object;

	for (size_t index = 0; index < smaller(cache->mapping_count, KNOWN_MAPPINGS); index++) {
		*found = cache->mappings[index];
		if (address >= found->start && address < found->end)
			return true;
	}
	if (reader->descriptor < 0)
		reader->descriptor = SYSCALL(open, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
	if (reader->descriptor < 0 || !mappings_find(reader, address, found))
		return false;
	/* A program whose own executable or libraries shrink under it dies of that anyway. */
	found->has_file = found->has_file && _dl_find_object((void *)address, &object);
	cache->mappings[cache->mapping_count++ % KNOWN_MAPPINGS] = *found;
	return true;
}

/* A mapping can still refuse: a file may have shrunk, or a protection key may forbid it. */
static bool can_use(const struct run *run)
{
	if (!run->start)
		return true;
	if (!process_can_access(run->start, run->end - run->start, run->stored))
		return false;
	/* A page that the kernel may discard, after MADV_FREE, is kept only by a real store. */
	for (volatile char *page = (char *)run->start; run->stored && page < (char *)run->end;
	     page += PAGE_BYTES)
		*page = *page;
	return true;
}

static bool is_first_stored_by_call(const struct commit *commit, const struct page_record *record)
{
	return record->stored_at == commit->offset + 1;
}

/* The page is noted before its run has been asked about, so a failure must end the epoch. */
static bool check_record(struct commit *commit, struct run *run, const struct page_record *record)
{
	struct vma_cache *cache = commit->vma_cache;
	uintptr_t address = record->address;
	struct known_page *known = &cache->pages[address / PAGE_BYTES % KNOWN_PAGES];
	bool stored = record->stored;
	struct mapping mapping;

	if (known->address == address && known->epoch == cache->epoch &&
	    known->protection == record->protection && known->dirty >= stored)
		return true;
	if (!find_mapping(cache, address, &mapping) || mapping.protection != record->protection)
		return false;
	if (!mapping.has_file) {
		*known = (struct known_page){ address, cache->epoch, record->protection, stored };
	} else if (stored) {
		if (!record->stored_at)
			return false;
		commit->copies_file |= is_first_stored_by_call(commit, record);
		stored = false;
	}
	if (address != run->end || stored != run->stored) {
		if (!can_use(run))
			return false;
		*run = (struct run){ address, address, stored };
	}
	run->end += PAGE_BYTES;
	return true;
}

/* Stores to a watched page are not seen, so it cannot be a file's. */
static bool check_watched_page(struct commit *commit, uintptr_t address)
{
	const struct page_record record = { .address = address,
					    .protection = PROT_READ | PROT_WRITE,
					    .stored = true };
	struct run run = { 0 };

	if (check_record(commit, &run, &record) && can_use(&run))
		return true;
	if (!find_mapping(commit->vma_cache, address, &commit->remapped) ||
	    !commit->remapped.has_file)
		commit->remapped = (struct mapping){ address, address + PAGE_BYTES, 0, false };
	return false;
}

/* The kernel's read grows the stack if it may. All signals are blocked, so that is all. */
static bool grow_stack(uintptr_t address)
{
	return !SYSCALL(rt_sigprocmask, SIG_BLOCK, address, NULL, sizeof(uint64_t));
}

/*
 * The calls had a stack of the worker's, which knows of no guard page, nor of a limit that has been
 * lowered. The program would have needed up to a page more, for this library's frames.
 */
static bool has_stack(struct vma_cache *cache, uintptr_t end, uintptr_t start)
{
	uintptr_t lowest = start - PAGE_BYTES;
	struct mapping mapping;

	if (end == cache->stack_end && start >= cache->stack_start)
		return true;
	for (uintptr_t at = end - PAGE_BYTES; at >= lowest; at = mapping.start - PAGE_BYTES) {
		if (!find_mapping(cache, at, &mapping) &&
		    !(grow_stack(lowest) && find_mapping(cache, at, &mapping)))
			return false;
		if (!(mapping.protection & PROT_WRITE))
			return false;
	}
	cache->stack_end = end;
	cache->stack_start = start;
	return true;
}

static bool check_pages(struct vma_cache *cache, struct commit *commit)
{
	const struct page_record *records = commit->slot->records;
	const struct report *report = commit->report;
	struct run run = { 0 };

	if (!has_stack(cache, commit->job->stack, report->stack_start))
		return false;
	for (size_t index = 0; index < WATCHED_PAGES; index++)
		if ((report->touched & 1U << index) &&
		    !check_watched_page(commit, commit->job->watched[index]))
			return false;
	commit->copies_file = false;
	for (size_t index = 0; index < report->pages; index++)
		if (!check_record(commit, &run, &records[index]))
			return false;
	return can_use(&run);
}

static void begin_epoch(struct vma_cache *cache, uint32_t key_rights)
{
	if (!cache->epoch)
		syscall_detect_remove();
	syscall_detect_arm();
	cache->epoch++;
	cache->key_rights = key_rights;
	SYSCALL(sched_getaffinity, 0, sizeof(cache->cpus), &cache->cpus);
	cache->stack_end = 0;
	cache->mapping_count = 0;
	cache->reader.count = 0;
}

enum corelend_failure vma_check(struct commit *commit)
{
	enum corelend_failure failure = CORELEND_FAILURE_NONE;
	struct vma_cache *cache = commit->vma_cache;

	if (!cache->epoch || cache->key_rights != commit->mode.key_rights ||
	    !syscall_detect_none_made()) {
		begin_epoch(cache, commit->mode.key_rights);
		if (process_check_threads())
			failure = CORELEND_FAILURE_THREADS;
	}
	/* What cpuid or lsl told a call, the program could have been told after a migration. */
	if (!failure && commit->cpu >= 0 &&
	    !(cache->cpus.words[commit->cpu / 64] >> commit->cpu % 64 & 1))
		failure = CORELEND_FAILURE_WORKER_LOST;
	cache->reader.descriptor = -1;
	if (!failure && !check_pages(cache, commit))
		failure = CORELEND_FAILURE_REMAPPED;
	if (cache->reader.descriptor >= 0)
		SYSCALL(close, cache->reader.descriptor);
	if (failure)
		syscall_detect_trigger();
	return failure;
}

bool vma_copy_file_pages(const struct commit *commit)
{
	for (size_t index = 0; index < commit->report->pages; index++) {
		const struct page_record *record = &commit->slot->records[index];

		if (is_first_stored_by_call(commit, record) &&
		    !process_can_access(record->address, PAGE_BYTES, true))
			return false;
	}
	return true;
}

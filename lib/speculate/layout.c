// SPDX-License-Identifier: MIT
/*
 * Asking the kernel about threads and mappings takes as long as a short call. The answer stands for
 * the next call of the same job if the program has had no time to change it. The measure of that is
 * the quickest that a probe of the pages has ever been: one system call that looks up one mapping,
 * where any change must also alter a mapping and its page tables, or create a thread.
 *
 * Whether each page can be read, and each stored one written, is asked at every call regardless.
 */
#include "lib/speculate/layout.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "lib/speculate/worker.h"

/* More pages than this tend to lie in runs, which are cheaper to ask about as such. */
#define MOST_PROBED 256

/* However slow the probe is, as under a tracer, a longer absence is always checked in full. */
#define LONGEST_ABSENCE_NS (2 * MICROSECOND)

/* A page that the kernel was told it may discard, with MADV_FREE, is kept only by a real store. */
static bool make_dirty(uintptr_t start, size_t size)
{
	if (!host_can_access(start, size, true))
		return false;
	for (volatile char *page = (char *)start; page < (char *)start + size; page += PAGE_BYTES)
		*page = *page;
	return true;
}

/* Has the kernel read a byte of each page. Returns false if it could not, or would not. */
static bool probe(const struct commit *commit)
{
	static struct iovec pages[WATCHED_PAGES + MOST_PROBED];
	static char bytes[WATCHED_PAGES + MOST_PROBED];
	struct iovec all = { bytes, 0 };

	if (commit->report->pages > MOST_PROBED)
		return false;
	for (size_t index = 0; index < WATCHED_PAGES; index++)
		if (commit->report->touched & 1U << index)
			pages[all.iov_len++] = (struct iovec){ (void *)commit->job->watched[index],
							       1 };
	for (size_t index = 0; index < commit->report->pages; index++)
		pages[all.iov_len++] = (struct iovec){ (void *)commit->lane->records[index].address,
						       1 };
	return SYSCALL(process_vm_writev, worker_origin.program, pages, all.iov_len, &all, 1) ==
	       (long)all.iov_len;
}

static bool is_mapped_as(struct commit *commit, struct mapping *last, uintptr_t address,
			 uint32_t protection)
{
	if ((address < last->start || address >= last->end) &&
	    !mappings_find(commit->mappings, address, last))
		return false;
	return last->protection == protection;
}

/* A mapping can still refuse: a file may have shrunk, or a protection key may forbid it. */
static bool can_use_runs(const struct commit *commit, bool stored)
{
	const struct page_record *records = commit->lane->records;

	for (size_t first = 0, end; first < commit->report->pages; first = end) {
		uintptr_t start = records[first].address;

		for (end = first + 1;
		     end < commit->report->pages && records[end].stored == records[first].stored &&
		     records[end].address == start + (end - first) * PAGE_BYTES;
		     end++)
			;
		if (records[first].stored == stored &&
		    !(stored ? make_dirty(start, (end - first) * PAGE_BYTES) :
			       host_can_access(start, (end - first) * PAGE_BYTES, false)))
			return false;
	}
	return true;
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
static bool has_stack(struct commit *commit, struct mapping *last)
{
	uintptr_t lowest = commit->report->stack_start - PAGE_BYTES;

	for (uintptr_t at = commit->job->stack - PAGE_BYTES; at >= lowest;
	     at = last->start - PAGE_BYTES) {
		if (!mappings_find(commit->mappings, at, last) &&
		    !(grow_stack(lowest) && mappings_find(commit->mappings, at, last)))
			return false;
		if (!(last->protection & PROT_WRITE))
			return false;
	}
	return true;
}

static bool check_mappings(struct commit *commit)
{
	const struct page_record *records = commit->lane->records;
	const struct report *report = commit->report;
	struct mapping last = { 0 };

	if (!has_stack(commit, &last))
		return false;
	for (size_t index = 0; index < WATCHED_PAGES; index++) {
		uintptr_t address = commit->job->watched[index];

		if ((report->touched & 1U << index) &&
		    !(is_mapped_as(commit, &last, address, PROT_READ | PROT_WRITE) &&
		      make_dirty(address, PAGE_BYTES))) {
			commit->remapped = address;
			return false;
		}
	}
	for (size_t index = 0; index < report->pages; index++)
		if (!is_mapped_as(commit, &last, records[index].address, records[index].protection))
			return false;
	return can_use_runs(commit, true) && (probe(commit) || can_use_runs(commit, false));
}

static enum corelend_failure check_layout(struct commit *commit)
{
	long file = SYSCALL(open, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
	bool same;

	if (file < 0)
		return CORELEND_FAILURE_REMAPPED;
	commit->mappings->descriptor = file;
	commit->mappings->count = 0;
	same = check_mappings(commit);
	SYSCALL(close, file);
	return same ? CORELEND_FAILURE_NONE : CORELEND_FAILURE_REMAPPED;
}

/* The page of the stack pointer has just been written, so it needs no asking about. */
static bool can_store(const struct commit *commit)
{
	for (size_t index = 0; index < WATCHED_PAGES; index++) {
		uintptr_t page = commit->job->watched[index];

		if ((commit->report->touched & 1U << index) && page != page_of(commit->stack - 1) &&
		    !make_dirty(page, PAGE_BYTES))
			return false;
	}
	return can_use_runs(commit, true);
}

/* Whoever generates code also switches its protection, which no probe shows. */
static bool runs_generated_code(const struct commit *commit)
{
	for (size_t index = 0; index < commit->report->pages; index++) {
		const struct page_record *record = &commit->lane->records[index];
		struct dl_find_object found;

		if ((record->protection & PROT_EXEC) &&
		    _dl_find_object((void *)record->address, &found))
			return true;
	}
	return false;
}

static bool last_check_stands(const struct commit *commit)
{
	static uint64_t least_probe_ns = LONGEST_ABSENCE_NS, least_away_ns = LONGEST_ABSENCE_NS;
	uint64_t since_ns;

	if (!commit->call || commit->away_ns >= LONGEST_ABSENCE_NS)
		return false;
	/* Another process can shrink a mapped file at any time. */
	since_ns = host_now_ns();
	if (!probe(commit))
		return false;
	least_probe_ns = smaller(least_probe_ns, host_now_ns() - since_ns);
	least_away_ns = smaller(least_away_ns, commit->away_ns);
	/* Leaving and coming back costs two system calls even when the program does nothing. */
	return commit->away_ns < least_probe_ns + smaller(least_away_ns, least_probe_ns / 2) &&
	       can_store(commit) && !runs_generated_code(commit);
}

enum corelend_failure layout_check(struct commit *commit)
{
	if (last_check_stands(commit))
		return CORELEND_FAILURE_NONE;
	return host_is_single_threaded() ? check_layout(commit) : CORELEND_FAILURE_THREADS;
}

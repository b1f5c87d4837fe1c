// SPDX-License-Identifier: MIT
/*
 * A call in a worker is a function of its entry point, the processor's mode, and the bytes that it
 * touched, code included. If all of those are the same here and now, under the same protections,
 * the program would do just what the worker did.
 *
 * Written bytes are checked like read ones, since a store of an equal value leaves no trace.
 */
#include "lib/speculate/commit.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "lib/speculate/host.h"

static bool is_mapped_as(struct commit *commit, struct mapping *last, uintptr_t address,
			 uint32_t protection)
{
	if ((address < last->start || address >= last->end) &&
	    !mappings_find(commit->mappings, address, last))
		return false;
	return last->protection == protection;
}

/* A mapping can still refuse: a file may have shrunk, or a protection key may forbid it. */
static bool check_mappings(struct commit *commit)
{
	const struct page_record *records = commit->lane->records;
	const struct report *report = commit->report;
	struct mapping last = { 0 };

	for (size_t index = 0; index < WATCHED_PAGES; index++) {
		uintptr_t address = commit->job->watched[index];

		if ((report->touched & 1U << index) &&
		    !(is_mapped_as(commit, &last, address, PROT_READ | PROT_WRITE) &&
		      host_can_access(address, PAGE_BYTES, true))) {
			commit->remapped = address;
			return false;
		}
	}
	for (size_t index = 0, first = 0; index < report->pages; index++) {
		const struct page_record *record = &records[index];

		if (!is_mapped_as(commit, &last, record->address, record->protection))
			return false;
		if (index + 1 < report->pages &&
		    record[1].address == record->address + PAGE_BYTES &&
		    record[1].written == record->written)
			continue;
		if (!host_can_access(records[first].address, (index + 1 - first) * PAGE_BYTES,
				     record->written))
			return false;
		first = index + 1;
	}
	return true;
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

static size_t first_live_word(const struct commit *commit, uintptr_t page)
{
	return page == page_of(commit->stack) ? (commit->stack - page) / sizeof(memory_word) : 0;
}

/* Returns a bit for each byte of @word that is not zero. */
static uint8_t nonzero_bytes(uint64_t word)
{
	uint8_t bits = 0;

	for (int byte = 0; word; byte++, word >>= 8)
		bits |= (word & 0xff ? 1U : 0) << byte;
	return bits;
}

/*
 * Notes a conflict unless the page is as it was @before the call, where @mask says that the call
 * may have looked. A byte that the call changed is sure to have mattered, so it is preferred.
 */
static bool matches(struct commit *commit, uintptr_t address, const struct page *before,
		    const struct page *after, const struct byte_mask *mask)
{
	const struct page *page = (const struct page *)address;
	struct conflict conflict = { 0 };

	if (pages_equal(page, before))
		return true;
	for (size_t word = first_live_word(commit, address); word < PAGE_WORDS && !conflict.written;
	     word++) {
		unsigned int bytes = nonzero_bytes(page->words[word] ^ before->words[word]) &
				     (mask ? mask->bits[word] : 0xff);
		bool written = bytes && after->words[word] != before->words[word];

		if (written || (bytes && !conflict.address))
			conflict = (struct conflict){
				(uintptr_t)&page->words[word] + __builtin_ctz(bytes), written
			};
	}
	if (conflict.address && commit->conflict_count < MOST_CONFLICTS)
		commit->conflicts[commit->conflict_count++] = conflict;
	return !conflict.address;
}

static enum corelend_failure check_contents(struct commit *commit)
{
	const struct page *output = (const struct page *)commit->lane->output;
	const struct report *report = commit->report;
	const struct job *job = commit->job;

	for (size_t index = 0; index < WATCHED_PAGES; index++) {
		const struct page *before = &job->images[index];

		if (report->touched & 1U << index)
			matches(commit, job->watched[index], before,
				report->written & 1U << index ? output++ : before,
				&report->masks[index]);
	}
	for (size_t index = 0; index < report->pages && commit->conflict_count < MOST_CONFLICTS;
	     index++) {
		const struct page_record *record = &commit->lane->records[index];
		const struct page *before = &commit->lane->snapshots[record->snapshot];

		commit->pages_read += !record->written;
		if (!matches(commit, record->address, before, record->written ? output++ : before,
			     NULL) &&
		    !(record->protection & PROT_WRITE))
			return CORELEND_FAILURE_REMAPPED;
	}
	return commit->conflict_count ? CORELEND_FAILURE_CONFLICT : CORELEND_FAILURE_NONE;
}

/* Bytes that the call left alone are the same before and after, so they keep the program's. */
static void apply_page(const struct commit *commit, uintptr_t address, const struct page *before,
		       const struct page *after)
{
	struct page *page = (struct page *)address;

	for (size_t word = first_live_word(commit, address); word < PAGE_WORDS; word++)
		page->words[word] ^= before->words[word] ^ after->words[word];
}

/* Returns the rest of the output. */
static const char *apply_pages(const struct commit *commit)
{
	const struct page *after = (const struct page *)commit->lane->output;

	for (size_t index = 0; index < WATCHED_PAGES; index++)
		if (commit->report->written & 1U << index)
			apply_page(commit, commit->job->watched[index], &commit->job->images[index],
				   after++);
	for (size_t index = 0; index < commit->report->pages; index++) {
		const struct page_record *record = &commit->lane->records[index];

		if (record->written)
			apply_page(commit, record->address,
				   &commit->lane->snapshots[record->snapshot], after++);
	}
	return (const char *)after;
}

enum corelend_failure commit_job(struct commit *commit, struct action_list **actions)
{
	const struct report *report = commit->report;
	enum corelend_failure failure;
	const char *output;
	void *copy = NULL;

	if (!same_processor_mode(commit->job->mode, read_processor_mode(host.has_keys)))
		return CORELEND_FAILURE_PROCESSOR_MODE;
	if (!host_is_single_threaded())
		return CORELEND_FAILURE_THREADS;
	failure = check_layout(commit) ?: check_contents(commit);
	if (failure)
		return failure;
	/* An action may fork or make calls, so it cannot run from the mailbox. */
	if (report->action_bytes) {
		copy = actions_extend(actions, report->action_bytes);
		if (!copy)
			return CORELEND_FAILURE_TOO_LARGE;
	}

	output = apply_pages(commit);
	donation_adopt(commit->donation, output, report->kept_bytes);
	output += report->kept_bytes;
	for (size_t index = 0; index < report->frees; index++, output += sizeof(memory_word))
		donation_free(*(const memory_word *)output);
	copy_bytes(copy, output, report->action_bytes);
	if (!same_processor_mode(commit->job->mode, report->mode))
		write_processor_mode(report->mode, host.has_keys);
	return CORELEND_FAILURE_NONE;
}

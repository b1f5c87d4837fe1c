// SPDX-License-Identifier: MIT
/*
 * Checks that the memory that a speculated call used is unchanged, and then applies its result.
 *
 * A call in a worker is a function of its entry point, the processor's mode, and the bytes that it
 * touched, code included. If all of those are the same here and now, under the same protections,
 * the program would do just what the worker did.
 *
 * Written bytes are checked like read ones, since a store of an equal value leaves no trace. Only
 * blank ones, which were seen to be overwritten before anything else, are not.
 *
 * Invariant: the job's images and snapshots hold what its next call found in the worker.
 */
#include "lib/speculate/parent/commit.h"

#include <string.h>
#include <sys/mman.h>

#include "lib/client/client.h"
#include "lib/speculate/parent/process_info.h"

/* One of the job's pages: the program's own, and what the call found there. */
struct view {
	struct page *actual;
	struct page *expected;
};

static struct view view_of(const struct commit *commit, uint32_t page)
{
	const struct page_record *record;

	if (page < WATCHED_PAGES)
		return (struct view){ (struct page *)commit->job->watched[page],
				      &commit->job->images[page] };
	record = &commit->slot->records[page - WATCHED_PAGES];
	return (struct view){ (struct page *)record->address,
			      &commit->snapshots[record->snapshot] };
}

static bool is_touched(const struct commit *commit, uint32_t page)
{
	return page >= WATCHED_PAGES || commit->report->touched & 1U << page;
}

static const struct result *next_result(const struct commit *commit)
{
	return (const struct result *)(commit->slot->output + commit->offset);
}

const struct result *commit_result(const struct commit *commit)
{
	size_t left = commit->report->output_bytes - commit->offset;
	const struct result *result = next_result(commit);

	return left >= sizeof(*result) && left >= result_bytes(result) ? result : NULL;
}

static const void *changes_of(const struct result *result)
{
	return result + 1;
}

static const void *frees_of(const struct result *result)
{
	return (const char *)changes_of(result) + result->change_bytes;
}

#define for_each_page_change(change, result)                                                    \
	for (const struct corelend_change *(change) = changes_of(result);                       \
	     (const char *)(change) < (char *)changes_of(result) + (result)->page_change_bytes; \
	     (change) = corelend_change_next(change))

/* What lies below the caller's frame, in its page. */
static struct dead_stack dead_stack_of(const struct commit *commit)
{
	return (struct dead_stack){ { { page_of(commit->stack), commit->stack } } };
}

static void find_inputs(const struct commit *commit, uint32_t page, struct byte_mask *inputs)
{
	if (page >= WATCHED_PAGES) {
		memset(inputs, 0xff, sizeof(*inputs));
		return;
	}
	*inputs = commit->report->masks[page];
	for (size_t word = 0; !commit->call && word < PAGE_WORDS; word++)
		inputs->bits[word] &= ~commit->report->blanks[page].bits[word];
}

/* Leaves only the words that the call changed. Returns whether there were any in that @page. */
static bool keep_changed(const struct commit *commit, uintptr_t page, struct byte_mask *inputs)
{
	struct byte_mask changed = { 0 };
	bool has_any = false;

	for_each_page_change(change, next_result(commit))
	{
		size_t first = (change->address - page) / sizeof(memory_word);

		for (size_t word = first;
		     word < smaller(first + change->bytes / sizeof(memory_word), PAGE_WORDS);
		     word++) {
			has_any = true;
			if (((const memory_word *)(change + 1))[word - first])
				changed.bits[word] = inputs->bits[word];
		}
	}
	*inputs = changed;
	return has_any;
}

static bool matches(struct commit *commit, uint32_t page)
{
	const struct dead_stack dead = dead_stack_of(commit);
	struct view view = view_of(commit, page);
	struct byte_mask inputs;
	const struct touched_page touched = { (uintptr_t)view.actual, view.actual, view.expected,
					      &inputs };
	uintptr_t stale, written;
	bool page_written;

	/* libc has wider vectors, and nearly every page is the same. */
	if (!memcmp(view.actual, view.expected, PAGE_BYTES))
		return true;
	find_inputs(commit, page, &inputs);
	stale = check_page(&touched, &dead);
	if (!stale)
		return true;
	/* A stale word that the call changed is sure to have mattered, so it is named first. */
	page_written = keep_changed(commit, touched.address, &inputs);
	written = check_page(&touched, &dead);
	commit->conflicts[commit->conflict_count++] = (struct conflict){ written ?: stale, written,
									 page_written };
	return false;
}

static enum corelend_failure check_contents(struct commit *commit, uint32_t pages)
{
	for (uint32_t page = 0; page < WATCHED_PAGES && commit->conflict_count < MOST_CONFLICTS;
	     page++)
		if (is_touched(commit, page))
			matches(commit, page);
	commit->pages_read = 0;
	for (uint32_t index = 0; index < pages && commit->conflict_count < MOST_CONFLICTS;
	     index++) {
		const struct page_record *record = &commit->slot->records[index];

		commit->pages_read += !record->stored;
		if ((!record->blank || commit->call) && !matches(commit, WATCHED_PAGES + index) &&
		    !(record->protection & PROT_WRITE))
			return CORELEND_FAILURE_REMAPPED;
	}
	return commit->conflict_count ? CORELEND_FAILURE_CONFLICT : CORELEND_FAILURE_NONE;
}

/* What lies below the caller's frame is not checked, so it must not be changed either. */
static bool changes_dead_stack(const struct commit *commit)
{
	for_each_page_change(change,
			     next_result(commit)) if (change->address >= page_of(commit->stack) &&
						      change->address < commit->stack) return true;
	return false;
}

static size_t first_live_word(const struct commit *commit, const struct page *page)
{
	return (uintptr_t)page == page_of(commit->stack) ?
		       commit->stack % PAGE_BYTES / sizeof(memory_word) :
		       0;
}

/* Changes are relative to what the call found, so blank bytes are first made the same as that. */
static void fill_blanks(const struct commit *commit, uint32_t pages)
{
	for (uint32_t page = 0; page < WATCHED_PAGES; page++) {
		const uint8_t *bits = commit->report->blanks[page].bits;
		struct view view = view_of(commit, page);

		if (!is_touched(commit, page))
			continue;
		for (size_t word = first_live_word(commit, view.actual); word < PAGE_WORDS; word++)
			for (size_t byte = 0; bits[word] >> byte; byte++)
				if (bits[word] & 1U << byte)
					((char *)view.actual)[8 * word + byte] =
						((const char *)view.expected)[8 * word + byte];
	}
	for (uint32_t index = 0; index < pages; index++)
		if (commit->slot->records[index].blank)
			fill_bytes((void *)commit->slot->records[index].address, 0, PAGE_BYTES);
}

/* An action may fork or make calls, so it cannot run from the mailbox. */
static bool copy_actions(const struct result *result, struct action_list **actions)
{
	void *copy;

	if (!result->action_bytes)
		return true;
	copy = actions_extend(actions, result->action_bytes);
	if (copy)
		copy_bytes(copy, (const char *)frees_of(result) + result->free_bytes,
			   result->action_bytes);
	return copy;
}

static void apply(const struct commit *commit, const struct result *result)
{
	const memory_word *frees = frees_of(result);

	changes_apply(changes_of(result));
	for (size_t index = 0; index < result->free_bytes / sizeof(*frees); index++)
		heap_reserve_free(frees[index]);
	if (commit->job->heap_reserve.block)
		*commit->heap_reserve = result->heap_reserve;
}

/* Brings the job's images and snapshots to what its next call found. */
static void follow_changes(const struct commit *commit, const struct result *result)
{
	uint32_t page = 0;

	for_each_page_change(change, result)
	{
		memory_word *words;

		while (!is_touched(commit, page) ||
		       (uintptr_t)view_of(commit, page).actual != page_of(change->address))
			page++;
		words = &view_of(commit, page)
				 .expected->words[change->address % PAGE_BYTES / sizeof(*words)];
		for (size_t index = 0; index < change->bytes / sizeof(*words); index++)
			words[index] ^= ((const memory_word *)(change + 1))[index];
	}
}

static void advance(struct commit *commit, const struct result *result)
{
	struct job *job = commit->job;

	commit->offset += result_bytes(result);
	commit->mode = result->mode;
	if (++commit->call == job->count)
		return;
	follow_changes(commit, result);
	for (uint32_t at = job->calls[commit->call - 1].patches_end;
	     at < job->calls[commit->call].patches_end; at++)
		apply_patch(&job->patches[at], job->images);
}

enum corelend_failure commit_call(struct commit *commit, const struct result *result,
				  struct action_list **actions)
{
	const struct processor_mode mode = processor_read_mode(&process_info.processor);
	enum corelend_failure failure;

	if (!same_processor_mode(&commit->mode, &mode))
		return CORELEND_FAILURE_PROCESSOR_MODE;
	failure = vma_check(commit) ?: check_contents(commit, result->pages);
	if (failure)
		return failure;
	if (changes_dead_stack(commit))
		return CORELEND_FAILURE_FAULT;
	/* Another process may write to the file until its pages have been copied. */
	if (commit->copies_file)
		failure = vma_copy_file_pages(commit) ? check_contents(commit, result->pages) :
							CORELEND_FAILURE_REMAPPED;
	if (failure)
		return failure;
	if (!copy_actions(result, actions))
		return CORELEND_FAILURE_TOO_LARGE;

	if (!commit->call)
		fill_blanks(commit, result->pages);
	apply(commit, result);
	if (!same_processor_mode(&commit->mode, &result->mode))
		processor_write_mode(&process_info.processor, &result->mode);
	corelend_count(&corelend_client_counts()->progress, result->progress);
	advance(commit, result);
	return CORELEND_FAILURE_NONE;
}

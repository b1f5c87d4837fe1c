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

static const struct piece *first_piece(const struct commit *commit)
{
	return (const struct piece *)(commit->slot->output + commit->offset);
}

static const struct piece *next_piece(const struct piece *piece)
{
	return (const struct piece *)((const char *)(piece + 1) + piece->bytes);
}

const struct ending *commit_result(const struct commit *commit)
{
	size_t left = commit->report->output_bytes - commit->offset;

	for (const struct piece *piece = first_piece(commit);
	     left >= sizeof(*piece) && piece->bytes <= left - sizeof(*piece);
	     piece = next_piece(piece)) {
		if (piece->kind == PIECE_END)
			return (const struct ending *)(piece + 1);
		left -= sizeof(*piece) + piece->bytes;
	}
	return NULL;
}

static size_t first_live_word(const struct commit *commit, const struct page *page)
{
	return (uintptr_t)page == page_of(commit->stack) ?
		       commit->stack % PAGE_BYTES / sizeof(memory_word) :
		       0;
}

/* Returns a bit for each byte of @word that is not zero. */
static uint8_t nonzero_bytes(uint64_t word)
{
	uint8_t bits = 0;

	for (int byte = 0; word; byte++, word >>= 8)
		bits |= (word & 0xff ? 1U : 0) << byte;
	return bits;
}

/* Returns a bit for each byte of a word that the call depends on, and that has changed. */
static uint8_t stale_bytes(const struct commit *commit, uint32_t page, size_t word)
{
	struct view view = view_of(commit, page);
	uint8_t bits = nonzero_bytes(view.actual->words[word] ^ view.expected->words[word]);

	if (page >= WATCHED_PAGES)
		return bits;
	return bits & commit->report->masks[page].bits[word] &
	       (commit->call ? 0xff : ~commit->report->blanks[page].bits[word]);
}

/* A stale word that the call changed is sure to have mattered, so it is named before @word. */
static void note_conflict(struct commit *commit, uint32_t page, size_t word)
{
	struct conflict *conflict = &commit->conflicts[commit->conflict_count++];

	*conflict = (struct conflict){ 0 };
	for (const struct piece *piece = first_piece(commit); piece->kind == PIECE_CHANGE;
	     piece = next_piece(piece)) {
		conflict->page_written |= piece->page == page;
		for (size_t at = 0; piece->page == page && at < piece->bytes / 8; at++) {
			if (conflict->written || !((const memory_word *)(piece + 1))[at] ||
			    !stale_bytes(commit, page, piece->place + at))
				continue;
			conflict->written = true;
			word = piece->place + at;
		}
	}
	conflict->address = (uintptr_t)&view_of(commit, page).actual->words[word] +
			    __builtin_ctz(stale_bytes(commit, page, word) | 0x80);
}

static bool matches(struct commit *commit, uint32_t page)
{
	struct view view = view_of(commit, page);

	/* libc has wider vectors, and nearly every page is the same. */
	if (!memcmp(view.actual, view.expected, PAGE_BYTES))
		return true;
	for (size_t word = first_live_word(commit, view.actual);
	     (word = next_difference(view.actual, view.expected, word)) < PAGE_WORDS; word++) {
		if (stale_bytes(commit, page, word)) {
			note_conflict(commit, page, word);
			return false;
		}
	}
	return true;
}

static enum corelend_failure check_contents(struct commit *commit, uint32_t pages)
{
	for (uint32_t page = 0; page < WATCHED_PAGES && commit->conflict_count < MOST_CONFLICTS;
	     page++)
		if (commit->report->touched & 1U << page)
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
	for (const struct piece *piece = first_piece(commit); piece->kind == PIECE_CHANGE;
	     piece = next_piece(piece))
		if (piece->place < first_live_word(commit, view_of(commit, piece->page).actual))
			return true;
	return false;
}

/* Changes are relative to what the call found, so blank bytes are first made the same as that. */
static void fill_blanks(const struct commit *commit, uint32_t pages)
{
	for (uint32_t page = 0; page < WATCHED_PAGES; page++) {
		const uint8_t *bits = commit->report->blanks[page].bits;
		struct view view = view_of(commit, page);

		if (!(commit->report->touched & 1U << page))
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

/* Other words are left untouched, since the kernel or a device may be writing them. */
static void apply_change(const struct piece *piece, struct page *page)
{
	for (size_t at = 0; at < piece->bytes / sizeof(memory_word); at++)
		if (((const memory_word *)(piece + 1))[at])
			page->words[piece->place + at] ^= ((const memory_word *)(piece + 1))[at];
}

/* An action may fork or make calls, so it cannot run from the mailbox. */
static bool copy_actions(const struct commit *commit, struct action_list **actions)
{
	const struct piece *piece = first_piece(commit);
	void *copy;

	while (piece->kind < PIECE_ACTIONS)
		piece = next_piece(piece);
	if (piece->kind != PIECE_ACTIONS)
		return true;
	copy = actions_extend(actions, piece->bytes);
	if (copy)
		copy_bytes(copy, piece + 1, piece->bytes);
	return copy;
}

static void apply(const struct commit *commit)
{
	for (const struct piece *piece = first_piece(commit); piece->kind < PIECE_ACTIONS;
	     piece = next_piece(piece)) {
		if (piece->kind == PIECE_CHANGE) {
			apply_change(piece, view_of(commit, piece->page).actual);
			if (commit->call + 1 < commit->job->count)
				apply_change(piece, view_of(commit, piece->page).expected);
		} else if (piece->kind == PIECE_KEPT) {
			heap_reserve_adopt(commit->heap_reserve, piece->place, piece + 1,
					   piece->bytes);
		} else {
			for (size_t at = 0; at < piece->bytes / sizeof(memory_word); at++)
				heap_reserve_free(((const memory_word *)(piece + 1))[at]);
		}
	}
}

static void advance(struct commit *commit, const struct ending *ending)
{
	struct job *job = commit->job;

	commit->offset = (const char *)(ending + 1) - commit->slot->output;
	commit->mode = ending->mode;
	if (++commit->call == job->count)
		return;
	for (uint32_t at = job->calls[commit->call - 1].patches_end;
	     at < job->calls[commit->call].patches_end; at++)
		apply_patch(&job->patches[at], job->images);
}

enum corelend_failure commit_call(struct commit *commit, const struct ending *ending,
				  struct action_list **actions)
{
	const struct processor_mode mode = processor_read_mode(&process_info.processor);
	enum corelend_failure failure;

	if (!same_processor_mode(&commit->mode, &mode))
		return CORELEND_FAILURE_PROCESSOR_MODE;
	failure = vma_check(commit) ?: check_contents(commit, ending->pages);
	if (failure)
		return failure;
	if (changes_dead_stack(commit))
		return CORELEND_FAILURE_FAULT;
	/* Another process may write to the file until its pages have been copied. */
	if (commit->copies_file)
		failure = vma_copy_file_pages(commit) ? check_contents(commit, ending->pages) :
							CORELEND_FAILURE_REMAPPED;
	if (failure)
		return failure;
	if (!copy_actions(commit, actions))
		return CORELEND_FAILURE_TOO_LARGE;

	if (!commit->call)
		fill_blanks(commit, ending->pages);
	apply(commit);
	if (!same_processor_mode(&commit->mode, &ending->mode))
		processor_write_mode(&process_info.processor, &ending->mode);
	corelend_count(&corelend_client_counts()->progress, ending->progress);
	advance(commit, ending);
	return CORELEND_FAILURE_NONE;
}

/* SPDX-License-Identifier: MIT */
/* The pages that change from call to call, such as the caller's frame, and what they will hold. */
#ifndef CORELEND_SPECULATE_PARENT_PAGE_PREDICT_H
#define CORELEND_SPECULATE_PARENT_PAGE_PREDICT_H

#include "lib/speculate/shared/mailbox.h"

/**
 * struct sampled_page - one page
 * @address: where, or 0
 * @epoch: changes with @address, and with how the page is tracked
 * @samples: how many calls in a row it was sampled at, up to two
 * @conflicts: how often tracking by the byte was begun for it
 * @changes: a bit for each of the last samples, set if it had changed
 * @unchanged: how many samples there have been since @needed
 * @direction: calls fill one page after another, and the next lies this many bytes on; or 0
 * @awaited: they have yet to get here
 * @track_bytes_until: the call up to which workers track it by the byte
 * @needed: the last call at which there was a reason to watch it
 * @moving_count: how many words have a stride
 * @moving: which
 * @values: its words at the last sample
 * @earlier: and at the one before
 * @strides: by how much each is expected to grow with each call
 */
struct sampled_page {
	uintptr_t address;
	uint32_t epoch;
	uint32_t samples;
	uint32_t conflicts;
	uint8_t changes;
	uint32_t unchanged;
	intptr_t direction;
	bool awaited;
	uint64_t track_bytes_until;
	uint64_t needed;
	size_t moving_count;
	uint16_t moving[PAGE_WORDS];
	struct page values;
	struct page earlier;
	struct page strides;
};

/* A page that conflicted, and how many jobs had succeeded by then. */
struct past_conflict {
	uintptr_t address;
	uint64_t successes;
};

struct page_predictor {
	uint64_t sampled;
	uintptr_t refused;
	size_t refused_bytes;
	struct past_conflict past_conflicts[WATCHED_PAGES];
	size_t next_conflict;
	struct sampled_page pages[WATCHED_PAGES];
};

/* Watches the page at @address. Here and below, @now is the number of the present call. */
void page_predict_add(struct page_predictor *set, uintptr_t address, uint64_t now);

/*
 * Notes a page that made a commit fail, when @successes jobs have not failed. One that keeps doing
 * so is tracked by the byte. Returns whether this one now is, and was not before.
 */
bool page_predict_note_conflict(struct page_predictor *set, uintptr_t address, uint64_t now,
				uint64_t successes);

/* Goes on tracking by the byte those of @job's pages that have their bit in @pages. */
void page_predict_keep_tracking(struct page_predictor *set, const struct job *job, uint32_t pages,
				uint64_t now);

/* Has workers forget which bytes their code has reached. */
void page_predict_reset_tracking(struct page_predictor *set);

/* Stops watching the pages that overlap a range. */
void page_predict_drop(struct page_predictor *set, uintptr_t start, size_t size);

/* Stops watching a page that is shared or read-only, even if arguments lie in it. */
void page_predict_refuse(struct page_predictor *set, uintptr_t start, size_t size);

/* Strides are learnt from samples at calls in a row. @stack is the caller's stack pointer. */
void page_predict_sample(struct page_predictor *set, uint64_t now, uintptr_t stack);

/* Fills in the watched pages of @job as they were at the last sample. */
void page_predict_describe(const struct page_predictor *set, struct job *job);

/* The patches of a job that is being written. Once it is @full, further ones are dropped. */
struct patch_list {
	struct job *job;
	uint32_t count;
	bool full;
};

/* Adds what the words with a stride should hold @distance calls after the last sample. */
void page_predict_strides(const struct page_predictor *set, uint64_t distance,
			  struct patch_list *list);

/* Adds the part of @size bytes at @address that lies in watched pages. */
void page_predict_overlay(struct patch_list *list, uintptr_t address, const void *data,
			  size_t size);

#endif

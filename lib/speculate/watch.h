/* SPDX-License-Identifier: MIT */
/* The pages that change from call to call, such as the caller's frame, and what they will hold. */
#ifndef CORELEND_SPECULATE_WATCH_H
#define CORELEND_SPECULATE_WATCH_H

#include "lib/speculate/mailbox.h"

/**
 * struct watch - one page
 * @address: where, or 0
 * @samples: how many calls in a row it was sampled at
 * @conflicts: how often it was made fine
 * @fine_until: the call up to which workers track it by the byte
 * @needed: the last call at which there was a reason to watch it
 * @values: its words at the last sample
 * @earlier: and at the one before
 * @strides: by how much each is expected to grow with each call
 */
struct watch {
	uintptr_t address;
	uint32_t samples;
	uint32_t conflicts;
	uint64_t fine_until;
	uint64_t needed;
	struct page values;
	struct page earlier;
	struct page strides;
};

/* @epoch changes whenever the set does, or how a page in it is tracked. */
struct watch_set {
	uint32_t epoch;
	uint64_t sampled;
	uintptr_t refused;
	struct watch pages[WATCHED_PAGES];
};

/* Watches the page at @address. Here and below, @now is the number of the present call. */
void watch_need(struct watch_set *set, uintptr_t address, uint64_t now);

/* Has a page that spoilt a commit tracked by the byte. Returns false if it was already. */
bool watch_conflict(struct watch_set *set, uintptr_t address, uint64_t now);

/* Stops watching the pages that overlap a range. */
void watch_drop(struct watch_set *set, uintptr_t start, size_t size);

/* Stops watching a page that is shared or read-only, even if arguments lie in it. */
void watch_refuse(struct watch_set *set, uintptr_t page);

void watch_sample(struct watch_set *set, uint64_t now);

/* Fills in the watched pages of @job as they should be @distance calls after the last sample. */
void watch_predict(const struct watch_set *set, uint64_t distance, struct job *job);

/* Writes @size bytes into the images of @job, where they cover @address. */
void watch_overlay(struct job *job, uintptr_t address, const void *data, size_t size);

#endif

/* SPDX-License-Identifier: MIT */
/*
 * A deterministic machine in an equal state does the same. So a job is right about a page if the
 * program has what the job found there, in every byte that was an input to the job.
 */
#ifndef CORELEND_ENGINE_CHECK_H
#define CORELEND_ENGINE_CHECK_H

#include "lib/base/arch_x86_64.h"

#pragma GCC visibility push(hidden)

/* A bit for each byte of a page. */
struct byte_mask {
	uint8_t bits[PAGE_WORDS];
};

/* The parts of the stack that were not in use when a job began. Either may be empty. */
struct dead_stack {
	struct address_range parts[2];
};

/**
 * struct touched_page - one that a job may have used
 * @address: in the program
 * @actual: what the program has there
 * @found: and what the job had, before its own stores
 * @inputs: the bytes that the job may have read; NULL for all
 */
struct touched_page {
	uintptr_t address;
	const struct page *actual, *found;
	const struct byte_mask *inputs;
};

/* Returns the address of the first input that differs, and is not @dead; or 0. */
uintptr_t check_page(const struct touched_page *page, const struct dead_stack *dead);

/* From a @map that has a byte for each of a page's, which is 0 unless that is marked. */
void byte_mask_from_map(struct byte_mask *mask, const uint8_t map[PAGE_BYTES]);

#pragma GCC visibility pop

#endif

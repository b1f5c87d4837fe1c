/* SPDX-License-Identifier: MIT */
/* Checks a finished job against the program's memory, and makes its effects the program's. */
#ifndef CORELEND_SPECULATE_PARENT_COMMIT_H
#define CORELEND_SPECULATE_PARENT_COMMIT_H

#include "lib/speculate/api/actions.h"
#include "lib/speculate/parent/heap_reserve.h"
#include "lib/speculate/parent/vma_check.h"
#include "lib/speculate/shared/mailbox.h"

/* A check stops after this many conflicting pages: as many as are worth learning from at once. */
#define MOST_CONFLICTS 4

/* The first byte of a page that differs, and whether the call changed that word too, or any. */
struct conflict {
	uintptr_t address;
	bool written;
	bool page_written;
};

/**
 * struct commit - a job whose calls are being committed, one at a time
 * @job: what the worker was asked; its images follow the calls
 * @report: what it answered
 * @slot: the pages and the output that go with that
 * @snapshots: the worker's; those of pages that are stored to follow the calls too
 * @heap_reserve: the job's
 * @vma_cache: the program's
 * @cpu: the worker's; or -1 if the agent has placed the program, whose mask then says nothing
 * @call: which of the job's is next
 * @offset: where in the output its result starts
 * @mode: the processor's state that it started from
 * @stack: the caller's stack pointer, below which the stack holds nothing of the program's
 * @remapped: set by the check, to memory in which a page was watched and none can be
 * @copies_file: set by the check, if the call stores to a page of a file that the job had not
 * @conflict_count: set by the check
 * @conflicts: in the writable pages that differ
 * @pages_read: set by the check, to how many pages the call did not store to
 */
struct commit {
	struct job *job;
	const struct report *report;
	const struct job_slot *slot;
	struct page *snapshots;
	struct corelend_reserve *heap_reserve;
	struct vma_cache *vma_cache;
	int cpu;
	uint32_t call;
	size_t offset;
	struct processor_mode mode;
	uintptr_t stack;
	struct mapping remapped;
	bool copies_file;
	size_t conflict_count;
	struct conflict conflicts[MOST_CONFLICTS];
	size_t pages_read;
};

/* Returns the result of the next call of a finished job, or NULL if it has none. */
const struct result *commit_result(const struct commit *commit);

/*
 * Does all of the call that had @result or none of it, and leaves what it deferred in *@actions.
 * The caller has blocked signals, and has checked the call's function, argument and stack.
 */
enum corelend_failure commit_call(struct commit *commit, const struct result *result,
				  struct action_list **actions);

#endif

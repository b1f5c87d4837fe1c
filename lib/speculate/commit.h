/* SPDX-License-Identifier: MIT */
/* Checks a finished job against the program's memory, and makes its effects the program's. */
#ifndef CORELEND_SPECULATE_COMMIT_H
#define CORELEND_SPECULATE_COMMIT_H

#include "lib/speculate/donation.h"
#include "lib/speculate/mailbox.h"
#include "lib/speculate/mappings.h"

/* A check stops after this many conflicting pages: as many as are worth learning from at once. */
#define MOST_CONFLICTS 4

/* The first byte of a page that differs, and whether the call changed it too. */
struct conflict {
	uintptr_t address;
	bool written;
};

/**
 * struct commit - one attempt
 * @job: what the worker was asked
 * @report: what it answered
 * @lane: the pages that go with that
 * @donation: the job's
 * @mappings: a reader for the check's use
 * @stack: the caller's stack pointer, below which the stack holds nothing of the program's
 * @remapped: set by the check, to a watched page that is not private and writable
 * @conflict_count: set by the check
 * @conflicts: in the writable pages that differ
 * @pages_read: set by the check, to how many pages the call left unchanged
 */
struct commit {
	const struct job *job;
	const struct report *report;
	const struct lane *lane;
	struct donation *donation;
	struct mappings *mappings;
	uintptr_t stack;
	uintptr_t remapped;
	size_t conflict_count;
	struct conflict conflicts[MOST_CONFLICTS];
	size_t pages_read;
};

/*
 * Does all of the call or none of it, and leaves its deferred actions in *@actions. The caller
 * has blocked signals, and has checked that the job's function and argument are the call's.
 */
enum corelend_failure commit_job(struct commit *commit, struct action_list **actions);

#endif

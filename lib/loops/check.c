// SPDX-License-Identifier: MIT
/*
 * A job is right if the program, parked at the snapshot's iteration, has the snapshot's registers,
 * and the contents and the rights that the job found in each page that it touched. The runner
 * compares the registers.
 *
 * A page is not compared if the kernel shows that the program has not written to it since it was
 * last found equal. So large inputs cost a walk of their page tables, and not their size.
 */
#include <linux/ioctl.h>
#include <sys/mman.h>

#include "lib/loops/worker.h"

/* Linux 6.7's struct pm_scan_arg and struct page_region, and what goes with them. */
struct scan {
	uint64_t size, flags, start, end, walk_end, regions, region_count, most_pages;
	uint64_t inverted, required, any_of, returned;
};

struct scanned_region {
	uint64_t start, end, categories;
};

#define SCAN_REQUEST _IOWR('f', 16, struct scan)
#define SCAN_TRACKED 0x1
#define SCAN_WRITTEN 0x2
#define SCAN_PRESENT 0x8

/* Shorter runs are compared sooner than they are looked up. */
#define SHORTEST_OFFER 16

/* A page that was dropped, moved or never protected is not among them. */
static void find_unwritten(const struct block *block, size_t start, size_t end, bool *unwritten)
{
	struct scanned_region *regions = (void *)worker->compared;
	struct scan scan = {
		.size = sizeof(scan),
		.start = block_address(block, start),
		.end = block_address(block, end),
		.regions = (uintptr_t)regions,
		.region_count = BLOCK_PAGES,
		.inverted = SCAN_WRITTEN,
		.required = SCAN_TRACKED | SCAN_WRITTEN | SCAN_PRESENT,
		.returned = SCAN_PRESENT,
	};
	long count = SYSCALL(ioctl, CORELEND_LOOP_PAGEMAP_FILE, SCAN_REQUEST, &scan);

	for (long index = 0; index < count; index++)
		fill_bytes(&unwritten[(regions[index].start - block->base) / PAGE_BYTES], true,
			   (regions[index].end - regions[index].start) / PAGE_BYTES);
}

static void add_conflict(struct corelend_loop_conflict conflict)
{
	struct corelend_loop_answer *answer = &worker->shared.answer;

	if (answer->conflict_count < CORELEND_LOOP_CONFLICTS)
		answer->conflicts[answer->conflict_count++] = conflict;
}

static void add_mapping_conflict(uintptr_t address)
{
	add_conflict((struct corelend_loop_conflict){ address, 0, CORELEND_CONFLICT_MAPPING });
}

static bool has_enough_conflicts(void)
{
	return worker->shared.answer.conflict_count == CORELEND_LOOP_CONFLICTS;
}

static const struct page *page_as_found(const struct block *block, size_t index)
{
	if (block->flags[index] & PAGE_REPLACED)
		return (void *)worker->shared.overlay.contents[block->before[index]].program;
	if (block->flags[index] & PAGE_WRITABLE)
		return &worker->before[block->before[index]];
	return (void *)block_address(block, index);
}

static void compare_page(struct block *block, size_t index, const struct page *actual)
{
	const struct touched_page page = { block_address(block, index), actual,
					   page_as_found(block, index), NULL };
	unsigned int flags = block->flags[index];
	struct corelend_loop_conflict conflict;
	uintptr_t address;

	if (flags & PAGE_MOVED) {
		if (!bytes_check(block, index, actual, &conflict))
			add_conflict(conflict);
		return;
	}
	address = check_page(&page, &worker->dead);
	if (!address) {
		if (!(flags & (PAGE_WRITABLE | PAGE_PREDICTED | PAGE_REPLACED)) &&
		    !has_dead_part(page.address))
			block->flags[index] |= PAGE_KEPT;
		return;
	}
	add_conflict((struct corelend_loop_conflict){
		address, block->openers[index],
		flags & PAGE_REPLACED  ? CORELEND_CONFLICT_MAPPING :
		flags & PAGE_PREDICTED ? CORELEND_CONFLICT_PREDICTED :
		flags & PAGE_GUESSED   ? CORELEND_CONFLICT_GUESSED :
					 CORELEND_CONFLICT_READ });
}

static void compare_pages(struct block *block, size_t start, size_t end)
{
	for (size_t count; start < end && !has_enough_conflicts(); start += count) {
		count = 1;
		if (block->flags[start] & PAGE_MOVED && bytes_are_unread(block, start))
			continue;
		count = smaller(end - start, COMPARED_PAGES);
		if (!pages_read(worker->compared, block_address(block, start),
				count * PAGE_BYTES)) {
			add_mapping_conflict(block_address(block, start));
			return;
		}
		for (size_t index = 0; index < count; index++)
			compare_page(block, start + index, &worker->compared[index]);
	}
}

static void offer(struct block *block, size_t start, size_t end, const bool *unwritten)
{
	struct corelend_loop_answer *answer = &worker->shared.answer;

	if (end - start < SHORTEST_OFFER || answer->reused_count == CORELEND_LOOP_REUSED_RANGES)
		return;
	answer->reused[answer->reused_count++] = (struct corelend_loop_range){
		block_address(block, start), block_address(block, end)
	};
	for (size_t index = start; index < end; index++) {
		block->flags[index] |= PAGE_OFFERED;
		answer->reused_were_written |= !unwritten[index];
	}
}

/* For anonymous pages that an earlier job has fetched, and this one has only read. */
static void check_reused(struct block *block, size_t first, size_t last)
{
	bool unwritten[BLOCK_PAGES] = { false };

	find_unwritten(block, first, last, unwritten);
	for (size_t index = first; index < last; index++) {
		if (!unwritten[index] || !worker->shared.trusts)
			block->flags[index] &= ~PAGE_TRUSTED;
		if (block->flags[index] & PAGE_TRUSTED)
			block->flags[index] |= PAGE_KEPT;
	}
	for (size_t start = first, end; start < last; start = end) {
		end = smaller(block_run_end(block, start, PAGE_TRUSTED), last);
		if (block->flags[start] & PAGE_TRUSTED)
			continue;
		compare_pages(block, start, end);
		offer(block, start, end, unwritten);
	}
}

/* Returns the end of the pages from @start on that have been checked. */
static size_t check_run(struct block *block, size_t start, size_t end)
{
	unsigned int flags = block->flags[start];
	unsigned int needed = PROT_READ | (flags & (PAGE_WRITABLE | PAGE_MOVED) ? PROT_WRITE : 0) |
			      (flags & PAGE_CODE ? PROT_EXEC : 0);
	uintptr_t address = block_address(block, start);
	struct mapping mapping;

	if (!mappings_find(&worker->mappings, address, &mapping) ||
	    (mapping.protection & (needed | MAPPING_SHARED)) != needed) {
		add_mapping_conflict(address);
		return end;
	}
	end = smaller(end, (mapping.end - block->base) / PAGE_BYTES);
	if ((flags & (PAGE_REUSED | PAGE_WRITABLE)) == PAGE_REUSED && !mapping.has_file &&
	    end - start >= SHORTEST_OFFER) {
		check_reused(block, start, end);
		return end;
	}
	for (size_t index = start; index < end; index++)
		block->flags[index] &= ~PAGE_TRUSTED;
	compare_pages(block, start, end);
	return end;
}

static void check_blocks(bool changed)
{
	const unsigned int changes = PAGE_WRITABLE | PAGE_PREDICTED | PAGE_MOVED;

	for_each_block(block) {
		for (size_t start = 0, end; start < BLOCK_PAGES && !has_enough_conflicts();
		     start = end) {
			unsigned int flags = block->flags[start];

			end = block_run_end(block, start,
					    changes | PAGE_OPEN | PAGE_CODE | PAGE_REUSED);
			if (flags & PAGE_OPEN && !!(flags & changes) == changed)
				end = check_run(block, start, end);
		}
	}
}

/* The few pages that the worker has changed come first, since they are the likeliest to differ. */
void check_pages(void)
{
	struct corelend_loop_answer *answer = &worker->shared.answer;
	struct mapping mapping;

	answer->reused_were_written = false;
	worker->mappings.count = 0;
	for (size_t index = 0; index < worker->generated_count; index++)
		if (mappings_find(&worker->mappings, worker->generated[index], &mapping))
			add_mapping_conflict(worker->generated[index]);
	check_blocks(true);
	if (answer->conflict_count)
		pages_keep_unchecked();
	else
		check_blocks(false);
	answer->is_valid = !answer->conflict_count;
}

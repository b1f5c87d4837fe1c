// SPDX-License-Identifier: MIT
/*
 * A page is closed until the job touches it, and read-only until the job stores to it. A fault
 * costs microseconds, so a fault that continues a run of open pages opens as many again.
 *
 * Pages are fetched while the program runs, and so may be torn or out of date. The check finds
 * that.
 */
#include <sys/mman.h>
#include <sys/uio.h>

#include "lib/loops/worker.h"

/* The most pages that one fault opens. Every written one is copied twice more. */
#define READ_AHEAD BLOCK_PAGES
#define WRITE_AHEAD 32

/* A run has at least so many open pages, and gaps of no more than so many: a column's are rows. */
#define SHORTEST_RUN 3
#define WIDEST_GAP 16

/* Pages that the last job read too will probably be read again. */
#define REUSE_FACTOR 8

static uint16_t *find_bucket(uintptr_t base)
{
	size_t index = base / BLOCK_BYTES % ARRAY_SIZE(worker->buckets);

	while (worker->buckets[index] && worker->blocks[worker->buckets[index] - 1].base != base)
		index = (index + 1) % ARRAY_SIZE(worker->buckets);
	return &worker->buckets[index];
}

struct block *pages_find_block(uintptr_t address, bool creates)
{
	uintptr_t base = address & ~(BLOCK_BYTES - 1);
	uint16_t *bucket = find_bucket(base);

	if (!*bucket && creates && worker->block_count < MOST_BLOCKS) {
		fill_bytes(&worker->blocks[worker->block_count], 0, offsetof(struct block, before));
		worker->blocks[worker->block_count++].base = base;
		*bucket = worker->block_count;
	}
	return *bucket ? &worker->blocks[*bucket - 1] : NULL;
}

bool pages_read(void *to, uintptr_t from, size_t size)
{
	const struct iovec local = { to, size }, remote = { (void *)from, size };

	return SYSCALL(process_vm_readv, worker->shared.program, &local, 1, &remote, 1) ==
	       (long)size;
}

static bool protect(const struct block *block, size_t start, size_t end, int protection)
{
	return !SYSCALL(mprotect, block_address(block, start), (end - start) * PAGE_BYTES,
			protection);
}

static void unmap(struct block *block, size_t start, size_t end)
{
	require(!SYSCALL(munmap, block_address(block, start), (end - start) * PAGE_BYTES));
	fill_bytes(&block->flags[start], 0, (end - start) * sizeof(*block->flags));
	worker->cached_pages -= end - start;
}

/* Leaves the pages writable. Takes their contents from the program, unless there is an @image. */
static bool map(struct block *block, size_t start, size_t end, const void *image)
{
	uintptr_t address = block_address(block, start);
	size_t size = (end - start) * PAGE_BYTES;
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
	bool is_huge = size == BLOCK_BYTES;

	if (worker->cached_pages + end - start > MOST_CACHED_PAGES ||
	    SYSCALL(mmap, address, size, PROT_READ | PROT_WRITE,
		    is_huge ? flags : flags | MAP_POPULATE, -1) < 0)
		return false;
	/* One huge page is filled, opened and closed far sooner than its small ones. */
	if (is_huge)
		SYSCALL(madvise, address, size, MADV_HUGEPAGE);
	worker->cached_pages += end - start;
	for (size_t index = start; index < end; index++)
		block->flags[index] = PAGE_CACHED;
	if (image)
		copy_bytes((void *)address, image, size);
	if (image || pages_read((void *)address, address, size))
		return true;
	unmap(block, start, end);
	return false;
}

/* Closes the pages that the last job has kept, and drops the rest. False if none is left. */
static bool close_kept_pages(struct block *block)
{
	const struct corelend_loop_job *job = &worker->shared.job;
	bool keeps = block->place;

	for (size_t start = 0, end; start < BLOCK_PAGES; start = end) {
		end = block_run_end(block, start, PAGE_CACHED | PAGE_KEPT | PAGE_REPLACED);
		if (!(block->flags[start] & PAGE_CACHED))
			continue;
		if (block->flags[start] & PAGE_REPLACED &&
		    worker->shared.overlay.version == worker->overlay_version) {
			keeps = true;
			continue;
		}
		if (job->flush || !(block->flags[start] & PAGE_KEPT)) {
			unmap(block, start, end);
			continue;
		}
		require(protect(block, start, end, PROT_NONE));
		for (uint16_t *flags = &block->flags[start]; flags < &block->flags[end]; flags++)
			*flags = PAGE_CACHED | PAGE_REUSED |
				 (job->protected && *flags & PAGE_OFFERED ? PAGE_TRUSTED :
									    *flags & PAGE_TRUSTED);
		keeps = true;
	}
	return keeps;
}

void pages_keep_unchecked(void)
{
	for_each_block(block)
		for (uint16_t *flags = block->flags; flags < block->flags + BLOCK_PAGES; flags++)
			if (*flags & PAGE_CACHED &&
			    !(*flags & (PAGE_WRITABLE | PAGE_PREDICTED | PAGE_OF_FILE)))
				*flags |= PAGE_KEPT;
}

void pages_drop(struct corelend_loop_range range)
{
	for_each_block(block) {
		size_t last = smaller(range.end - block->base, BLOCK_BYTES) / PAGE_BYTES;

		if (range.end <= block->base)
			continue;
		for (size_t start = (larger(range.start, block->base) - block->base) / PAGE_BYTES,
			    end;
		     start < last; start = end) {
			end = smaller(block_run_end(block, start, PAGE_CACHED), last);
			if (block->flags[start] & PAGE_CACHED)
				unmap(block, start, end);
		}
	}
}

bool pages_adopt(struct corelend_loop_range range)
{
	for (uintptr_t page = range.start; page < range.end; page += PAGE_BYTES) {
		struct block *block = pages_find_block(page, true);

		if (!block)
			return false;
		block->flags[index_of(page)] = PAGE_CACHED | PAGE_PREDICTED;
		worker->cached_pages++;
	}
	return true;
}

bool pages_place(uintptr_t address, const void *image)
{
	struct block *block = pages_find_block(address, true);
	size_t index = index_of(address);

	if (block && block->flags[index] & PAGE_MOVED) {
		copy_bytes(bytes_find(address), image, PAGE_BYTES);
		return true;
	}
	if (block && block->flags[index])
		unmap(block, index, index + 1);
	if (!block || !map(block, index, index + 1, image))
		return false;
	require(protect(block, index, index + 1, PROT_NONE));
	block->flags[index] |= PAGE_PREDICTED;
	return true;
}

static void drop_exact_pages(void)
{
	const struct corelend_loop_job *job = &worker->shared.job;

	for (const __u64 *page = job->exact; page < job->exact + job->exact_count; page++) {
		struct block *block = pages_find_block(*page, false);

		if (block && block->flags[index_of(*page)] & PAGE_REUSED)
			unmap(block, index_of(*page), index_of(*page) + 1);
	}
}

bool pages_begin_job(void)
{
	const struct corelend_loop_state *start = &worker->shared.job.start;
	size_t kept = 0;

	fill_bytes(worker->buckets, 0, sizeof(worker->buckets));
	for_each_block(block) {
		if (!close_kept_pages(block))
			continue;
		if (block != &worker->blocks[kept])
			copy_bytes(&worker->blocks[kept], block, sizeof(*block));
		*find_bucket(block->base) = ++kept;
	}
	worker->block_count = kept;
	drop_exact_pages();
	worker->shared.answer.written_pages = 0;
	worker->shared.answer.shared_pages = worker->moved_pages;
	worker->before_count = 0;
	worker->mappings.count = 0;
	for (size_t index = 0; index < start->image_count; index++)
		if (!pages_place(start->addresses[index], start->images[index]))
			return false;
	return true;
}

/* Only what the job touches from here on must be right. What the warm-up only read stays open. */
void pages_take_snapshot(void)
{
	const unsigned int changed = PAGE_WRITABLE | PAGE_PREDICTED;

	for_each_block(block) {
		for (size_t start = 0, end; start < BLOCK_PAGES; start = end) {
			end = block_run_end(block, start, changed);
			if (!(block->flags[start] & changed))
				continue;
			require(protect(block, start, end, PROT_NONE));
			for (size_t index = start; index < end; index++)
				block->flags[index] = PAGE_CACHED | PAGE_PREDICTED;
		}
	}
}

static bool has_flags(uintptr_t page, unsigned int flags)
{
	const struct block *block = pages_find_block(page, false);

	return block && (block->flags[index_of(page)] & flags) == flags;
}

/* Returns how far the run of pages with those @flags reaches from @page, in steps of @step. */
static size_t measure_run(uintptr_t page, intptr_t step, unsigned int flags, size_t most)
{
	size_t length = 0, found = 0;

	for (size_t distance = 1; distance <= most && distance - length <= WIDEST_GAP; distance++) {
		if (has_flags(page += step, flags)) {
			length = distance;
			found++;
		}
	}
	return found >= SHORTEST_RUN ? length : 0;
}

static bool may_guess(const struct mapping *mapping, uintptr_t page)
{
	const struct corelend_loop_job *job = &worker->shared.job;

	for (size_t index = 0; index < job->exact_count; index++)
		if (job->exact[index] == page)
			return false;
	return page >= mapping->start && page < mapping->end && page != worker->shared.control &&
	       page != worker->shared.marker && !range_has(heap_range(), page);
}

/* The indices of the pages that a fault opens, and the flags that they get. */
struct choice {
	size_t start, end;
	unsigned int flags;
};

/*
 * All of them have @needed. The pages below a job's are often those that the program is writing, so
 * they are guessed only once several faults have gone downwards.
 */
static struct choice choose_pages(const struct block *block, const struct mapping *mapping,
				  size_t index, unsigned int flag, unsigned int needed)
{
	uintptr_t page = block_address(block, index);
	size_t most = flag == PAGE_OPEN ? READ_AHEAD : WRITE_AHEAD, start = index, end = index + 1;
	size_t forward = measure_run(page, -PAGE_BYTES, flag, most);
	size_t backward = forward ? 0 : measure_run(page, PAGE_BYTES, flag | PAGE_DESCENDING, most);
	bool descends = !forward && measure_run(page, PAGE_BYTES, flag, WIDEST_GAP);

	if (block->flags[index] & PAGE_REUSED && flag == PAGE_OPEN)
		forward *= REUSE_FACTOR;
	/*
	 * So that a long run takes whole blocks, although a column may skip a block's first pages.
	 */
	if (forward >= BLOCK_PAGES / 2 && index <= WIDEST_GAP) {
		forward = BLOCK_PAGES;
		backward = index;
	}
	for (; forward && end < BLOCK_PAGES &&
	       (block->flags[end] & (flag | needed | PAGE_MOVED)) == needed &&
	       may_guess(mapping, block_address(block, end));
	     forward--)
		end++;
	for (; backward && start &&
	       (block->flags[start - 1] & (flag | needed | PAGE_MOVED)) == needed &&
	       may_guess(mapping, block_address(block, start - 1));
	     backward--)
		start--;
	return (struct choice){ start, end, flag | (descends ? PAGE_DESCENDING : 0) };
}

/* Generated code may change under a job in ways that only its generator knows to be safe. */
static bool is_code(const struct mapping *mapping)
{
	return mapping->has_file && (mapping->protection & (PROT_EXEC | PROT_WRITE)) == PROT_EXEC;
}

static void open_pages(struct block *block, const struct mapping *mapping, struct choice pages,
		       uintptr_t opener)
{
	unsigned int flags = pages.flags | PAGE_GUESSED | (is_code(mapping) ? PAGE_CODE : 0) |
			     (mapping->has_file ? PAGE_OF_FILE : 0);

	for (size_t start = pages.start, end; start < pages.end; start = end) {
		end = smaller(block_run_end(block, start, PAGE_CACHED), pages.end);
		if (!block->flags[start] && !map(block, start, end, NULL))
			continue;
		require(protect(block, start, end, PROT_READ | (is_code(mapping) ? PROT_EXEC : 0)));
		for (size_t index = start; index < end; index++) {
			block->flags[index] |= flags;
			block->openers[index] = opener;
		}
	}
}

static bool open_for_reading(struct block *block, const struct mapping *mapping, size_t index,
			     uintptr_t opener)
{
	open_pages(block, mapping, choose_pages(block, mapping, index, PAGE_OPEN, 0), opener);
	/* A guessed page may lie beyond the end of a file. */
	if (!(block->flags[index] & PAGE_OPEN))
		open_pages(block, mapping, (struct choice){ index, index + 1, PAGE_OPEN }, opener);
	return block->flags[index] & PAGE_OPEN;
}

/* A file's page stops following its file at the first store, so none of those is guessed. */
static bool open_for_writing(struct block *block, const struct mapping *mapping, size_t index)
{
	struct choice pages = { index, index + 1, PAGE_WRITABLE };
	bool keeps_before = worker->shared.answer.has_snapshot;

	if (!mapping->has_file)
		pages = choose_pages(block, mapping, index, PAGE_WRITABLE, PAGE_OPEN);
	if ((keeps_before &&
	     worker->before_count + pages.end - pages.start > CORELEND_LOOP_WRITTEN_PAGES) ||
	    !protect(block, pages.start, pages.end, PROT_READ | PROT_WRITE))
		return false;
	for (index = pages.start; index < pages.end; index++) {
		block->flags[index] |= pages.flags;
		if (!keeps_before)
			continue;
		if (block->flags[index] & PAGE_PREDICTED)
			worker->shared.answer.shared_pages++;
		else
			worker->shared.answer.written_pages++;
		block->before[index] = worker->before_count++;
		copy_bytes(&worker->before[block->before[index]],
			   (void *)block_address(block, index), PAGE_BYTES);
	}
	return true;
}

enum corelend_loop_ending pages_open(uintptr_t address, unsigned long error, uintptr_t opener)
{
	unsigned int needed = error & FAULT_WAS_STORE ? PROT_READ | PROT_WRITE : PROT_READ;
	size_t index = index_of(address);
	struct mapping mapping;
	struct block *block;
	unsigned int flags;

	if (!mappings_find(&worker->mappings, address, &mapping) || ~mapping.protection & needed)
		return CORELEND_ENDING_FAULT;
	block = pages_find_block(address, true);
	if (!block || mapping.protection & MAPPING_SHARED ||
	    (error & FAULT_WAS_FETCH && !is_code(&mapping)))
		return CORELEND_ENDING_UNTRACKED;
	flags = block->flags[index];
	if (!(flags & PAGE_OPEN) && !open_for_reading(block, &mapping, index, opener))
		return CORELEND_ENDING_UNTRACKED;
	if (error & FAULT_WAS_STORE && !(flags & (PAGE_WRITABLE | PAGE_CODE)) &&
	    !open_for_writing(block, &mapping, index))
		return CORELEND_ENDING_UNTRACKED;
	/* Then the cause was another, such as a protection key. */
	if (block->flags[index] == flags)
		return CORELEND_ENDING_UNTRACKED;
	block->flags[index] &= ~PAGE_GUESSED;
	/* A load may open many more pages, which the program does not change. */
	if (error & FAULT_WAS_STORE && block->flags[index] & PAGE_PREDICTED)
		block->openers[index] = opener;
	return CORELEND_ENDING_ASKED;
}

// SPDX-License-Identifier: MIT
/*
 * A job is right about a moved page if every byte that it has read before writing it is the same in
 * the program. The rest of the page may differ, and is left as the program has it.
 *
 * Each block has a place after the table, for its pages, their maps, and their contents at the
 * snapshot. Only moved pages are open there, so that an access cannot stray into another.
 */
#include <sys/mman.h>
#include <sys/uio.h>

#include "lib/loops/worker.h"

#define BEFORE (CORELEND_BYTES_DEFERRED + 2 * BLOCK_BYTES)
#define PLACE_BYTES (BEFORE + 2 * BLOCK_BYTES)

/* In the map of reads: by whatever had the page open. In that of totals: no total. */
#define ANY_READER 0xff
#define RESERVED 1

/* The places keep their memory and their blocks for so many jobs. */
#define JOBS_PER_DISCARD 32

/* So many pages are fetched in one system call. */
#define FETCHED_PAGES 64

static const struct page zeroes;

static intptr_t *table_entry(uintptr_t address)
{
	return (intptr_t *)(worker->shared.address + CORELEND_LOOP_TABLE_OFFSET) +
	       (uint32_t)(address / PAGE_BYTES);
}

static uint8_t *first_place(void)
{
	return (uint8_t *)table_entry(0) + CORELEND_BYTES_TABLE_SIZE;
}

static uint8_t *place_of(const struct block *block, size_t index)
{
	return first_place() + (block->place - 1) * PLACE_BYTES + index * PAGE_BYTES;
}

#define for_each_moved_page(block, index)                                                  \
	for_each_block(block)                                                              \
		for (size_t index = 0; (block)->place && (index) < BLOCK_PAGES; (index)++) \
			if ((block)->flags[index] & PAGE_MOVED)

uint8_t *bytes_find(uintptr_t address)
{
	const struct block *block = pages_find_block(address, false);

	if (!block || !(block->flags[index_of(address)] & PAGE_MOVED))
		return NULL;
	return place_of(block, 0) + address % BLOCK_BYTES;
}

uintptr_t bytes_origin(uintptr_t place)
{
	size_t offset = place - (uintptr_t)first_place();

	if (offset >= worker->place_count * PLACE_BYTES)
		return 0;
	return worker->place_bases[offset / PLACE_BYTES] + offset % PLACE_BYTES;
}

static bool map_table(void)
{
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
	const size_t size = CORELEND_BYTES_TABLE_SIZE + MOST_BLOCKS * PLACE_BYTES;

	if (SYSCALL(mmap, table_entry(0), size, PROT_READ | PROT_WRITE, flags, -1) < 0)
		return false;
	SYSCALL(madvise, table_entry(0), size, MADV_NOHUGEPAGE);
	return true;
}

static bool take_place(struct block *block)
{
	if (worker->place_count == MOST_BLOCKS ||
	    SYSCALL(mprotect, first_place() + worker->place_count * PLACE_BYTES,
		    CORELEND_BYTES_READ, PROT_NONE))
		return false;
	worker->place_bases[worker->place_count++] = block->base;
	block->place = worker->place_count;
	return true;
}

/* Whatever once lay there, the job is going to allocate from it. */
static bool is_in_reserve(uintptr_t page, struct corelend_reserve reserve)
{
	return page >= reserve.block && page + PAGE_BYTES <= reserve.block + reserve.bytes;
}

/* Pushes and calls cannot be rewritten, and a watchpoint does not follow a page that is moved. */
static bool is_fixed_stack(uintptr_t page)
{
	const struct corelend_loop_job *job = &worker->shared.job;
	uintptr_t pointer = job->start.machine.registers[REG_RSP] + CORELEND_LOOP_STUB_STACK;

	return range_has(job->stack, page) && (page <= pointer || totals_cover(page, PAGE_BYTES));
}

static bool may_move(uintptr_t page)
{
	const unsigned int rights = PROT_READ | PROT_WRITE | PROT_EXEC | MAPPING_SHARED;
	struct mapping mapping;

	return worker->has_table && !is_repetition() &&
	       worker->moved_pages < CORELEND_LOOP_WRITTEN_PAGES &&
	       mappings_find(&worker->mappings, page, &mapping) &&
	       (mapping.protection & rights) == (PROT_READ | PROT_WRITE) && !is_fixed_stack(page) &&
	       (mapping.end != worker->shared.job.stack.end ||
		page >= worker->shared.job.stack.start) &&
	       page != worker->shared.control && page != worker->shared.marker &&
	       !range_has(heap_range(), page) && !is_in_reserve(page, worker->shared.job.reserve) &&
	       !is_in_reserve(page, worker->shared.job.bridge_reserve);
}

static void clear_maps(uint8_t *place, uint8_t reader)
{
	fill_bytes(place + CORELEND_BYTES_READ, reader, PAGE_BYTES);
	fill_bytes(place + CORELEND_BYTES_WRITTEN, 0, PAGE_BYTES);
	if (worker->has_deferred_bytes)
		fill_bytes(place + CORELEND_BYTES_DEFERRED, 0, PAGE_BYTES);
}

/* For a page that has been stored to already. */
static void mark_changes(uint8_t *place)
{
	for (size_t offset = 0; offset < PAGE_BYTES; offset++)
		if (place[offset] != place[BEFORE + offset])
			place[CORELEND_BYTES_WRITTEN + offset] = 0xff;
}

bool bytes_move_page(uintptr_t address, uintptr_t opener)
{
	uintptr_t page = page_of(address);
	size_t index = index_of(page);
	struct block *block;
	unsigned int flags;
	uint8_t *place;

	if (bytes_find(page) || !may_move(page))
		return false;
	block = pages_find_block(page, true);
	if (!block || (!block->place && !take_place(block)))
		return false;
	flags = block->flags[index];
	place = place_of(block, index);
	if (SYSCALL(mprotect, place, PAGE_BYTES, PROT_READ | PROT_WRITE))
		return false;
	if (flags & (PAGE_OPEN | PAGE_PREDICTED)) {
		require(!SYSCALL(mprotect, page, PAGE_BYTES, PROT_READ));
		copy_bytes(place, (void *)page, PAGE_BYTES);
	} else if (!pages_read(place, page, PAGE_BYTES)) {
		require(!SYSCALL(mprotect, place, PAGE_BYTES, PROT_NONE));
		return false;
	}
	if (has_snapshot())
		copy_bytes(place + BEFORE,
			   flags & PAGE_WRITABLE ? (void *)&worker->before[block->before[index]] :
						   place,
			   PAGE_BYTES);
	clear_maps(place, flags & PAGE_OPEN ? ANY_READER : 0);
	if (has_snapshot() && flags & PAGE_WRITABLE)
		mark_changes(place);
	if (flags)
		pages_drop((struct corelend_loop_range){ page, page + PAGE_BYTES });
	block->flags[index] = PAGE_OPEN | PAGE_MOVED | (flags & PAGE_GUESSED) |
			      (flags & PAGE_WRITABLE ? flags & PAGE_OF_FILE : 0);
	if (!(flags & PAGE_OPEN))
		block->openers[index] = opener;
	*table_entry(page) = (uintptr_t)place - page;
	worker->moved_pages++;
	worker->shared.answer.shared_pages++;
	return true;
}

void bytes_mark(uint8_t *place, size_t size, bool stores)
{
	if (stores)
		fill_bytes(place + CORELEND_BYTES_WRITTEN, 0xff, size);
	for (size_t index = 0; !stores && index < size; index++)
		if (!place[CORELEND_BYTES_WRITTEN + index])
			place[CORELEND_BYTES_READ + index] = CORELEND_BYTES_OTHER_READER;
}

bool bytes_are_stored(uintptr_t address, size_t size)
{
	for (const uint8_t *place; size; size--) {
		place = bytes_find(address++);
		if (place && place[CORELEND_BYTES_WRITTEN])
			return true;
	}
	return false;
}

bool bytes_reserve(uintptr_t address, size_t size)
{
	worker->has_deferred_bytes = true;
	for (size_t done = 0, piece; done < size; done += piece) {
		piece = bytes_in_page(address + done, size - done);
		if (!bytes_find(address + done) && !bytes_move_page(address + done, 0))
			return false;
		fill_bytes(bytes_find(address + done) + CORELEND_BYTES_DEFERRED, RESERVED, piece);
	}
	return true;
}

static bool is_clear(const uint8_t *map)
{
	return pages_equal((const void *)map, &zeroes);
}

static void forget_page(struct block *block, size_t index)
{
	block->flags[index] = 0;
	*table_entry(block_address(block, index)) = 0;
	worker->moved_pages--;
}

static void discard_places(bool frees_memory)
{
	for_each_moved_page(block, index)
		forget_page(block, index);
	for_each_block(block)
		block->place = 0;
	worker->place_count = 0;
	if (!frees_memory)
		return;
	require(!SYSCALL(madvise, first_place(), MOST_BLOCKS * PLACE_BYTES, MADV_DONTNEED));
	worker->has_deferred_bytes = false;
}

/* A page that has gone may keep old contents. The check finds that, as it does a stale one. */
static void fetch_pages(const struct iovec *local, const struct iovec *remote, size_t count)
{
	SYSCALL(process_vm_readv, worker->shared.program, local, count, remote, count);
}

static bool stays_moved(const struct block *block, size_t index)
{
	const uint8_t *place = place_of(block, index);

	return !is_fixed_stack(block_address(block, index)) &&
	       (!is_clear(place + CORELEND_BYTES_WRITTEN) ||
		(!is_clear(place + CORELEND_BYTES_READ) && fault_is_opener(block->openers[index])));
}

static void renew_pages(void)
{
	struct iovec local[FETCHED_PAGES], remote[FETCHED_PAGES];
	size_t count = 0;

	for_each_moved_page(block, index) {
		uint8_t *place = place_of(block, index);

		if (!stays_moved(block, index)) {
			require(!SYSCALL(mprotect, place, PAGE_BYTES, PROT_NONE));
			forget_page(block, index);
			continue;
		}
		local[count] = (struct iovec){ place, PAGE_BYTES };
		remote[count++] = (struct iovec){ (void *)block_address(block, index), PAGE_BYTES };
		if (count == FETCHED_PAGES) {
			fetch_pages(local, remote, count);
			count = 0;
		}
	}
	if (count)
		fetch_pages(local, remote, count);
}

/*
 * The maps count only from the snapshot on, and are cleared then. A new reserve may lie where a
 * moved page was.
 */
void bytes_begin_job(void)
{
	const struct corelend_loop_job *job = &worker->shared.job;
	bool is_due = worker->has_table && !(worker->number % JOBS_PER_DISCARD);

	if (is_due || !job->is_same_loop || is_repetition() || !job->moves_pages ||
	    job->reserve.block)
		discard_places(is_due);
	else
		renew_pages();
	if (!worker->has_table && job->moves_pages)
		worker->has_table = map_table();
	worker->has_deferred_bytes |= job->placeholder;
}

void bytes_take_snapshot(void)
{
	for_each_moved_page(block, index) {
		uint8_t *place = place_of(block, index);

		block->flags[index] &= ~(PAGE_GUESSED | PAGE_OF_FILE);
		copy_bytes(place + BEFORE, place, PAGE_BYTES);
		clear_maps(place, 0);
	}
}

bool bytes_are_unread(const struct block *block, size_t index)
{
	const uint8_t *place = place_of(block, index);

	return is_clear(place + CORELEND_BYTES_READ) &&
	       (!worker->has_deferred_bytes || is_clear(place + CORELEND_BYTES_DEFERRED));
}

/* Has 0xff for each byte of @word that is not 0. */
static uint64_t mask_of(uint64_t word)
{
	const uint64_t low_bits = 0x7f7f7f7f7f7f7f7f;

	return (((((word & low_bits) + low_bits) | word) & ~low_bits) >> 7) * 0xff;
}

static struct corelend_loop_conflict name_conflict(const struct block *block, size_t index,
						   size_t offset)
{
	const uint8_t *place = place_of(block, index) + offset;
	unsigned int reader = place[CORELEND_BYTES_READ];
	struct corelend_loop_conflict conflict = {
		.address = block_address(block, index) + offset,
		.kind = place[CORELEND_BYTES_DEFERRED] ? CORELEND_CONFLICT_DEFERRED :
							 CORELEND_CONFLICT_BYTES,
	};

	if (reader == ANY_READER) {
		conflict.instruction = block->openers[index];
		conflict.kind = block->flags[index] & PAGE_GUESSED ? CORELEND_CONFLICT_GUESSED :
								     CORELEND_CONFLICT_READ;
	} else if (reader && reader != CORELEND_BYTES_OTHER_READER) {
		conflict.instruction = worker->shared.overlay.readers[reader - 1];
	}
	return conflict;
}

/* Returns the offset of a deferred byte that the job has used, or PAGE_BYTES. */
static size_t take_deferred_bytes(uint8_t *place, const struct page *actual)
{
	memory_word *now = (void *)place;
	const memory_word *reads = (void *)(place + CORELEND_BYTES_READ);
	const memory_word *writes = (void *)(place + CORELEND_BYTES_WRITTEN);
	const struct page *deferred = (void *)(place + CORELEND_BYTES_DEFERRED);

	for (size_t word = 0; (word = next_difference(deferred, &zeroes, word)) < PAGE_WORDS;
	     word++) {
		uint64_t mask = mask_of(deferred->words[word]);
		uint64_t used = mask & (mask_of(reads[word]) | writes[word]);

		if (used)
			return word * sizeof(*now) + __builtin_ctzl(used) / 8;
		now[word] ^= (now[word] ^ actual->words[word]) & mask;
	}
	return PAGE_BYTES;
}

bool bytes_check(const struct block *block, size_t index, const struct page *actual,
		 struct corelend_loop_conflict *conflict)
{
	uint8_t *place = place_of(block, index);
	struct byte_mask reads;
	const struct touched_page page = { block_address(block, index), actual,
					   (void *)(place + BEFORE), &reads };
	size_t offset = PAGE_BYTES;

	byte_mask_from_map(&reads, place + CORELEND_BYTES_READ);
	if (worker->has_deferred_bytes)
		offset = take_deferred_bytes(place, actual);
	/* Without a difference, that is a large number. */
	offset = smaller(offset, check_page(&page, &worker->dead) - page.address);
	if (offset < PAGE_BYTES)
		*conflict = name_conflict(block, index, offset);
	return offset == PAGE_BYTES;
}

static bool is_stored(const uint8_t *byte)
{
	return byte[CORELEND_BYTES_WRITTEN] ||
	       (worker->has_deferred_bytes && byte[CORELEND_BYTES_DEFERRED] > RESERVED);
}

/* Returns the start of the first word, from that of @offset on, that has any mark in that @map. */
static size_t skip_clear_words(const uint8_t *map, size_t offset)
{
	return next_difference((const void *)map, &zeroes, offset / sizeof(memory_word)) *
	       sizeof(memory_word);
}

/* Returns where the bytes from @offset on stop being stored to, or not stored to. */
static size_t find_run_end(const uint8_t *place, size_t offset)
{
	const uint8_t *written = place + CORELEND_BYTES_WRITTEN;
	bool stored = is_stored(place + offset);

	for (size_t next; offset < PAGE_BYTES && is_stored(place + offset) == stored;
	     offset = larger(next, offset + 1)) {
		if (offset % sizeof(memory_word))
			next = 0;
		else if (stored)
			next = ~*(const memory_word *)(written + offset) ?
				       0 :
				       offset + sizeof(memory_word);
		else if (worker->has_deferred_bytes)
			next = smaller(skip_clear_words(written, offset),
				       skip_clear_words(place + CORELEND_BYTES_DEFERRED, offset));
		else
			next = skip_clear_words(written, offset);
	}
	return offset;
}

bool bytes_describe(const struct block *block, size_t index, struct change_log *log)
{
	const uint8_t *place = place_of(block, index);

	for (size_t start = 0, end; start < PAGE_BYTES; start = end) {
		end = find_run_end(place, start);
		if (is_stored(place + start) &&
		    !changes_add_bytes(log, block_address(block, index) + start, place + start,
				       end - start))
			return false;
	}
	return true;
}

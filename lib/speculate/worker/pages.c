// SPDX-License-Identifier: MIT
/*
 * Copies the program's pages into the worker as a call touches them: data, constants and code.
 *
 * Invariant: when a call starts or a page is opened, the page equals its snapshot in the
 * mailbox, but for the worker's own patches to code. Every open page is reported, touched or not.
 * So a copy that is stale or torn can cost a commit, and nothing more.
 *
 * Stores are known by their faults, since one of an equal value must still make its page dirty.
 * A page of a file stops following the file then, so for those the storing call is known exactly.
 */
#include <sys/mman.h>
#include <sys/uio.h>

#include "lib/speculate/worker/internal.h"

/* A page that keeps coming back stays open for up to 2 to this power jobs. */
#define LONGEST_STAY_SHIFT 12

/* One that is read, and not as part of a stream, may be a table's. A fault costs 30 checks. */
#define FIRST_STAY_SHIFT 4

/* A writable page that so many jobs in a row have left as it was is made read-only again. */
#define UNCHANGED_JOBS 4

/* Sorting is quadratic at worst, so it stops here. */
#define MOST_SORTED 1024

#define READ_WRITE (PROT_READ | PROT_WRITE)

/* With protection keys this cannot be read, so a call that would see a patch faults instead. */
#define PATCHED_CODE PROT_EXEC

static struct page_table *table(void)
{
	return &worker->state.pages;
}

static uint32_t bucket_of(uintptr_t address)
{
	return (address / PAGE_BYTES + address / PAGE_BYTES / PAGE_BUCKETS * 1237) % PAGE_BUCKETS;
}

static struct open_page *find(uintptr_t address)
{
	struct open_page *entries = table()->entries;

	for (uint32_t at = table()->buckets[bucket_of(address)]; at; at = entries[at].next)
		if (entries[at].address == address)
			return &entries[at];
	return NULL;
}

static struct open_page *nth_open(uint32_t position)
{
	return &table()->entries[table()->order[position]];
}

static const struct page *snapshot_of(const struct open_page *page)
{
	return &worker->mailbox.snapshots[page->snapshot];
}

/* Returns how many bytes it could copy. */
size_t pages_fetch(void *to, uintptr_t from, size_t size)
{
	struct iovec local = { to, size }, remote = { (void *)from, size };
	long copied = worker->state.use_memory_file ?
			      SYSCALL(pread64, worker_origin.memory_file, to, size, from) :
			      SYSCALL(process_vm_readv, worker_origin.program, &local, 1, &remote,
				      1);

	if (copied <= 0)
		return 0;
	warmup_overlay(to, from, copied);
	return copied;
}

static void renew_snapshot(struct open_page *page)
{
	snapshots_retire(page->snapshot);
	page->snapshot = snapshots_take((const struct page *)page->address, 1);
}

static uint16_t tag_of(uintptr_t address)
{
	return address / PAGE_BYTES / PAGE_BUCKETS + 1;
}

/* After a failure, part of a stream is read again, which says nothing of the future. */
static bool has_returned(uintptr_t address)
{
	const struct visit *visit = &table()->visits[bucket_of(address)];

	return visit->tag == tag_of(address) &&
	       (visit->stay_shift || visit->refresh_epoch == (uint8_t)table()->refresh_epoch);
}

/* Whether an open page is touched cannot be seen, so each time it returns it stays longer. */
static uint16_t length_of_stay(uintptr_t address, int protection, bool passing)
{
	struct visit *visit = &table()->visits[bucket_of(address)];
	uint32_t shift = protection & PROT_EXEC ? LONGEST_STAY_SHIFT :
			 passing		? 0 :
						  FIRST_STAY_SHIFT;

	if (has_returned(address))
		shift = smaller(larger(shift, visit->stay_shift + 2), LONGEST_STAY_SHIFT);
	/* The job after a warm-up comes to some of the same pages as a matter of course. */
	if (shift || !worker->state.warming_up)
		*visit = (struct visit){ tag_of(address), shift, table()->refresh_epoch };
	return (1U << shift) - 1;
}

static void note_store(struct open_page *page)
{
	page->stored = true;
	page->stored_at = page->has_file ? output_length() + 1 : 0;
}

static struct open_page *add(uintptr_t address, uint32_t snapshot, const struct mapping *mapping,
			     bool stored)
{
	struct page_table *pages = table();
	uint32_t index = pages->free ?: ++pages->used;
	struct open_page *page = &pages->entries[index];
	uint16_t *bucket = &pages->buckets[bucket_of(address)];

	pages->free = pages->free ? page->next : 0;
	*page = (struct open_page){
		.address = address,
		.snapshot = snapshot,
		.next = *bucket,
		.jobs_left = length_of_stay(address, (int)mapping->protection,
					    stored || table()->read_ahead.pages > 1),
		.protection = mapping->protection,
		.has_file = mapping->has_file,
	};
	if (stored)
		note_store(page);
	*bucket = index;
	pages->order[pages->count++] = index;
	return page;
}

static void remove_entry(struct open_page *page)
{
	struct page_table *pages = table();
	uint16_t *link = &pages->buckets[bucket_of(page->address)];

	while (&pages->entries[*link] != page)
		link = &pages->entries[*link].next;
	*link = page->next;
	snapshots_retire(page->snapshot);
	page->next = pages->free;
	pages->free = page - pages->entries;
	page->address = 0;
}

static void sweep(void)
{
	uintptr_t start = 0, end = 0;
	uint32_t kept = 0;

	for (uint32_t position = 0; position < table()->count; position++) {
		struct open_page *page = nth_open(position);

		if (!page->closing) {
			table()->order[kept++] = table()->order[position];
			continue;
		}
		if (page->address != end) {
			if (end && SYSCALL(munmap, start, end - start))
				SYSCALL(exit_group, 1);
			start = page->address;
		}
		end = page->address + PAGE_BYTES;
		remove_entry(page);
	}
	if (end && SYSCALL(munmap, start, end - start))
		SYSCALL(exit_group, 1);
	table()->count = kept;
}

void pages_close_range(uintptr_t start, size_t size)
{
	for (uint32_t position = 0; position < table()->count; position++)
		if (nth_open(position)->address - start < size)
			nth_open(position)->closing = true;
	sweep();
}

void pages_close_patched(void)
{
	for (uint32_t position = 0; position < table()->count; position++)
		if (nth_open(position)->patched)
			nth_open(position)->closing = true;
	sweep();
}

/* Any other is taken not to have changed, until a job has failed or the worker has had none. */
static bool may_be_stale(const struct open_page *page)
{
	return page->stored || ((page->protection & PROT_WRITE) &&
				table()->refresh_epoch != worker->state.job->refresh_epoch);
}

/* Returns how many such pages, from @position on, follow each other in memory. */
static uint32_t stale_run(uint32_t position)
{
	uint32_t length = 0;

	while (length < FETCH_PAGES && position + length < table()->count &&
	       may_be_stale(nth_open(position + length)) &&
	       nth_open(position + length)->address ==
		       nth_open(position)->address + length * PAGE_BYTES)
		length++;
	return length;
}

static void protect(uintptr_t start, size_t count, int protection)
{
	if (SYSCALL(mprotect, start, count * PAGE_BYTES, protection))
		worker_end();
}

/* One that calls keep storing equal values to is tried ever more seldom. */
static void forbid_stores(struct open_page *page)
{
	protect(page->address, 1, PROT_READ);
	page->stored = false;
	page->unchanged_jobs = 0;
	page->demotions += page->demotions < LONGEST_STAY_SHIFT;
}

/* Brings writable pages up to date, which also undoes the last job's writes. */
static void refresh(uint32_t position, uint32_t length)
{
	size_t fetched = pages_fetch(worker->fetched, nth_open(position)->address,
				     length * PAGE_BYTES);

	for (uint32_t index = 0; index < length; index++) {
		struct open_page *page = nth_open(position + index);
		const struct page *contents = &worker->fetched[index];

		/* One that the program changes would conflict even if no call touched it. */
		if (index >= fetched / PAGE_BYTES ||
		    (!page->stored && !pages_equal(contents, (const struct page *)page->address))) {
			page->closing = true;
			continue;
		}
		/* The program updates the snapshots of stored pages as it commits. */
		if (page->stored) {
			bool same = pages_equal(contents, (const struct page *)page->address) &&
				    pages_equal(contents, snapshot_of(page));

			page->unchanged_jobs = same ? page->unchanged_jobs + 1 : 0;
			copy_bytes((void *)page->address, contents, PAGE_BYTES);
			renew_snapshot(page);
			if (page->unchanged_jobs >= UNCHANGED_JOBS << page->demotions)
				forbid_stores(page);
		}
	}
}

/* Neighbours are fetched and checked together. The order changes little from job to job. */
static void sort_by_address(void)
{
	uint16_t *order = table()->order;

	for (uint32_t position = 1; position < smaller(table()->count, MOST_SORTED); position++) {
		uint16_t entry = order[position];
		uint32_t at = position;

		for (; at && nth_open(at - 1)->address > table()->entries[entry].address; at--)
			order[at] = order[at - 1];
		order[at] = entry;
	}
}

/* Read-only pages are taken not to change, until the program finds otherwise and has us flush. */
void pages_prepare(void)
{
	if (table()->flush_epoch != worker->state.job->flush_epoch) {
		table()->flush_epoch = worker->state.job->flush_epoch;
		worker->state.mappings.count = 0;
		pages_close_range(0, UINTPTR_MAX);
	}
	sort_by_address();
	for (uint32_t position = 0, run; position < table()->count; position += run ?: 1) {
		run = stale_run(position);
		if (run)
			refresh(position, run);
	}
	table()->refresh_epoch = worker->state.job->refresh_epoch;
	sweep();
}

static bool is_vacant(uintptr_t address)
{
	return !find(address) && byte_track_index(address) < 0 && !stack_holds(address) &&
	       address - worker->state.heap_reserve >= worker->state.heap_reserve_bytes;
}

static size_t pages_to_fetch(uintptr_t start, const struct mapping *mapping, bool store)
{
	const struct visit *visit = &table()->visits[bucket_of(start)];
	bool novel = !store && !(mapping->protection & PROT_EXEC) &&
		     !(has_returned(start) && visit->stay_shift);
	size_t wanted = read_ahead_wanted(&table()->read_ahead, start, mapping->start, novel);
	size_t count = 0;

	if (store && mapping->has_file)
		wanted = 1;
	while (count < wanted && table()->count + count < MOST_PAGES - 1 &&
	       start + count * PAGE_BYTES < mapping->end && is_vacant(start + count * PAGE_BYTES))
		count++;
	read_ahead_note(&table()->read_ahead, start, count, novel);
	return count;
}

/* This refuses the worker's own memory and the frozen copies, too. */
static bool map_vacant(uintptr_t start, size_t count)
{
	return SYSCALL(mmap, start, count * PAGE_BYTES, READ_WRITE,
		       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE | MAP_POPULATE, -1) >= 0;
}

static enum corelend_failure allow_stores(struct open_page *page)
{
	if (page->stored || !(page->protection & PROT_WRITE))
		return CORELEND_FAILURE_FAULT;
	protect(page->address, 1, READ_WRITE);
	/* A store gives the page a copy of its own, in place of the snapshot that it may map. */
	*(volatile char *)page->address = *(const char *)page->address;
	renew_snapshot(page);
	note_store(page);
	return CORELEND_FAILURE_NONE;
}

/* These two return how many of @count pages they could open, or -1 if their place is taken. */
static long open_copies(uintptr_t start, size_t count, uint32_t *first)
{
	size_t fetched;

	if (!map_vacant(start, count))
		return -1;
	fetched = pages_fetch((void *)start, start, count * PAGE_BYTES) / PAGE_BYTES;
	if (fetched < count &&
	    SYSCALL(munmap, start + fetched * PAGE_BYTES, (count - fetched) * PAGE_BYTES))
		worker_end();
	if (fetched)
		*first = snapshots_take((const struct page *)start, fetched);
	return (long)fetched;
}

/* Data that is only read needs no copy but its snapshot. */
static long open_snapshots(uintptr_t start, size_t count, uint32_t *first)
{
	size_t fetched = pages_fetch(worker->fetched, start, count * PAGE_BYTES) / PAGE_BYTES;

	if (!fetched)
		return 0;
	*first = snapshots_take(worker->fetched, fetched);
	if (snapshots_map(*first, fetched, start))
		return (long)fetched;
	for (uint32_t index = 0; index < fetched; index++)
		snapshots_retire(*first + index);
	return -1;
}

/* For pages that were just fetched. One that may hold rdpid is left so that running it faults. */
static void protect_code(uintptr_t start, size_t count, uint32_t protection)
{
	for (uintptr_t page = start; page < start + count * PAGE_BYTES; page += PAGE_BYTES)
		protect(page, 1,
			processor_may_name_cpu((const uint8_t *)page) ? PROT_READ :
			heap_redirect(page)			      ? PATCHED_CODE :
									(int)protection);
}

enum corelend_failure pages_fault(uintptr_t address, bool store)
{
	uintptr_t start = page_of(address);
	struct open_page *page = find(start);
	struct mapping mapping;
	uint32_t first = 0;
	size_t count;
	long opened;
	bool copied;

	if (page && store)
		return allow_stores(page);
	if (page && (page->protection & PROT_EXEC))
		return CORELEND_FAILURE_INSTRUCTION;
	if (!is_vacant(start) || !mappings_find(&worker->state.mappings, start, &mapping) ||
	    !(mapping.protection & (store ? PROT_WRITE : PROT_READ)))
		return CORELEND_FAILURE_FAULT;
	if (mapping.start == process_info.vdso)
		return CORELEND_FAILURE_CLOCK;
	if ((mapping.protection & MAPPING_SHARED) ||
	    (mapping.protection & (PROT_WRITE | PROT_EXEC)) == (PROT_WRITE | PROT_EXEC))
		return CORELEND_FAILURE_SHARED_MEMORY;
	count = pages_to_fetch(start, &mapping, store);
	if (!count)
		return CORELEND_FAILURE_TOO_LARGE;
	copied = store || (mapping.protection & PROT_EXEC);
	opened = (copied ? open_copies : open_snapshots)(start, count, &first);
	if (opened < 0) {
		table()->read_ahead = (struct read_ahead){ 0 };
		return count > 1 ? CORELEND_FAILURE_NONE : CORELEND_FAILURE_FAULT;
	}
	for (long index = 0; index < opened; index++)
		add(start + index * PAGE_BYTES, first + index, &mapping, store)->guessed = index;
	if (mapping.protection & PROT_EXEC)
		protect_code(start, opened, mapping.protection);
	return opened ? CORELEND_FAILURE_NONE : CORELEND_FAILURE_FAULT;
}

/* Returns how many pages from @start on it opened, with no contents of the program's. */
static size_t open_blank(uintptr_t start, uintptr_t end)
{
	struct mapping mapping;
	size_t count = 0;

	if (!mappings_find(&worker->state.mappings, start, &mapping) ||
	    mapping.protection != READ_WRITE)
		return 0;
	while (start + count * PAGE_BYTES < smaller(end, mapping.end) &&
	       table()->count + count < MOST_PAGES - 1 && is_vacant(start + count * PAGE_BYTES))
		count++;
	if (!count || !map_vacant(start, count))
		return 0;
	for (size_t index = 0; index < count; index++) {
		uint32_t snapshot = snapshots_take((const struct page *)start + index, 1);
		struct open_page *page = add(start + index * PAGE_BYTES, snapshot, &mapping, true);

		page->blank = true;
		page->jobs_left = 0;
	}
	return count;
}

/* The whole pages of the range close after the job, so that the next finds them untouched. */
bool pages_blank(uintptr_t start, uintptr_t end, uintptr_t faulted)
{
	bool was_open = find(page_of(faulted));
	for (uintptr_t at = round_up(start, PAGE_BYTES); at < page_of(end);) {
		struct open_page *page = find(at);

		if (page)
			page->jobs_left = 0;
		at += PAGE_BYTES * (is_vacant(at) ? open_blank(at, page_of(end)) ?: 1 : 1);
	}
	return !was_open && find(page_of(faulted));
}

/* Rewrites code in the worker's copy alone. */
bool pages_patch(uintptr_t address, const void *bytes, size_t size)
{
	struct open_page *page = find(page_of(address));

	if (!page || page_of(address + size - 1) != page->address ||
	    SYSCALL(mprotect, page->address, PAGE_BYTES, READ_WRITE))
		return false;
	copy_bytes((void *)address, bytes, size);
	page->patched = true;
	protect(page->address, 1, PATCHED_CODE);
	return true;
}

void pages_output(struct change_log *log)
{
	for (uint32_t position = 0; position < table()->count; position++) {
		const struct open_page *page = nth_open(position);

		if (page->stored)
			output_changes(log, WATCHED_PAGES + position, page->address,
				       (const struct page *)page->address, snapshot_of(page));
	}
}

bool pages_report(void)
{
	uint32_t count = table()->count;

	for (uint32_t position = 0; position < count; position++) {
		const struct open_page *page = nth_open(position);

		worker->records[position] = (struct page_record){
			.address = page->address,
			.snapshot = page->snapshot,
			.stored_at = page->stored_at,
			.protection = page->protection,
			.stored = page->stored,
			.blank = page->blank,
		};
	}
	worker->state.report->pages = count;
	return output_write(worker->mailbox.slots[worker->state.slot].records, worker->records,
			    count * sizeof(struct page_record));
}

/* For a page that the job could store to. */
static void review_stores(struct open_page *page)
{
	struct visit *visit = &table()->visits[bucket_of(page->address)];
	bool warming_up = worker->state.warming_up;

	if (!warming_up && !(page->guessed && !page->jobs_left))
		return;
	if (pages_equal((const struct page *)page->address, snapshot_of(page))) {
		/* It was fetched in vain, so its next use is not a return. */
		if (page->guessed && !visit->stay_shift)
			visit->tag = 0;
	} else if (warming_up) {
		warmup_keep(page->address);
	}
}

void pages_tidy(void)
{
	/* The program checks nothing of a failed call, so it would never tell us of stale pages. */
	bool suspect = worker_may_be_stale();

	for (uint32_t position = table()->count; position--;) {
		struct open_page *page = nth_open(position);

		if (page->stored && !suspect)
			review_stores(page);
		page->closing = suspect || !page->jobs_left-- || page->stored_at;
	}
	if (suspect)
		worker->state.mappings.count = 0;
	sweep();
}

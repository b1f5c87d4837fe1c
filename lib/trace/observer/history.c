// SPDX-License-Identifier: MIT
/*
 * Changes are found by value, as a commit finds them, so the program runs with nothing protected.
 * A call's are seen as it is tried. Any other change belongs to a gap, and is dated to the one
 * before the call at which it is first seen. That is exact for a page that the last call touched.
 * When another page turns out to have changed, all writable memory is surveyed, so that a table
 * that was filled in one gap is not blamed on each later one in turn.
 *
 * Invariant: a change is never dated earlier than it happened, so an error adds conflicts.
 */
#include "lib/trace/observer/history.h"

#include <sys/mman.h>

#define BUCKETS (1U << 20)

/* The space for histories is mapped in these steps. */
#define CHUNK_BYTES (16 * MIB)

/* Pages with a date for each byte, at up to 28 KiB each. Any others are dated as a whole. */
#define MOST_DETAILED 32768

/* For this many calls after a change, a page is worth tracking by the byte. */
#define RECENT_CHANGE_CALLS 256

/* After so many surveys, each call pays for this many pages of the next: some 50 microseconds. */
#define FREE_SURVEYS 8
#define SURVEY_PAGES_A_CALL 32

/* A larger mapping is mostly a reservation. Its pages date from when a call first reads them. */
#define LARGEST_SURVEYED (1 * GIB)

#define SURVEY_BATCH_PAGES 64

/* Strides are followed in halves of words, since the other half of a counter may hold anything. */
typedef uint32_t __attribute__((may_alias)) half_word;
#define PAGE_HALVES (PAGE_BYTES / sizeof(half_word))

/* The gap before call n has the date 2n + 1, and the call 2n + 2. 0 is before any. */
typedef uint32_t date_t;

/**
 * struct details - kept once a page has changed
 * @contents: as last seen
 * @strides: how each half last changed
 * @moved: the call, counted from 1, at which it did
 * @dates: of each byte's last change that no stride foretold
 */
struct details {
	struct page contents;
	uint32_t strides[PAGE_HALVES];
	uint32_t moved[PAGE_HALVES];
	date_t dates[PAGE_BYTES];
};

/**
 * struct page_history - a page; calls are counted from 1 here
 * @next: in its bucket
 * @address: where it is
 * @hash: of its contents as last seen, while it has no @details
 * @details: or NULL
 * @whole: the date of the last change whose bytes are unknown
 * @latest: the latest of the dates in @details
 * @seen: the last call at which its contents were looked at
 * @seen_before: the one before that
 * @touched: the last call that touched it
 */
struct page_history {
	struct page_history *next;
	uintptr_t address;
	uint64_t hash;
	struct details *details;
	date_t whole;
	date_t latest;
	uint32_t seen;
	uint32_t seen_before;
	uint32_t touched;
};

static struct page_history *buckets[BUCKETS];
static uintptr_t space = HISTORY_BASE, space_end = HISTORY_BASE;
static size_t detailed;

static uint32_t surveys;
static int64_t survey_credit;
static bool wants_survey;

static uint32_t this_call(void)
{
	return question.number + 1;
}

static date_t this_gap(void)
{
	return 2 * question.number + 1;
}

static void *take_space(size_t size, size_t alignment)
{
	uintptr_t start = round_up(space, alignment);

	if (start + size > space_end) {
		if (space_end == OBSERVER_END ||
		    !map_zeroes(space_end, CHUNK_BYTES, PROT_READ | PROT_WRITE))
			return NULL;
		space_end += CHUNK_BYTES;
	}
	space = start + size;
	return (void *)start;
}

static struct page_history *find_or_add(uintptr_t address)
{
	struct page_history **bucket = &buckets[address / PAGE_BYTES % BUCKETS], *page = *bucket;

	while (page && page->address != address)
		page = page->next;
	if (page)
		return page;
	page = take_space(sizeof(*page), _Alignof(struct page_history));
	if (page) {
		page->address = address;
		page->next = *bucket;
		*bucket = page;
	}
	return page;
}

static uint64_t hash_of(const struct page *contents)
{
	uint64_t hashes[4] = { 0 };

	for (size_t word = 0; word < PAGE_WORDS; word++)
		hashes[word % 4] = key_mix(hashes[word % 4], contents->words[word]);
	return key_mix(key_mix(key_mix(hashes[0], hashes[1]), hashes[2]), hashes[3]);
}

static void add_details(struct page_history *page, const struct page *contents)
{
	if (page->details || detailed == MOST_DETAILED)
		return;
	page->details = take_space(sizeof(struct details), PAGE_BYTES);
	detailed++;
	if (page->details)
		copy_bytes(&page->details->contents, contents, PAGE_BYTES);
}

static bool is_exempt(uintptr_t address)
{
	for (size_t index = 0; index < EXEMPTIONS; index++)
		if (address >= question.exempt[index].start && address < question.exempt[index].end)
			return true;
	return false;
}

/* Returns whether any byte got the @date. */
static bool date_changes(struct page_history *page, const struct page *contents, date_t date)
{
	struct details *details = page->details;
	half_word *old = (half_word *)&details->contents;
	const half_word *new = (const half_word *)contents;

	for (size_t half = 2 * next_difference(contents, &details->contents, 0); half < PAGE_HALVES;
	     half++) {
		uint32_t stride = new[half] - old[half], flipped = new[half] ^ old[half];

		if (!stride)
			continue;
		if (stride == details->strides[half] && details->moved[half] == page->seen_before)
			flipped = 0;
		for (size_t byte = half * sizeof(*old); flipped; byte++, flipped >>= 8)
			if ((uint8_t)flipped &&
			    (date != this_gap() || !is_exempt(page->address + byte)))
				page->latest = details->dates[byte] = date;
		details->strides[half] = stride;
		details->moved[half] = this_call();
		old[half] = new[half];
	}
	return page->latest == date;
}

/* Returns whether the page has changed. One that no survey found has been mapped since. */
static bool look(struct page_history *page, const struct page *contents, bool surveyed)
{
	uint64_t hash = page->hash;

	if (page->seen == this_call())
		return false;
	page->seen_before = page->seen;
	page->seen = this_call();
	if (page->details)
		return date_changes(page, contents, this_gap());
	page->hash = hash_of(contents);
	if (page->seen_before ? page->hash == hash : !surveyed || !surveys)
		return false;
	page->whole = this_gap();
	return true;
}

static bool is_surveyed(const struct mapping *mapping)
{
	return mapping->protection == (PROT_READ | PROT_WRITE) &&
	       mapping->end - mapping->start <= LARGEST_SURVEYED;
}

static void survey_mapping(const struct mapping *mapping)
{
	static struct page batch[SURVEY_BATCH_PAGES];

	for (uintptr_t at = mapping->start; at < mapping->end; at += sizeof(batch)) {
		size_t count = fetch(batch, at, smaller(sizeof(batch), mapping->end - at)) /
			       PAGE_BYTES;

		for (size_t index = 0; index < count; index++) {
			struct page_history *page = find_or_add(at + index * PAGE_BYTES);

			if (page)
				look(page, &batch[index], true);
		}
		survey_credit -= surveys < FREE_SURVEYS ? 0 : count;
	}
}

static void survey(void)
{
	static struct mappings all;
	struct mapping unused;

	all.descriptor = OBSERVER_MAPS;
	all.listing = true;
	/* Nothing is at address 0, so this reads the whole list afresh. */
	mappings_find(&all, 0, &unused);
	for (size_t index = 0; index < all.count; index++)
		if (is_surveyed(&all.list[index]))
			survey_mapping(&all.list[index]);
	surveys++;
}

void history_begin_call(void)
{
	if (survey_credit < 0)
		survey_credit += SURVEY_PAGES_A_CALL;
	wants_survey = !surveys;
}

void history_end_call(void)
{
	if (wants_survey && survey_credit >= 0)
		survey();
}

struct page_history *history_open(uintptr_t address, const struct mapping *mapping,
				  const struct page *contents)
{
	struct page_history *page = find_or_add(address);

	if (!page || !(mapping->protection & PROT_WRITE))
		return page;
	if (look(page, contents, is_surveyed(mapping)))
		wants_survey |= page->seen_before != this_call() - 1;
	/* The caller's frame is sure to change, so its first change need not count as a whole. */
	if (page->whole == this_gap() || address == question.exempt[EXEMPT_STACK].start ||
	    address == page_of((uintptr_t)question.args) ||
	    address == page_of(question.exempt[EXEMPT_RSEQ].start))
		add_details(page, contents);
	return page;
}

bool history_changes_often(const struct page_history *page)
{
	return page->latest > page->whole && this_gap() - page->latest < 2 * RECENT_CHANGE_CALLS;
}

static void add_conflict(struct footprint *footprint, date_t date)
{
	uint32_t bit = (this_gap() - date) / 2;

	if (!date)
		return;
	if (bit >= TRACE_WINDOW)
		footprint->distant_conflict = smaller(footprint->distant_conflict ?: bit, bit);
	else if (date % 2)
		footprint->gap_conflicts |= 1ULL << bit;
	else
		footprint->call_conflicts |= 1ULL << bit;
}

void history_read(struct page_history *page, const struct byte_set *inputs,
		  struct footprint *footprint)
{
	footprint->pages++;
	footprint->new_pages += !page->touched || this_call() - page->touched > TRACE_WINDOW;
	page->touched = this_call();
	for (size_t word = 0; word < PAGE_BYTES / 64; word++) {
		if (inputs->bits[word] && !page->latest) {
			add_conflict(footprint, page->whole);
			return;
		}
		for (uint64_t rest = inputs->bits[word]; rest; rest &= rest - 1)
			add_conflict(footprint,
				     larger(page->details->dates[64 * word + __builtin_ctzll(rest)],
					    page->whole));
	}
}

void history_write(struct page_history *page, const struct page *before, const struct page *after)
{
	add_details(page, before);
	if (page->details) {
		date_changes(page, after, this_gap() + 1);
	} else {
		page->hash = hash_of(after);
		page->whole = this_gap() + 1;
	}
}

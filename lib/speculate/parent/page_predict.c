// SPDX-License-Identifier: MIT
/*
 * Predicts each word of a watched page by a stride, which changes only when the same difference
 * is seen twice in a row. That covers loop counters and cursors, and survives a loop's restart.
 *
 * A page is sampled as a call begins, so it is free of whatever a call changes and puts back.
 */
#include "lib/speculate/parent/page_predict.h"

#include "lib/speculate/parent/process_info.h"

/* A page is tracked by the byte for this many calls, and twice as many each further time. */
#define BYTE_TRACK_CALLS 1024ULL
#define MOST_DOUBLINGS 12

/* A page that has not changed in so many samples, and holds no argument, is not worth them. */
#define UNNEEDED_SAMPLES 32

/* Conflicts that are further apart than this cost less than watching their page would. */
#define RECURRING_JOBS 8

/* A page changes often if it conflicts twice in so many jobs, or so many of 8 samples differ. */
#define FREQUENT_JOBS 2
#define CHANGED_SAMPLES 3

static void forget(struct sampled_page *entry)
{
	entry->address = 0;
	entry->needed = 0;
	entry->epoch++;
}

static struct sampled_page *find_or_add(struct page_predictor *set, uintptr_t address, uint64_t now)
{
	struct sampled_page *oldest = set->pages;

	for (struct sampled_page *entry = set->pages; entry < set->pages + WATCHED_PAGES; entry++) {
		if (entry->address == address) {
			entry->needed = now;
			entry->unchanged = 0;
			return entry;
		}
		if (entry->needed < oldest->needed)
			oldest = entry;
	}
	oldest->address = address;
	oldest->samples = 0;
	oldest->moving_count = 0;
	fill_bytes(&oldest->strides, 0, PAGE_BYTES);
	oldest->conflicts = 0;
	oldest->changes = 0;
	oldest->unchanged = 0;
	oldest->direction = 0;
	oldest->awaited = false;
	oldest->track_bytes_until = 0;
	oldest->needed = now;
	oldest->epoch++;
	return oldest;
}

static bool is_refused(const struct page_predictor *set, uintptr_t address)
{
	return address - set->refused < set->refused_bytes;
}

void page_predict_add(struct page_predictor *set, uintptr_t address, uint64_t now)
{
	if (!is_refused(set, address))
		find_or_add(set, page_of(address), now);
}

/* Returns how many jobs have succeeded since the page last conflicted, or UINT64_MAX. */
static uint64_t record_conflict(struct page_predictor *set, uintptr_t page, uint64_t successes)
{
	for (size_t index = 0; index < WATCHED_PAGES; index++) {
		struct past_conflict *known = &set->past_conflicts[index];
		uint64_t since = successes - known->successes;

		if (known->address == page) {
			known->successes = successes;
			return since;
		}
	}
	set->past_conflicts[set->next_conflict++ % WATCHED_PAGES] =
		(struct past_conflict){ page, successes };
	return successes ? UINT64_MAX : 0;
}

static void track_bytes(struct sampled_page *entry, uint64_t now)
{
	entry->track_bytes_until = now + (BYTE_TRACK_CALLS
					  << smaller(entry->conflicts++, MOST_DOUBLINGS));
	entry->epoch++;
}

/* Returns the step to the next page, if calls have come to @page from one that they changed. */
static intptr_t direction_to(const struct page_predictor *set, uintptr_t page)
{
	for (const struct sampled_page *entry = set->pages; entry < set->pages + WATCHED_PAGES;
	     entry++)
		if (entry->address && entry->track_bytes_until && entry->changes &&
		    (page == entry->address + PAGE_BYTES || page == entry->address - PAGE_BYTES))
			return (intptr_t)(page - entry->address);
	return 0;
}

/* Jobs get to the next page before the program does, so that cannot wait for a conflict. */
static void add_next_page(struct page_predictor *set, const struct sampled_page *entry,
			  uint64_t now)
{
	intptr_t direction = entry->direction;
	struct sampled_page *next;

	if (is_refused(set, entry->address + direction) ||
	    !process_can_access(entry->address + direction, PAGE_BYTES, false))
		return;
	next = find_or_add(set, entry->address + direction, now);
	if (next->track_bytes_until)
		return;
	next->direction = direction;
	next->awaited = true;
	next->changes = 0;
	copy_bytes(&next->values, (const void *)next->address, PAGE_BYTES);
	track_bytes(next, now);
}

/* Tracking by the byte is no help against an update that is rare and real. */
bool page_predict_note_conflict(struct page_predictor *set, uintptr_t address, uint64_t now,
				uint64_t successes)
{
	uint64_t since = record_conflict(set, page_of(address), successes);
	intptr_t direction = direction_to(set, page_of(address));
	struct sampled_page *entry;

	if ((since > RECURRING_JOBS && !direction) || is_refused(set, address))
		return false;
	entry = find_or_add(set, page_of(address), now);
	if (since <= FREQUENT_JOBS || direction)
		entry->changes = UINT8_MAX;
	if (entry->track_bytes_until)
		return false;
	track_bytes(entry, now);
	entry->direction = direction;
	if (direction)
		add_next_page(set, entry, now);
	return true;
}

void page_predict_keep_tracking(struct page_predictor *set, const struct job *job, uint32_t pages,
				uint64_t now)
{
	for (size_t index = 0; index < WATCHED_PAGES; index++) {
		struct sampled_page *entry = &set->pages[index];

		if (!(pages & 1U << index) || entry->epoch != job->watched_epochs[index])
			continue;
		entry->needed = now;
		entry->unchanged = 0;
		entry->track_bytes_until = larger(entry->track_bytes_until, now + BYTE_TRACK_CALLS);
	}
}

void page_predict_reset_tracking(struct page_predictor *set)
{
	for (size_t index = 0; index < WATCHED_PAGES; index++)
		set->pages[index].epoch++;
}

void page_predict_drop(struct page_predictor *set, uintptr_t start, size_t size)
{
	for (struct sampled_page *entry = set->pages; entry < set->pages + WATCHED_PAGES; entry++)
		if (entry->address && entry->address - start < size)
			forget(entry);
}

void page_predict_refuse(struct page_predictor *set, uintptr_t start, size_t size)
{
	set->refused = start;
	set->refused_bytes = size;
	page_predict_drop(set, start, size);
}

/* Half of a word may be a counter while the other half is padding that holds anything. */
static uint64_t next_stride(uint64_t stride, uint64_t earlier, uint64_t last, uint64_t value)
{
	uint32_t low = value - last, high = (value >> 32) - (last >> 32);

	if (value - last == last - earlier)
		return value - last;
	if (low && low == (uint32_t)(last - earlier))
		return (int32_t)low;
	if (high && high == (uint32_t)((last >> 32) - (earlier >> 32)))
		return (uint64_t)high << 32;
	return stride;
}

static void sample(struct sampled_page *entry, uintptr_t stack)
{
	const struct page *page = (const struct page *)entry->address;
	size_t first = entry->address == page_of(stack) ? stack % PAGE_BYTES / 8 : 0;

	entry->changes = entry->changes << 1 |
			 (next_difference(page, &entry->values, first) < PAGE_WORDS);
	entry->moving_count = 0;
	for (size_t word = first; word < PAGE_WORDS; word++) {
		uint64_t value = page->words[word], last = entry->values.words[word];
		uint64_t earlier = entry->earlier.words[word];

		if (!((value ^ last) | (last ^ earlier) | entry->strides.words[word]))
			continue;
		if (entry->samples >= 2)
			entry->strides.words[word] = next_stride(entry->strides.words[word],
								 earlier, last, value);
		if (entry->strides.words[word])
			entry->moving[entry->moving_count++] = word;
		entry->earlier.words[word] = last;
		entry->values.words[word] = value;
	}
	entry->samples += entry->samples < 2;
}

void page_predict_sample(struct page_predictor *set, uint64_t now, uintptr_t stack)
{
	for (struct sampled_page *entry = set->pages; entry < set->pages + WATCHED_PAGES; entry++) {
		if (!entry->address || (entry->samples && set->sampled == now))
			continue;
		if (set->sampled + 1 != now)
			entry->samples = 0;
		if (entry->track_bytes_until && now > entry->track_bytes_until) {
			entry->track_bytes_until = 0;
			entry->awaited = false;
			entry->needed = now;
			entry->epoch++;
		}
		entry->unchanged += !entry->awaited;
		if (entry->unchanged > UNNEEDED_SAMPLES ||
		    !process_can_access(entry->address, PAGE_BYTES, false))
			forget(entry);
		else
			sample(entry, stack);
		if (entry->address && entry->track_bytes_until && (entry->changes & 1)) {
			entry->needed = now;
			entry->unchanged = 0;
		}
	}
	set->sampled = now;
	for (struct sampled_page *entry = set->pages; entry < set->pages + WATCHED_PAGES; entry++) {
		if (!entry->address || !entry->awaited || !entry->changes)
			continue;
		entry->awaited = false;
		entry->changes = UINT8_MAX;
		add_next_page(set, entry, now);
	}
}

void page_predict_describe(const struct page_predictor *set, struct job *job)
{
	job->byte_tracked = 0;
	job->changes_often = 0;
	for (size_t index = 0; index < WATCHED_PAGES; index++) {
		const struct sampled_page *entry = &set->pages[index];

		job->watched[index] = entry->address;
		job->watched_epochs[index] = entry->epoch;
		if (!entry->address)
			continue;
		job->byte_tracked |= entry->track_bytes_until ? 1U << index : 0;
		job->changes_often |= entry->awaited || __builtin_popcount(entry->changes) >=
								CHANGED_SAMPLES ?
					      1U << index :
					      0;
		copy_bytes(&job->images[index], &entry->values, PAGE_BYTES);
	}
}

static void add_patch(struct patch_list *list, struct patch patch)
{
	list->full |= list->count == MOST_PATCHES;
	if (!list->full)
		list->job->patches[list->count++] = patch;
}

void page_predict_strides(const struct page_predictor *set, uint64_t distance,
			  struct patch_list *list)
{
	for (uint32_t index = 0; index < WATCHED_PAGES; index++) {
		const struct sampled_page *entry = &set->pages[index];

		for (size_t at = 0; entry->address && at < entry->moving_count; at++) {
			uint32_t word = entry->moving[at];
			uint64_t value = entry->values.words[word] +
					 distance * entry->strides.words[word];

			add_patch(list, (struct patch){ index, word, UINT64_MAX, value });
		}
	}
}

void page_predict_overlay(struct patch_list *list, uintptr_t address, const void *data, size_t size)
{
	for (uint32_t index = 0; index < WATCHED_PAGES; index++) {
		uintptr_t page = list->job->watched[index], at = larger(page, address);
		uintptr_t end = smaller(page + PAGE_BYTES, address + size);

		while (page && at < end) {
			struct patch patch = { .page = index, .word = (at - page) / 8 };

			do {
				patch.mask |= 0xffULL << at % 8 * 8;
				patch.value |= (uint64_t)((const uint8_t *)data)[at - address]
					       << at % 8 * 8;
			} while (++at < end && at % 8);
			add_patch(list, patch);
		}
	}
}

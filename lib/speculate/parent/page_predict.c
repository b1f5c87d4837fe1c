// SPDX-License-Identifier: MIT
/*
 * Predicts each word of a watched page by a stride, which changes only when the same difference
 * is seen twice in a row. That covers loop counters and cursors, and survives a loop's restart.
 *
 * A page is sampled as a call begins, so it is free of whatever a call changes and puts back.
 */
#include "lib/speculate/parent/page_predict.h"

#include "lib/speculate/shared/host.h"

/* A page is fine for this many calls, doubling each time that it needs to be again. */
#define FINE_CALLS 1024ULL
#define MOST_DOUBLINGS 12

/* A page that has not changed in so many samples, and holds no argument, is not worth them. */
#define UNNEEDED_SAMPLES 32

/* Conflicts that are further apart than this cost less than watching their page would. */
#define RECURRING_JOBS 8

/* A page is restless if it conflicts twice within so many jobs, or so many of 8 samples differ. */
#define HABIT_JOBS 2
#define RESTLESS_SAMPLES 3

static void forget(struct watch *watch)
{
	watch->address = 0;
	watch->needed = 0;
	watch->epoch++;
}

static struct watch *find_or_add(struct watch_set *set, uintptr_t address, uint64_t now)
{
	struct watch *oldest = set->pages;

	for (struct watch *watch = set->pages; watch < set->pages + WATCHED_PAGES; watch++) {
		if (watch->address == address) {
			watch->needed = now;
			watch->unchanged = 0;
			return watch;
		}
		if (watch->needed < oldest->needed)
			oldest = watch;
	}
	oldest->address = address;
	oldest->samples = 0;
	oldest->moving_count = 0;
	fill_bytes(&oldest->strides, 0, PAGE_BYTES);
	oldest->conflicts = 0;
	oldest->changes = 0;
	oldest->unchanged = 0;
	oldest->heading = 0;
	oldest->awaited = false;
	oldest->fine_until = 0;
	oldest->needed = now;
	oldest->epoch++;
	return oldest;
}

static bool is_refused(const struct watch_set *set, uintptr_t address)
{
	return address - set->refused < set->refused_bytes;
}

void watch_need(struct watch_set *set, uintptr_t address, uint64_t now)
{
	if (!is_refused(set, address))
		find_or_add(set, page_of(address), now);
}

/* Returns how many jobs have succeeded since the page last conflicted, or UINT64_MAX. */
static uint64_t suspect(struct watch_set *set, uintptr_t page, uint64_t successes)
{
	for (size_t index = 0; index < WATCHED_PAGES; index++) {
		struct suspect *known = &set->suspects[index];
		uint64_t since = successes - known->successes;

		if (known->address == page) {
			known->successes = successes;
			return since;
		}
	}
	set->suspects[set->next_suspect++ % WATCHED_PAGES] = (struct suspect){ page, successes };
	return successes ? UINT64_MAX : 0;
}

static void make_fine(struct watch *watch, uint64_t now)
{
	watch->fine_until = now + (FINE_CALLS << smaller(watch->conflicts++, MOST_DOUBLINGS));
	watch->epoch++;
}

/* Returns where calls are heading, if they have come to @page from a restless neighbour. */
static intptr_t heading_to(const struct watch_set *set, uintptr_t page)
{
	for (const struct watch *watch = set->pages; watch < set->pages + WATCHED_PAGES; watch++)
		if (watch->address && watch->fine_until && watch->changes &&
		    (page == watch->address + PAGE_BYTES || page == watch->address - PAGE_BYTES))
			return (intptr_t)(page - watch->address);
	return 0;
}

/* Jobs get to the next page before the program does, so that cannot wait for a conflict. */
static void watch_next(struct watch_set *set, const struct watch *watch, uint64_t now)
{
	intptr_t heading = watch->heading;
	struct watch *next;

	if (is_refused(set, watch->address + heading) ||
	    !host_can_access(watch->address + heading, PAGE_BYTES, false))
		return;
	next = find_or_add(set, watch->address + heading, now);
	if (next->fine_until)
		return;
	next->heading = heading;
	next->awaited = true;
	next->changes = 0;
	copy_bytes(&next->values, (const void *)next->address, PAGE_BYTES);
	make_fine(next, now);
}

/* Tracking by the byte is no help against an update that is rare and real. */
bool watch_conflict(struct watch_set *set, uintptr_t address, uint64_t now, uint64_t successes)
{
	uint64_t since = suspect(set, page_of(address), successes);
	intptr_t heading = heading_to(set, page_of(address));
	struct watch *watch;

	if ((since > RECURRING_JOBS && !heading) || is_refused(set, address))
		return false;
	watch = find_or_add(set, page_of(address), now);
	if (since <= HABIT_JOBS || heading)
		watch->changes = UINT8_MAX;
	if (watch->fine_until)
		return false;
	make_fine(watch, now);
	watch->heading = heading;
	if (heading)
		watch_next(set, watch, now);
	return true;
}

void watch_prolong(struct watch_set *set, const struct job *job, uint32_t pages, uint64_t now)
{
	for (size_t index = 0; index < WATCHED_PAGES; index++) {
		struct watch *watch = &set->pages[index];

		if (!(pages & 1U << index) || watch->epoch != job->watch_epochs[index])
			continue;
		watch->needed = now;
		watch->unchanged = 0;
		watch->fine_until = larger(watch->fine_until, now + FINE_CALLS);
	}
}

void watch_retrack(struct watch_set *set)
{
	for (size_t index = 0; index < WATCHED_PAGES; index++)
		set->pages[index].epoch++;
}

void watch_drop(struct watch_set *set, uintptr_t start, size_t size)
{
	for (struct watch *watch = set->pages; watch < set->pages + WATCHED_PAGES; watch++)
		if (watch->address && watch->address - start < size)
			forget(watch);
}

void watch_refuse(struct watch_set *set, uintptr_t start, size_t size)
{
	set->refused = start;
	set->refused_bytes = size;
	watch_drop(set, start, size);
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

static void sample(struct watch *watch, uintptr_t stack)
{
	const struct page *page = (const struct page *)watch->address;
	size_t first = watch->address == page_of(stack) ? stack % PAGE_BYTES / 8 : 0;

	watch->changes = watch->changes << 1 |
			 (next_difference(page, &watch->values, first) < PAGE_WORDS);
	watch->moving_count = 0;
	for (size_t word = first; word < PAGE_WORDS; word++) {
		uint64_t value = page->words[word], last = watch->values.words[word];
		uint64_t earlier = watch->earlier.words[word];

		if (!((value ^ last) | (last ^ earlier) | watch->strides.words[word]))
			continue;
		if (watch->samples >= 2)
			watch->strides.words[word] = next_stride(watch->strides.words[word],
								 earlier, last, value);
		if (watch->strides.words[word])
			watch->moving[watch->moving_count++] = word;
		watch->earlier.words[word] = last;
		watch->values.words[word] = value;
	}
	watch->samples += watch->samples < 2;
}

void watch_sample(struct watch_set *set, uint64_t now, uintptr_t stack)
{
	for (struct watch *watch = set->pages; watch < set->pages + WATCHED_PAGES; watch++) {
		if (!watch->address || (watch->samples && set->sampled == now))
			continue;
		if (set->sampled + 1 != now)
			watch->samples = 0;
		if (watch->fine_until && now > watch->fine_until) {
			watch->fine_until = 0;
			watch->awaited = false;
			watch->needed = now;
			watch->epoch++;
		}
		watch->unchanged += !watch->awaited;
		if (watch->unchanged > UNNEEDED_SAMPLES ||
		    !host_can_access(watch->address, PAGE_BYTES, false))
			forget(watch);
		else
			sample(watch, stack);
		if (watch->address && watch->fine_until && (watch->changes & 1)) {
			watch->needed = now;
			watch->unchanged = 0;
		}
	}
	set->sampled = now;
	for (struct watch *watch = set->pages; watch < set->pages + WATCHED_PAGES; watch++) {
		if (!watch->address || !watch->awaited || !watch->changes)
			continue;
		watch->awaited = false;
		watch->changes = UINT8_MAX;
		watch_next(set, watch, now);
	}
}

void watch_describe(const struct watch_set *set, struct job *job)
{
	job->fine = 0;
	job->restless = 0;
	for (size_t index = 0; index < WATCHED_PAGES; index++) {
		const struct watch *watch = &set->pages[index];

		job->watched[index] = watch->address;
		job->watch_epochs[index] = watch->epoch;
		if (!watch->address)
			continue;
		job->fine |= watch->fine_until ? 1U << index : 0;
		job->restless |= watch->awaited || __builtin_popcount(watch->changes) >=
							   RESTLESS_SAMPLES ?
					 1U << index :
					 0;
		copy_bytes(&job->images[index], &watch->values, PAGE_BYTES);
	}
}

static void add_patch(struct patch_list *list, struct patch patch)
{
	list->full |= list->count == MOST_PATCHES;
	if (!list->full)
		list->job->patches[list->count++] = patch;
}

void watch_predict(const struct watch_set *set, uint64_t distance, struct patch_list *list)
{
	for (uint32_t index = 0; index < WATCHED_PAGES; index++) {
		const struct watch *watch = &set->pages[index];

		for (size_t at = 0; watch->address && at < watch->moving_count; at++) {
			uint32_t word = watch->moving[at];
			uint64_t value = watch->values.words[word] +
					 distance * watch->strides.words[word];

			add_patch(list, (struct patch){ index, word, UINT64_MAX, value });
		}
	}
}

void watch_overlay(struct patch_list *list, uintptr_t address, const void *data, size_t size)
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

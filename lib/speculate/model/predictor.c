// SPDX-License-Identifier: MIT
/*
 * Each call becomes a symbol: its function, and how its argument differs from that function's last
 * one. Sequitur finds the longest phrase that the symbol completes and where that phrase occurred
 * before. What followed it there is the prediction, and adding the differences gives real calls.
 *
 * Each such place is kept as a distance back into the history. Of the few that still agree with
 * the sequence, the one that has agreed longest predicts, so an outer loop outvotes an inner one.
 *
 * Source: Yost, "Speculative Distribution of Sub-Threads Across Processors", section 2.1.
 */
#include "lib/speculate/model/predictor.h"

#include <string.h>

#include "lib/base/units.h"

/* How far back a new period is checked, in symbols, which bounds the cost of one call. */
#define LONGEST_CHECK 64

/* A period that has held so long survives one surprise, with more credit than chance gives. */
#define FORGIVEN_RUN 4

size_t predictor_size(void)
{
	return sizeof(struct predictor) + sequitur_size(PREDICTOR_HISTORY);
}

static void make_room(struct predictor *predictor)
{
	struct predictor_memory *memory = &predictor->memory;

	if (memory->grammar.nodes) {
		if (memory->grammar.length < PREDICTOR_HISTORY &&
		    memory->pool_used + PREDICTOR_WORDS <= ARRAY_SIZE(memory->pool))
			return;
		memset(memory, 0, predictor_size() - offsetof(struct predictor, memory));
	}
	sequitur_init(&memory->grammar, predictor + 1, PREDICTOR_HISTORY);
}

static uint32_t find_site(const struct predictor *predictor, uintptr_t function, uintptr_t caller,
			  uint32_t size)
{
	const struct call_site *sites = predictor->sites;
	uint32_t oldest = 0;

	for (uint32_t index = 0; index < PREDICTOR_SITES; index++) {
		if (sites[index].function == function && sites[index].caller == caller &&
		    sites[index].size == size)
			return index;
		if (sites[index].position < sites[oldest].position)
			oldest = index;
	}
	return oldest;
}

/* Returns the number of @symbol, whose changes are at the pool's end. Numbers start at 1. */
static uint32_t intern(struct predictor_memory *memory, const struct call_symbol *symbol)
{
	const uint64_t *changes = &memory->pool[symbol->changes];
	uint64_t hash = symbol->address_change * PREDICTOR_SITES + symbol->site;

	for (uint32_t word = 0; word <= symbol->words; word++) {
		hash *= 0x9e3779b97f4a7c15ULL;
		hash ^= (hash >> 32) + (word < symbol->words ? changes[word] : 0);
	}
	for (;; hash++) {
		uint32_t *slot = &memory->symbol_table[hash % ARRAY_SIZE(memory->symbol_table)];
		const struct call_symbol *known = &memory->symbols[*slot];

		if (!*slot) {
			*slot = ++memory->symbol_count;
			memory->symbols[*slot] = *symbol;
			memory->pool_used += symbol->words;
			return *slot;
		}
		if (known->site == symbol->site && known->words == symbol->words &&
		    known->address_change == symbol->address_change &&
		    !memcmp(&memory->pool[known->changes], changes,
			    symbol->words * sizeof(*changes)))
			return *slot;
	}
}

static uint32_t best_period(const struct predictor_memory *memory)
{
	const struct period *best = memory->periods;

	for (uint32_t index = 1; index < PREDICTOR_PERIODS; index++)
		if (memory->periods[index].run > best->run)
			best = &memory->periods[index];
	return best->run ? best->length : 0;
}

/* Considers that the sequence is repeating what led up to position @end. */
static void propose(struct predictor_memory *memory, uint32_t end)
{
	uint32_t now = memory->grammar.length, run = 0;
	struct period *weakest = memory->periods;

	if (!end || end >= now)
		return;
	for (uint32_t index = 0; index < PREDICTOR_PERIODS; index++) {
		struct period *period = &memory->periods[index];

		if (period->length == now - end)
			return;
		if (period->run < weakest->run)
			weakest = period;
	}
	while (run < end && run < LONGEST_CHECK &&
	       memory->history[end - run - 1] == memory->history[now - run - 1])
		run++;
	if (run > weakest->run)
		*weakest = (struct period){ now - end, run };
}

static void learn(struct predictor *predictor, uint32_t symbol)
{
	struct predictor_memory *memory = &predictor->memory;
	uint32_t now = memory->grammar.length, best = best_period(memory);

	predictor->confidence = share_update(predictor->confidence,
					     best && memory->history[now - best] == symbol);
	memory->history[now] = symbol;
	for (uint32_t index = 0; index < PREDICTOR_PERIODS; index++) {
		struct period *period = &memory->periods[index];
		bool holds = period->length && memory->history[now - period->length] == symbol;

		period->run = holds			   ? period->run + 1 :
			      period->run >= LONGEST_CHECK ? FORGIVEN_RUN :
							     0;
	}
	sequitur_append(&memory->grammar, symbol);
	propose(memory, memory->symbols[symbol].last_end);
	propose(memory, memory->grammar.echo);
	memory->symbols[symbol].last_end = now + 1;
}

uint32_t predictor_observe(struct predictor *predictor, uintptr_t function, uintptr_t caller,
			   const void *args, size_t size)
{
	struct predictor_memory *memory = &predictor->memory;
	uint64_t words[PREDICTOR_WORDS] = { 0 };
	uint32_t kept = size < sizeof(words) ? size : sizeof(words);
	uint32_t index = find_site(predictor, function, caller, kept);
	struct call_site *site = &predictor->sites[index];
	struct call_symbol symbol = { .site = index };

	make_room(predictor);
	if (kept)
		memcpy(words, args, kept);
	symbol.address_change = (uintptr_t)args - site->address;
	symbol.changes = memory->pool_used;
	symbol.words = symbol.address_change ? 0 : (kept + 7) / 8;
	for (uint32_t word = 0; word < symbol.words; word++)
		memory->pool[symbol.changes + word] = words[word] - site->words[word];
	if (!(predictor->interrupted & 1U << index))
		learn(predictor, intern(memory, &symbol));
	predictor->interrupted &= ~(1U << index);

	site->function = function;
	site->caller = caller;
	site->address = (uintptr_t)args;
	site->size = kept;
	site->in_place = !symbol.address_change;
	site->position = ++predictor->calls;
	memcpy(site->words, words, sizeof(words));
	predictor->latest = index;
	return index;
}

void forecast_start(struct forecast *forecast, const struct predictor *predictor)
{
	forecast->visited = 0;
	forecast->distance = 0;
	forecast->period = best_period(&predictor->memory);
}

uint32_t forecast_next(struct forecast *forecast, const struct predictor *predictor)
{
	const struct predictor_memory *memory = &predictor->memory;
	const struct call_symbol unknown = { .site = predictor->latest }, *symbol = &unknown;
	struct call_site *site;

	if (forecast->period)
		symbol =
			&memory->symbols[memory->history[memory->grammar.length - forecast->period +
							 forecast->distance % forecast->period]];
	site = &forecast->sites[symbol->site];
	if (!(forecast->visited & 1U << symbol->site))
		*site = predictor->sites[symbol->site];
	forecast->visited |= 1U << symbol->site;
	forecast->latest = symbol->site;
	site->position = predictor->calls + ++forecast->distance;
	site->address += symbol->address_change;
	site->in_place = symbol->words;
	for (uint32_t word = 0; word < symbol->words; word++)
		site->words[word] += memory->pool[symbol->changes + word];
	return symbol->site;
}

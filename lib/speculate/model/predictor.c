// SPDX-License-Identifier: MIT
/*
 * Each call becomes a symbol: its function, and how its argument differs from that function's last
 * one. The sequence of those is predicted, and adding the differences gives real calls.
 */
#include "lib/speculate/model/predictor.h"

#include <string.h>

#include "lib/base/units.h"

size_t predictor_size(void)
{
	return sizeof(struct predictor) + sequitur_size(PREDICTOR_HISTORY);
}

static void make_room(struct predictor *predictor)
{
	struct predictor_memory *memory = &predictor->memory;

	if (memory->sequence.grammar.nodes) {
		if (memory->sequence.grammar.length < PREDICTOR_HISTORY &&
		    memory->pool_used + PREDICTOR_WORDS <= ARRAY_SIZE(memory->pool))
			return;
		memset(memory, 0, predictor_size() - offsetof(struct predictor, memory));
	}
	sequitur_init(&memory->sequence.grammar, predictor + 1, PREDICTOR_HISTORY);
	memory->sequence.history = memory->history;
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

static void learn(struct predictor *predictor, uint32_t number)
{
	struct predictor_memory *memory = &predictor->memory;
	struct call_symbol *symbol = &memory->symbols[number];
	bool was_predicted = sequence_append(&memory->sequence, number, symbol->last_end);

	predictor->confidence = share_update(predictor->confidence, was_predicted);
	symbol->last_end = memory->sequence.grammar.length;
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
	forecast->period = sequence_period(&predictor->memory.sequence);
}

uint32_t forecast_next(struct forecast *forecast, const struct predictor *predictor)
{
	const struct predictor_memory *memory = &predictor->memory;
	const struct call_symbol unknown = { .site = predictor->latest }, *symbol = &unknown;
	struct call_site *site;

	if (forecast->period)
		symbol = &memory->symbols[memory->history[memory->sequence.grammar.length -
							  forecast->period +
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

// SPDX-License-Identifier: MIT
/*
 * Sequitur: infers a hierarchy of phrases from a sequence, in linear time.
 *
 * Between appends no pair of adjacent symbols occurs twice, unless the two overlap (digram
 * uniqueness), and every rule is used at least twice (rule utility). Each edit queues the nodes at
 * which it may have broken either, and an append ends when the queue is empty.
 *
 * Source: Nevill-Manning and Witten, "Identifying Hierarchical Structure in Sequences: A
 * Linear-Time Algorithm", JAIR 7, 1997.
 */
#include "common/learn/predict/sequitur.h"

#define UNUSED (SEQUITUR_GUARD | 1)
#define LAST_PENDING INT32_MAX

/* A guard for each symbol at worst, and the few nodes that exist only while a rule is made. */
static size_t node_count(uint32_t capacity)
{
	return 2 * (size_t)capacity + 8;
}

static size_t digram_count(uint32_t capacity)
{
	size_t count = 16;

	while (count < 2 * (size_t)capacity)
		count *= 2;
	return count;
}

size_t sequitur_size(uint32_t capacity)
{
	return node_count(capacity) * sizeof(struct sequitur_node) +
	       digram_count(capacity) * sizeof(struct sequitur_digram);
}

static bool is_symbol(const struct sequitur *grammar, uint32_t node)
{
	return !(grammar->nodes[node].value & SEQUITUR_GUARD);
}

static bool starts_digram(const struct sequitur *grammar, uint32_t node)
{
	return is_symbol(grammar, node) && is_symbol(grammar, grammar->nodes[node].next);
}

static uint32_t rule_named(const struct sequitur *grammar, uint32_t symbol)
{
	uint32_t value = grammar->nodes[symbol].value;

	return value & SEQUITUR_RULE ? value & ~SEQUITUR_RULE : 0;
}

static uint64_t digram_at(const struct sequitur *grammar, uint32_t node)
{
	const struct sequitur_node *nodes = grammar->nodes;

	return (uint64_t)nodes[node].value << 32 | nodes[nodes[node].next].value;
}

static uint32_t hash_of(uint64_t digram)
{
	return (digram ^ digram >> 29) * 0x9e3779b97f4a7c15ULL >> 32;
}

/* Returns the node that is listed for the digram at @node; or lists @node and returns 0. */
static uint32_t find_or_list(struct sequitur *grammar, uint32_t node)
{
	uint64_t digram = digram_at(grammar, node);
	uint32_t hash = hash_of(digram);

	for (uint32_t slot = hash;; slot++) {
		struct sequitur_digram *entry = &grammar->digrams[slot & grammar->digram_mask];

		if (!entry->node) {
			*entry = (struct sequitur_digram){ node, hash };
			grammar->nodes[node].listed = true;
			return 0;
		}
		if (entry->hash == hash && digram_at(grammar, entry->node) == digram)
			return entry->node;
	}
}

static void queue(struct sequitur *grammar, uint32_t node)
{
	if (grammar->nodes[node].pending)
		return;
	grammar->nodes[node].pending = grammar->pending;
	grammar->pending = node;
}

static void unlist(struct sequitur *grammar, uint32_t node)
{
	struct sequitur_digram *digrams = grammar->digrams;
	struct sequitur_node *nodes = grammar->nodes;
	uint32_t mask = grammar->digram_mask, hole = hash_of(digram_at(grammar, node)) & mask;

	while (digrams[hole].node != node)
		hole = (hole + 1) & mask;
	for (uint32_t slot = (hole + 1) & mask; digrams[slot].node; slot = (slot + 1) & mask) {
		if (((slot - digrams[slot].hash) & mask) >= ((slot - hole) & mask)) {
			digrams[hole] = digrams[slot];
			hole = slot;
		}
	}
	digrams[hole].node = 0;
	nodes[node].listed = false;
	/* In a run of three, this entry also stood for the digram that overlaps it. */
	if (nodes[node].value == nodes[nodes[node].next].value) {
		queue(grammar, nodes[node].previous);
		queue(grammar, nodes[node].next);
	}
}

/* Takes the digram at @node out of the table. Must come before either of its symbols changes. */
static void forget(struct sequitur *grammar, uint32_t node)
{
	if (grammar->nodes[node].listed)
		unlist(grammar, node);
}

static void join(struct sequitur *grammar, uint32_t left, uint32_t right)
{
	grammar->nodes[left].next = right;
	grammar->nodes[right].previous = left;
}

static uint32_t new_node(struct sequitur *grammar, uint32_t value, uint32_t end)
{
	uint32_t node = grammar->free ?: grammar->nodes_used++;

	grammar->free = grammar->free ? grammar->nodes[node].next : 0;
	grammar->nodes[node].value = value;
	grammar->nodes[node].end = end;
	grammar->symbols += is_symbol(grammar, node);
	if (rule_named(grammar, node))
		grammar->nodes[rule_named(grammar, node)].uses++;
	return node;
}

static void free_node(struct sequitur *grammar, uint32_t node)
{
	grammar->symbols -= is_symbol(grammar, node);
	if (rule_named(grammar, node))
		grammar->nodes[rule_named(grammar, node)].uses--;
	grammar->nodes[node].value = UNUSED;
	grammar->nodes[node].next = grammar->free;
	grammar->free = node;
}

static void append_to_rule(struct sequitur *grammar, uint32_t rule, uint32_t value, uint32_t end)
{
	uint32_t node = new_node(grammar, value, end);

	join(grammar, grammar->nodes[rule].previous, node);
	join(grammar, node, rule);
}

static uint32_t new_rule(struct sequitur *grammar)
{
	uint32_t rule = new_node(grammar, SEQUITUR_GUARD, 0);

	join(grammar, rule, rule);
	return rule;
}

/* Takes out the second symbol of the digram at @first, which then stands for both. */
static void absorb_next(struct sequitur *grammar, uint32_t first)
{
	struct sequitur_node *nodes = grammar->nodes;
	uint32_t second = nodes[first].next;

	forget(grammar, first);
	forget(grammar, second);
	nodes[first].end = nodes[second].end;
	join(grammar, first, nodes[second].next);
	free_node(grammar, second);
	if (starts_digram(grammar, first))
		queue(grammar, first);
}

/* Replaces the digram at @first by a use of @rule. */
static void substitute(struct sequitur *grammar, uint32_t first, uint32_t rule)
{
	struct sequitur_node *nodes = grammar->nodes;

	forget(grammar, nodes[first].previous);
	absorb_next(grammar, first);
	if (rule_named(grammar, first))
		nodes[rule_named(grammar, first)].uses--;
	nodes[first].value = SEQUITUR_RULE | rule;
	nodes[rule].uses++;
	queue(grammar, nodes[first].previous);
}

/* Replaces the only use of a rule by its body. */
static void dissolve(struct sequitur *grammar, uint32_t use)
{
	const struct sequitur_node *nodes = grammar->nodes;
	uint32_t rule = rule_named(grammar, use), left = nodes[use].previous;
	uint32_t last = nodes[rule].previous;

	forget(grammar, left);
	forget(grammar, use);
	join(grammar, last, nodes[use].next);
	join(grammar, left, nodes[rule].next);
	free_node(grammar, use);
	free_node(grammar, rule);
	queue(grammar, last);
	queue(grammar, left);
}

/* Returns the rule whose whole body is the digram at @first, or 0. */
static uint32_t rule_spanned(const struct sequitur *grammar, uint32_t first)
{
	const struct sequitur_node *nodes = grammar->nodes;
	uint32_t guard = nodes[first].previous;

	return guard != SEQUITUR_START && guard == nodes[nodes[first].next].next &&
			       !is_symbol(grammar, guard) ?
		       guard :
		       0;
}

static bool names_rule_used(const struct sequitur *grammar, uint32_t node, uint32_t times)
{
	return rule_named(grammar, node) && grammar->nodes[rule_named(grammar, node)].uses == times;
}

static void merge_digrams(struct sequitur *grammar, uint32_t fresh, uint32_t known)
{
	const struct sequitur_node *nodes = grammar->nodes;
	uint32_t second = nodes[known].next, rule = rule_spanned(grammar, known);

	if (nodes[nodes[fresh].next].end == grammar->length)
		grammar->echo = nodes[second].end;
	if (rule) {
		substitute(grammar, fresh, rule);
	} else if (rule_spanned(grammar, fresh)) {
		rule = rule_spanned(grammar, fresh);
		substitute(grammar, known, rule);
	} else if (names_rule_used(grammar, known, 2)) {
		/* A new rule would take both uses of this one, and dissolve it: so lengthen it. */
		rule = rule_named(grammar, known);
		queue(grammar, nodes[rule].previous);
		append_to_rule(grammar, rule, nodes[second].value, nodes[second].end);
		absorb_next(grammar, known);
		absorb_next(grammar, fresh);
	} else {
		rule = new_rule(grammar);
		append_to_rule(grammar, rule, nodes[known].value, nodes[known].end);
		append_to_rule(grammar, rule, nodes[second].value, nodes[second].end);
		substitute(grammar, known, rule);
		substitute(grammar, fresh, rule);
	}
	/* Any rule that has just lost a use still has one here. */
	if (names_rule_used(grammar, nodes[rule].previous, 1))
		queue(grammar, nodes[rule].previous);
	if (!nodes[nodes[rule].next].listed || names_rule_used(grammar, nodes[rule].next, 1))
		queue(grammar, nodes[rule].next);
}

static void inspect(struct sequitur *grammar, uint32_t node)
{
	const struct sequitur_node *nodes = grammar->nodes;
	uint32_t known;

	if (names_rule_used(grammar, node, 1)) {
		dissolve(grammar, node);
		return;
	}
	if (nodes[node].listed || !starts_digram(grammar, node))
		return;
	known = find_or_list(grammar, node);
	if (known && nodes[known].next != node && nodes[node].next != known)
		merge_digrams(grammar, node, known);
}

void sequitur_init(struct sequitur *grammar, void *memory, uint32_t capacity)
{
	struct sequitur_node *nodes = memory;

	*grammar = (struct sequitur){
		.nodes = nodes,
		.digrams = (struct sequitur_digram *)(nodes + node_count(capacity)),
		.digram_mask = digram_count(capacity) - 1,
		.capacity = capacity,
		.nodes_used = SEQUITUR_START,
		.pending = LAST_PENDING,
	};
	new_rule(grammar);
}

void sequitur_grow(struct sequitur *grammar, void *memory, uint32_t capacity)
{
	const struct sequitur old = *grammar;

	grammar->nodes = memory;
	grammar->digrams = (struct sequitur_digram *)(grammar->nodes + node_count(capacity));
	grammar->digram_mask = digram_count(capacity) - 1;
	grammar->capacity = capacity;
	for (uint32_t node = 0; node < old.nodes_used; node++)
		grammar->nodes[node] = old.nodes[node];
	for (uint32_t from = 0; from <= old.digram_mask; from++) {
		uint32_t slot = old.digrams[from].hash;

		if (!old.digrams[from].node)
			continue;
		while (grammar->digrams[slot & grammar->digram_mask].node)
			slot++;
		grammar->digrams[slot & grammar->digram_mask] = old.digrams[from];
	}
}

__attribute__((flatten)) bool sequitur_append(struct sequitur *grammar, uint32_t terminal)
{
	if (grammar->symbols >= grammar->capacity || grammar->length == UINT32_MAX)
		return false;
	grammar->echo = 0;
	queue(grammar, grammar->nodes[SEQUITUR_START].previous);
	append_to_rule(grammar, SEQUITUR_START, terminal, ++grammar->length);
	while (grammar->pending != LAST_PENDING) {
		uint32_t node = grammar->pending;

		grammar->pending = grammar->nodes[node].pending;
		grammar->nodes[node].pending = 0;
		inspect(grammar, node);
	}
	return true;
}

static uint32_t *expand_rule(const struct sequitur *grammar, uint32_t rule, uint32_t *terminals)
{
	const struct sequitur_node *nodes = grammar->nodes;

	for (uint32_t node = nodes[rule].next; node != rule; node = nodes[node].next) {
		if (rule_named(grammar, node))
			terminals = expand_rule(grammar, rule_named(grammar, node), terminals);
		else
			*terminals++ = nodes[node].value;
	}
	return terminals;
}

void sequitur_expand(const struct sequitur *grammar, uint32_t *terminals)
{
	expand_rule(grammar, SEQUITUR_START, terminals);
}

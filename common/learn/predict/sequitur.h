/* SPDX-License-Identifier: MIT */
/* A grammar that is inferred from a sequence, one terminal at a time, in the caller's memory. */
#ifndef CORELEND_COMMON_LEARN_PREDICT_SEQUITUR_H
#define CORELEND_COMMON_LEARN_PREDICT_SEQUITUR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A node's value is a terminal, below both of these; or SEQUITUR_RULE with a rule's guard. */
#define SEQUITUR_RULE 0x40000000U
#define SEQUITUR_GUARD 0x80000000U

/* The guard of the start rule. Node 0 stands for none. */
#define SEQUITUR_START 1

/**
 * struct sequitur_node - a symbol in a rule's body, or the guard that closes the body into a ring
 * @previous: its neighbour in the ring
 * @next: the other one
 * @value: see above
 * @end: for a symbol, how many terminals had been appended when it was first complete
 * @uses: for a guard, how many symbols name the rule
 * @pending: links the nodes that await inspection
 * @listed: the digram that starts here is in the table
 */
struct sequitur_node {
	uint32_t previous;
	uint32_t next;
	uint32_t value;
	union {
		uint32_t end;
		uint32_t uses;
	};
	uint32_t pending : 31;
	uint32_t listed : 1;
};

/* The first node of a digram. With its @hash at hand, a probe seldom has to visit a node. */
struct sequitur_digram {
	uint32_t node;
	uint32_t hash;
};

/**
 * struct sequitur - a grammar
 * @nodes: see above
 * @digrams: a hash table
 * @digram_mask: its size less one
 * @capacity: how many symbols the rules' bodies may hold together
 * @symbols: how many they hold
 * @nodes_used: no node from this one on was ever used
 * @free: the first of a list of unused nodes
 * @pending: the first node that awaits inspection
 * @length: how many terminals were appended
 * @echo: where the longest phrase that the last terminal completed had ended before, or 0
 */
struct sequitur {
	struct sequitur_node *nodes;
	struct sequitur_digram *digrams;
	uint32_t digram_mask;
	uint32_t capacity;
	uint32_t symbols;
	uint32_t nodes_used;
	uint32_t free;
	uint32_t pending;
	uint32_t length;
	uint32_t echo;
};

/* The bytes that a grammar of @capacity symbols needs. @capacity is below 2^28. */
size_t sequitur_size(uint32_t capacity);

/* Starts an empty grammar in @memory, which is sequitur_size() bytes of zeroes. */
void sequitur_init(struct sequitur *grammar, void *memory, uint32_t capacity);

/* Moves a grammar into more @memory, given as for sequitur_init(). The old is then unused. */
void sequitur_grow(struct sequitur *grammar, void *memory, uint32_t capacity);

/* Takes amortised constant time. Returns false, having changed nothing, if the grammar is full. */
bool sequitur_append(struct sequitur *grammar, uint32_t terminal);

/* Writes the @grammar->length terminals that were appended. */
void sequitur_expand(const struct sequitur *grammar, uint32_t *terminals);

#endif

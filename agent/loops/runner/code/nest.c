// SPDX-License-Identifier: MIT
/*
 * Finds the natural loops of a graph. Dominators are found as in Cooper, Harvey and Kennedy, "A
 * Simple, Fast Dominance Algorithm".
 *
 * A compiler often adds a second way into a loop, for a rare case such as an empty inner one. Such
 * edges are left out. They are found as in Havlak, "Nesting of Reducible and Irreducible Loops".
 */
#include "agent/loops/runner/code/registers.h"

/* Compilers' graphs settle in three or four. */
#define MOST_PASSES 32

/* A larger loop with many back edges is an interpreter, and would be decoded once for each. */
#define MOST_SPLIT_BLOCKS 64

struct block_list {
	struct block **all;
	size_t count;
};

static void append(struct block_list *list, struct block *block)
{
	list->all[list->count++] = block;
}

/*
 * Lists the blocks in postorder. The mark of one that is being visited is its next edge, and its
 * descendants are as yet the blocks that were finished before it.
 */
static void number_blocks(struct function *function, struct block_list *finished,
			  struct block_list *path)
{
	function->entry->order = 1;
	function->entry->mark = function->entry->out;
	append(path, function->entry);
	while (path->count) {
		struct block *block = path->all[path->count - 1];
		const struct edge *edge = block->mark;

		if (!edge) {
			block->descendants = finished->count - block->descendants;
			append(finished, block);
			path->count--;
			continue;
		}
		block->mark = edge->next_out;
		if (!edge->to->order) {
			edge->to->order = 1;
			edge->to->descendants = finished->count;
			edge->to->mark = edge->to->out;
			append(path, edge->to);
		}
	}
	for (size_t index = 0; index < finished->count; index++)
		finished->all[index]->order = finished->count - index;
}

/* @first may be NULL. */
static struct block *common_dominator(struct block *first, struct block *second)
{
	while (first && second && first != second) {
		if (first->order > second->order)
			first = first->dominator;
		else
			second = second->dominator;
	}
	return second;
}

static bool find_dominators(struct function *function, const struct block_list *postorder)
{
	bool changed = true;

	for (int pass = 0; changed && pass < MOST_PASSES; pass++) {
		changed = false;
		for (size_t index = postorder->count - 1; index--;) {
			struct block *block = postorder->all[index], *dominator = NULL;

			for (struct edge *edge = block->in; edge; edge = edge->next_in)
				if (!edge->is_side_entry &&
				    (edge->from->dominator || edge->from == function->entry))
					dominator = common_dominator(dominator, edge->from);
			changed |= dominator != block->dominator;
			block->dominator = dominator;
		}
	}
	return !changed;
}

bool dominates(const struct block *dominator, const struct block *block)
{
	while (block && block->order > dominator->order)
		block = block->dominator;
	return block == dominator;
}

bool loop_has(const struct natural_loop *loop, const struct block *block)
{
	const struct natural_loop *around = block->loop;

	while (around && around != loop)
		around = around->parent;
	return around;
}

static bool descends_from(const struct block *block, const struct block *ancestor)
{
	return block->order - ancestor->order <= ancestor->descendants;
}

/* Its blocks are marked with its header. */
static void begin_body(struct block_list *body, struct block *header)
{
	while (body->count)
		body->all[--body->count]->mark = NULL;
	header->mark = header;
	append(body, header);
}

/* Adds the blocks that lead from the header to @latch, and marks the other ways to those. */
static void extend_body(struct block_list *body, struct block *latch)
{
	const struct block *header = body->all[0];
	size_t index = body->count;

	if (latch->mark == header)
		return;
	latch->mark = header;
	for (append(body, latch); index < body->count; index++)
		for (struct edge *edge = body->all[index]->in; edge; edge = edge->next_in) {
			edge->is_side_entry |= !descends_from(edge->from, header);
			if (!edge->is_side_entry && edge->from->mark != header) {
				edge->from->mark = header;
				append(body, edge->from);
			}
		}
}

static void find_side_entries(struct block *header, struct block_list *body)
{
	begin_body(body, header);
	for (struct edge *edge = header->in; edge; edge = edge->next_in)
		if (descends_from(edge->from, header))
			extend_body(body, edge->from);
}

/* The loops inside it have been added already. */
static void add_loop(struct function *function, struct block *const *body, size_t count,
		     struct block *latch)
{
	struct natural_loop *loop = XCNEW(struct natural_loop);

	loop->function = function;
	loop->header = body[0];
	loop->latch = latch;
	loop->next = function->loops;
	function->loops = loop;
	for (size_t index = 0; index < count; index++) {
		struct natural_loop **outermost = &body[index]->loop;

		while (*outermost && *outermost != loop)
			outermost = &(*outermost)->parent;
		*outermost = loop;
	}
}

/* The back edge to @header that comes next in reverse postorder after that from @previous. */
static struct block *next_latch(const struct block *header, const struct block *previous)
{
	struct block *next = NULL;

	for (struct edge *edge = header->in; edge; edge = edge->next_in)
		if ((!previous || edge->from->order > previous->order) &&
		    (!next || edge->from->order < next->order) && dominates(header, edge->from))
			next = edge->from;
	return next;
}

/* The general registers that @count blocks set afresh, and those that they add to. */
struct changes {
	register_set set, stepped;
};

static struct changes changes_in(struct module *module, struct block *const *blocks, size_t count)
{
	struct changes changes = { 0 };
	struct decoded decoded;

	for (size_t index = 0; index < count; index++)
		for_each_instruction(at, blocks[index]) {
			struct effect effect;

			decode(module, at->address, &decoded);
			effect = effect_of(&decoded);
			changes.set |= effect.kills & ~effect.uses & ALL_GENERAL;
			if (decoded.is.meta.category == ZYDIS_CATEGORY_BINARY ||
			    decoded.is.mnemonic == ZYDIS_MNEMONIC_LEA)
				changes.stepped |= effect.kills & effect.uses & ALL_GENERAL;
		}
	return changes;
}

/*
 * Two back edges to one header are two paths of one loop, unless the second comes after the first
 * and starts a counter of the first again. Then it is that of a loop around the first.
 */
static bool restarts_counter(struct module *module, const struct block_list *body, size_t inner)
{
	struct changes first, second;

	if (body->count == inner || body->count > MOST_SPLIT_BLOCKS)
		return false;
	first = changes_in(module, body->all, inner);
	second = changes_in(module, body->all + inner, body->count - inner);
	return first.stepped & ~first.set & second.set;
}

static void add_loops_of(struct function *function, struct block *header, struct block_list *body)
{
	struct block *latch = NULL, *passed = NULL;

	begin_body(body, header);
	while ((latch = next_latch(header, latch))) {
		size_t inner = body->count;

		extend_body(body, latch);
		if (passed && dominates(passed, latch) &&
		    restarts_counter(function->module, body, inner)) {
			add_loop(function, body->all, inner, passed);
			passed = NULL;
		}
		passed = common_dominator(passed, latch);
	}
	if (passed)
		add_loop(function, body->all, body->count, passed);
}

void nest_find(struct function *function)
{
	struct block_list postorder = { XNEWVEC(struct block *, function->block_count), 0 };
	struct block_list scratch = { XNEWVEC(struct block *, function->block_count), 0 };

	number_blocks(function, &postorder, &scratch);
	for (size_t index = 0; index < postorder.count; index++)
		find_side_entries(postorder.all[index], &scratch);
	if (find_dominators(function, &postorder))
		for (size_t index = 0; index < postorder.count; index++)
			add_loops_of(function, postorder.all[index], &scratch);
	free(scratch.all);
	free(postorder.all);
}

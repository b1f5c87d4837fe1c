// SPDX-License-Identifier: MIT
/* A red-black tree: searches of moderate length, and updates that now and then reach the root. */
#include <stdlib.h>

#include "tools/workloads/tm/set.h"

struct node {
	uint64_t key;
	struct node *child[2];
	struct node *parent;
	bool red;
};

uint64_t set_keys = 8192;

/* The root is its left child, so that every node has a parent. It is black. */
static struct node anchor __attribute__((aligned(128)));

void set_create(void)
{
}

static bool is_red(const struct node *node)
{
	return node && node->red;
}

static int side_of(const struct node *node)
{
	return node->parent->child[1] == node;
}

static void attach(struct node *parent, int side, struct node *child)
{
	parent->child[side] = child;
	if (child)
		child->parent = parent;
}

/* Moves @node down to @side of its child from the other side. */
static void rotate(struct node *node, int side)
{
	struct node *riser = node->child[!side];

	attach(node->parent, side_of(node), riser);
	attach(node, !side, riser->child[side]);
	attach(riser, side, node);
}

static void balance_insertion(struct node *node)
{
	while (node->parent->red) {
		struct node *parent = node->parent, *grandparent = parent->parent;
		int side = side_of(parent);
		struct node *uncle = grandparent->child[!side];

		grandparent->red = true;
		if (is_red(uncle)) {
			parent->red = uncle->red = false;
			node = grandparent;
			continue;
		}
		if (side_of(node) != side) {
			rotate(parent, side);
			parent = node;
		}
		parent->red = false;
		rotate(grandparent, !side);
		return;
	}
	if (node->parent == &anchor)
		node->red = false;
}

/* The paths through @side of @parent have one black node too few. */
static void balance_removal(struct node *parent, int side)
{
	while (parent != &anchor && !is_red(parent->child[side])) {
		struct node *sibling = parent->child[!side];

		if (sibling->red) {
			sibling->red = false;
			parent->red = true;
			rotate(parent, side);
		} else if (is_red(sibling->child[!side])) {
			sibling->red = parent->red;
			parent->red = sibling->child[!side]->red = false;
			rotate(parent, side);
			return;
		} else if (is_red(sibling->child[side])) {
			sibling->child[side]->red = false;
			sibling->red = true;
			rotate(sibling, !side);
		} else {
			sibling->red = true;
			side = side_of(parent);
			parent = parent->parent;
		}
	}
	if (is_red(parent->child[side]))
		parent->child[side]->red = false;
}

static void remove_node(struct node *node)
{
	int side;

	if (node->child[0] && node->child[1]) {
		struct node *successor = node->child[1];

		while (successor->child[0])
			successor = successor->child[0];
		node->key = successor->key;
		node = successor;
	}
	side = side_of(node);
	attach(node->parent, side, node->child[0] ?: node->child[1]);
	if (!node->red)
		balance_removal(node->parent, side);
	free(node);
}

static void insert_node(struct node *parent, int side, uint64_t key)
{
	struct node *node = malloc(sizeof(*node));

	if (!node) {
		require(false, "out of memory");
		return;
	}
	node->key = key;
	node->child[0] = node->child[1] = NULL;
	node->red = true;
	attach(parent, side, node);
	balance_insertion(node);
}

static bool toggle(uint64_t key)
{
	struct node *parent = &anchor, *node = anchor.child[0];
	int side = 0;

	while (node && node->key != key) {
		parent = node;
		side = key > node->key;
		node = node->child[side];
	}
	if (node)
		remove_node(node);
	else
		insert_node(parent, side, key);
	return !node;
}

bool set_contains(uint64_t key)
{
	const struct node *node;

	__transaction_atomic
	{
		node = anchor.child[0];
		while (node && node->key != key)
			node = node->child[key > node->key];
	}
	return node;
}

bool set_toggle(uint64_t key)
{
	bool added;

	__transaction_atomic
	{
		added = toggle(key);
	}
	return added;
}

/* Returns the number of black nodes on each path down. Keys must be from @low and below @high. */
static int inspect(const struct node *node, uint64_t low, uint64_t high, void (*visit)(uint64_t))
{
	int height;

	if (!node)
		return 0;
	require(node->key >= low && node->key < high, "the tree is out of order");
	require(node->parent->child[side_of(node)] == node, "a node has the wrong parent");
	require(!node->red || !node->parent->red, "a red node has a red child");
	visit(node->key);
	height = inspect(node->child[0], low, node->key, visit);
	require(height == inspect(node->child[1], node->key + 1, high, visit),
		"the tree is out of balance");
	return height + !node->red;
}

void set_inspect(void (*visit)(uint64_t key))
{
	inspect(anchor.child[0], 0, set_keys, visit);
}

// SPDX-License-Identifier: MIT
/* Chooses the instructions of a loop that a hook replaces. */
#include <limits.h>

#include "agent/loops/runner/code/registers.h"
#include "agent/loops/runner/code/stub.h"
#include "common/hash.h"

/* A search of this much code takes about 20 ms. */
#define LONGEST_SEARCH (16 << 20)

/* Of a long loop, only the sites in this many instructions are compared. */
#define MOST_CANDIDATES 2048

/* What makes a site worse, in rising order. Each live register costs 1: it must be predicted. */
enum {
	COST_CALL = 1 << 8, /* its return is mispredicted */
	COST_SEVERAL = 1 << 9,
	COST_NOT_ALWAYS = 1 << 10, /* only the path that was seen is sure to pass it */
	COST_NOT_SEEN = 1 << 11,
};

static bool is_plain_operand(struct module *module, uintptr_t address,
			     const ZydisDecodedOperand *operand)
{
	int64_t offset;

	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
		ZydisRegisterClass class = ZydisRegisterGetClass(operand->reg.value);

		if (whole_register(operand->reg.value) == ZYDIS_REGISTER_RSP)
			return !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE);
		return class != ZYDIS_REGCLASS_SEGMENT && class != ZYDIS_REGCLASS_MMX &&
		       class != ZYDIS_REGCLASS_CONTROL && class != ZYDIS_REGCLASS_DEBUG;
	}
	if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
		return true;
	if (operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN)
		return operand->mem.base != ZYDIS_REGISTER_EIP;
	if (operand->mem.index || operand->mem.segment == ZYDIS_REGISTER_FS ||
	    operand->mem.segment == ZYDIS_REGISTER_GS)
		return false;
	return operand->mem.base == ZYDIS_REGISTER_RSP || operand->mem.base == ZYDIS_REGISTER_RIP ||
	       (operand->mem.base == ZYDIS_REGISTER_RBP &&
		fde_frame_register(module, address, &offset) == DWARF_RBP);
}

/* Whether it can run in a stub. It must not fault there, where a handler would not know it. */
static bool can_move(struct module *module, const struct instruction *instruction)
{
	struct decoded decoded;

	if (!decode(module, instruction->address, &decoded))
		return false;
	if (instruction->flow == FLOW_BRANCH) /* jcc, but not loop, jrcxz or xbegin */
		return (decoded.is.opcode & 0xf0) == 0x70 || (decoded.is.opcode & 0xf0) == 0x80;
	if (instruction->flow != FLOW_NEXT)
		return instruction->target;
	if (decoded.is.mnemonic == ZYDIS_MNEMONIC_NOP)
		return true;
	if (!is_plain_operation(&decoded.is))
		return false;
	for (int index = 0; index < decoded.is.operand_count; index++)
		if (!is_plain_operand(module, instruction->address, &decoded.operands[index]))
			return false;
	return true;
}

/* How many instructions a hook at @site would replace, or 0 if there can be none. */
static unsigned int count_replaced(const struct natural_loop *loop, const struct instruction *site)
{
	const struct function *function = loop->function;
	const struct instruction *last = site;
	struct module *module = function->module;
	struct stub stub;

	if (!range_has(function->fde.code, site->address) ||
	    site->address % PAGE_SIZE > PAGE_SIZE - JUMP_BYTES ||
	    site->address < module->all.start + MODULE_HEAD_BYTES)
		return 0;
	for (; can_move(module, last); last++) {
		unsigned int count = last - site + 1;

		if (last->address + last->length >= site->address + JUMP_BYTES)
			return stub_build(module, site, count, module->code.end, &stub) ? count : 0;
		if (function->has_unknown_targets ||
		    (last->flow != FLOW_NEXT && last->flow != FLOW_BRANCH) ||
		    last + 1 == function->instructions + function->instruction_count ||
		    last[1].is_target || last[1].block->loop != loop)
			break;
	}
	return 0;
}

struct search {
	struct natural_loop *loop;
	register_set *live_at_end, live_at_site;
	unsigned int least_cost, candidates;
};

static unsigned int count_registers(register_set live)
{
	return __builtin_popcount(live & ALL_GENERAL) + !!(live & FLAGS) +
	       __builtin_popcount(live >> LOW_SHIFT | live >> UPPER_SHIFT);
}

/*
 * Tries @block and the loop's blocks that dominate it. Of equals, the nearest to the header wins.
 */
static void search_up_from(struct search *search, const struct block *block, unsigned int base_cost)
{
	struct natural_loop *loop = search->loop;

	for (; block && loop_has(loop, block); block = block->dominator) {
		register_set live = search->live_at_end[block - loop->function->blocks];

		if (block->loop != loop)
			continue;
		for (const struct instruction *site = block->last + 1; site-- != block->first;) {
			unsigned int count, cost = base_cost;

			if (cost > search->least_cost || search->candidates++ > MOST_CANDIDATES)
				return;
			live = live_before(loop->function, site, live);
			cost += count_registers(live);
			count = cost <= search->least_cost ? count_replaced(loop, site) : 0;
			if (!count)
				continue;
			cost += count > 1 ? COST_SEVERAL : 0;
			cost += site[count - 1].flow == FLOW_CALL ? COST_CALL : 0;
			if (cost > search->least_cost)
				continue;
			search->least_cost = cost;
			search->live_at_site = live;
			loop->site = site;
			loop->site_count = count;
		}
	}
}

static uint64_t make_key(const struct natural_loop *loop)
{
	struct module *module = loop->function->module;
	struct range code = loop->function->fde.code;
	uint64_t places[] = { loop->header->first->address - module->all.start,
			      loop->latch->first->address - module->all.start };
	uint64_t key = hash_bytes(HASH_START, module->head, sizeof(module->head));

	/* In case there is no build ID. */
	key = hash_bytes(key, module_bytes(module, code.start, code.end - code.start),
			 code.end - code.start);
	return hash_bytes(key, places, sizeof(places)) ?: 1;
}

void site_choose(struct natural_loop *loop, const struct block *seen)
{
	struct search search = { .loop = loop, .least_cost = UINT_MAX };

	if (loop->loop.key)
		return;
	loop->loop = (struct loop){
		.key = make_key(loop),
		.header = loop->header->first->address,
		.slot = -1,
	};
	search.live_at_end = live_at_block_ends(loop);
	search_up_from(&search, loop->latch, 0);
	search_up_from(&search, seen, COST_NOT_ALWAYS);
	for (const struct edge *edge = loop->header->in; edge; edge = edge->next_in)
		search_up_from(&search, edge->from, COST_NOT_SEEN);
	free(search.live_at_end);
	if (!loop->site)
		return;
	loop->loop.site = loop->site->address;
	mark_dead(loop, search.live_at_site);
}

struct range site_range(const struct natural_loop *loop)
{
	const struct instruction *last = loop->site + loop->site_count - 1;

	return (struct range){ loop->site->address, last->address + last->length };
}

/*
 * Assembly code and cold parts jump into the middle of functions, and a label's address can be
 * taken. Every byte is tried as the start of a displacement, so that nothing need be decoded.
 */
bool site_may_be_entered(const struct natural_loop *loop)
{
	struct module *module = loop->function->module;
	struct range inside = { loop->site->address + 1, loop->site->address + JUMP_BYTES };
	size_t size = module->code.end - module->code.start;
	const uint8_t *code;

	if (loop->site_count == 1)
		return false;
	code = size <= LONGEST_SEARCH ? module_bytes(module, module->code.start, size) : NULL;
	if (!code)
		return true;
	for (size_t offset = 1; offset + sizeof(int32_t) <= size; offset++) {
		uintptr_t field = module->code.start + offset;
		uint8_t before = code[offset - 1];
		int32_t distance;

		memcpy(&distance, code + offset, sizeof(distance));
		/* After call, jmp, jcc, or the ModRM byte of an operand that is relative to rip. */
		if (range_has(inside, field + sizeof(distance) + distance) &&
		    ((before & 0xfe) == 0xe8 || (before & 0xf0) == 0x80 || (before & 0xc7) == 5))
			return true;
		if (range_has(inside, field + 1 + (int8_t)distance) &&
		    (before == 0xeb || (before & 0xf0) == 0x70) &&
		    !range_has(loop->function->fde.code, field))
			return true;
	}
	return false;
}

// SPDX-License-Identifier: MIT
/*
 * A moved page stays closed at its own address, so every instruction that touches it faults once,
 * and is then rewritten to go to the page's new place.
 */
#include "lib/loops/worker.h"

#define REP_PREFIX 0xf3
#define WIDE_PREFIX 0x48
#define MOVS 0xa4
#define STOS 0xaa
#define DIRECTION_FLAG 0x400

static uintptr_t original_of(uintptr_t address)
{
	const struct corelend_overlay_point *point = overlay_point(address);

	return point ? point->original : address;
}

bool fault_is_opener(uintptr_t instruction)
{
	const __u64 *openers = worker->shared.job.openers;

	for (size_t index = 0; index < CORELEND_LOOP_OPENERS && openers[index]; index++)
		if (openers[index] == instruction)
			return true;
	return false;
}

/* Moves the page if that is for it to do, and if it can. */
static bool is_moved_by(uintptr_t address, uintptr_t instruction)
{
	return fault_is_opener(instruction) && bytes_move_page(address, instruction);
}

void *job_reach(uintptr_t address, size_t size, bool stores)
{
	const struct block *block = pages_find_block(address, false);
	unsigned int flags = block ? block->flags[index_of(address)] : 0;
	unsigned int needed = stores ? PAGE_WRITABLE : PAGE_OPEN;

	if (range_has(heap_range(), address))
		return (void *)address;
	if (totals_cover(address, size))
		return NULL;
	if (flags & PAGE_MOVED ||
	    (!(flags & PAGE_OPEN) && is_moved_by(address, (uintptr_t)job_reach))) {
		bytes_mark(bytes_find(address), size, stores);
		return bytes_find(address);
	}
	if (!(flags & needed) &&
	    pages_open(address, stores ? FAULT_WAS_STORE : 0, (uintptr_t)job_reach))
		return NULL;
	return (void *)address;
}

static bool transfer(uintptr_t address, char *own, size_t size, bool stores)
{
	for (size_t done = 0, piece; done < size; done += piece) {
		void *place;

		piece = bytes_in_page(address + done, size - done);
		place = job_reach(address + done, piece, stores);
		if (!place)
			return false;
		copy_bytes(stores ? place : own + done, stores ? own + done : place, piece);
	}
	return true;
}

bool job_read(void *to, uintptr_t from, size_t size)
{
	return transfer(from, to, size, false);
}

bool job_write(uintptr_t to, const void *from, size_t size)
{
	return transfer(to, (char *)from, size, true);
}

long job_measure(uintptr_t string, size_t most)
{
	for (size_t length = 0; length < most;) {
		size_t piece = bytes_in_page(string + length, most - length);
		const char *text = job_reach(string + length, 0, false);

		for (size_t index = 0; text && index < piece; index++)
			if (!text[index])
				return job_reach(string + length + index, 1, false) ?
					       (long)(length + index) :
					       -1;
		if (!text)
			break;
		length += piece;
	}
	return -1;
}

/* Does some of a "rep movs" or "rep stos", which cannot be rewritten. False if it is neither. */
static bool repeat_string(greg_t *registers)
{
	const uint8_t *code = (uint8_t *)registers[REG_RIP];
	uint8_t *piece = (uint8_t *)worker->compared;
	size_t unit, size;
	unsigned int opcode;

	if (code[0] != REP_PREFIX || registers[REG_EFL] & DIRECTION_FLAG)
		return false;
	opcode = code[code[1] == WIDE_PREFIX ? 2 : 1];
	unit = !(opcode & 1) ? 1 : code[1] == WIDE_PREFIX ? 8 : 4;
	size = smaller(registers[REG_RCX], PAGE_BYTES / unit) * unit;
	opcode &= ~1;
	for (size_t index = 0; opcode == STOS && index < size; index++)
		piece[index] = (uint64_t)registers[REG_RAX] >> index % unit * 8;
	if (opcode != STOS &&
	    (opcode != MOVS || (uint64_t)(registers[REG_RDI] - registers[REG_RSI]) < size ||
	     !job_read(piece, registers[REG_RSI], size)))
		return false;
	worker->is_spoilt |= !job_write(registers[REG_RDI], piece, size);
	registers[REG_RSI] += opcode == MOVS ? size : 0;
	registers[REG_RDI] += size;
	registers[REG_RCX] -= size / unit;
	return !worker->is_spoilt;
}

/* For generated code that has not passed its instruction. */
static void restart(greg_t *registers, const struct corelend_overlay_point *point)
{
	for (size_t index = 0; index < sizeof(point->saved); index++)
		registers[point->saved[index]] = ((greg_t *)point->scratch)[index];
	registers[REG_RIP] = overlay_entry(point->original);
}

bool fault_move_page(ucontext_t *context, const struct corelend_overlay_point *point)
{
	greg_t *registers = context->uc_mcontext.gregs;

	if (!bytes_move_page(registers[point->saved[1]], point->original))
		return false;
	restart(registers, point);
	return true;
}

/* An access that crosses from one page to the next needs both moved, or neither. */
static bool serve_rewritten(ucontext_t *context, const struct corelend_overlay_point *point,
			    uintptr_t address)
{
	if (!bytes_origin(address))
		return fault_move_page(context, point);
	if (!bytes_move_page(bytes_origin(address), point->original))
		return false;
	restart(context->uc_mcontext.gregs, point);
	return true;
}

static bool rewrite(ucontext_t *context)
{
	greg_t *registers = context->uc_mcontext.gregs;

	if (repeat_string(registers))
		return true;
	if (!overlay_leave(context) || !overlay_extend(registers[REG_RIP]))
		return false;
	registers[REG_RIP] = overlay_entry(registers[REG_RIP]);
	return true;
}

enum corelend_loop_ending fault_handle(ucontext_t *context, uintptr_t address)
{
	greg_t *registers = context->uc_mcontext.gregs;
	const struct corelend_overlay_point *point = overlay_point(registers[REG_RIP]);
	uintptr_t instruction = original_of(registers[REG_RIP]);
	bool is_rewritten = point && point->scratch, is_served;

	/* A deferred instruction has marked no byte as written. */
	if (page_of(address) == (uintptr_t)&worker->updates_guard && is_rewritten) {
		restart(registers, point);
		return CORELEND_ENDING_FULL;
	}
	if (registers[REG_ERR] & FAULT_WAS_FETCH)
		return pages_open(address, registers[REG_ERR], 0);
	if (is_rewritten && (bytes_origin(address) || bytes_find(address))) {
		is_served = serve_rewritten(context, point, address);
	} else if (bytes_find(address)) {
		is_served = rewrite(context);
	} else if (is_moved_by(address, instruction)) {
		is_served = true;
		if (is_rewritten)
			restart(registers, point);
	} else {
		return pages_open(address, registers[REG_ERR], instruction);
	}
	return is_served ? CORELEND_ENDING_ASKED : CORELEND_ENDING_UNTRACKED;
}

// SPDX-License-Identifier: MIT
/*
 * Follows the rules that libdw finds in .eh_frame. libdwfl's own unwinder guesses from frame
 * pointers where there are none, so it cannot show that a stack is plain.
 */
#include <dwarf.h>

#include "agent/loops/runner/code/process.h"
#include "agent/loops/runner/code/stub.h"

#define MOST_FRAMES 1024

void stack_copy(struct program *program, uintptr_t sp)
{
	ssize_t size = pread(program->memory, program->stack, sizeof(program->stack), sp);

	program->copied = (struct range){ sp, sp + MAX(size, 0) };
}

static bool read_word(struct program *program, uintptr_t address, uint64_t *word)
{
	if (!range_has(program->copied, address) || program->copied.end - address < sizeof(*word))
		return memory_read(program->memory, address, word, sizeof(*word));
	memcpy(word, program->stack + (address - program->copied.start), sizeof(*word));
	return true;
}

void registers_from_ptrace(const struct user_regs_struct *from, greg_t *registers)
{
	const gregset_t ordered = { from->r8,  from->r9,  from->r10, from->r11, from->r12,
				    from->r13, from->r14, from->r15, from->rdi, from->rsi,
				    from->rbp, from->rbx, from->rdx, from->rax, from->rcx,
				    from->rsp, from->rip };

	memcpy(registers, ordered, sizeof(ordered));
}

static bool read_register(const struct frame *frame, uint64_t number, uint64_t offset,
			  uint64_t *value)
{
	if (number > DWARF_PC || !(frame->known & 1U << number))
		return false;
	*value = frame->registers[number] + offset;
	return true;
}

/* Compilers and the C library use only expressions that work on one value, but in a PLT. */
static bool evaluate(struct program *program, const struct frame *frame, uint64_t cfa,
		     const Dwarf_Op *steps, size_t count, uint64_t *value)
{
	bool is_known = count;

	*value = 0;
	for (const Dwarf_Op *step = steps; is_known && step < steps + count; step++) {
		if (step->atom == DW_OP_call_frame_cfa)
			*value = cfa;
		else if (step->atom == DW_OP_plus_uconst)
			*value += step->number;
		else if (step->atom == DW_OP_deref)
			is_known = read_word(program, *value, value);
		else if (step->atom == DW_OP_bregx || step->atom == DW_OP_regx)
			is_known = read_register(frame, step->number, step->number2, value);
		else if (step->atom != DW_OP_stack_value)
			is_known = read_register(frame, step->atom - DW_OP_breg0, step->number,
						 value);
	}
	return is_known;
}

static bool recover(struct program *program, const struct frame *frame, Dwarf_Frame *rules,
		    uint64_t cfa, int number, uint64_t *value)
{
	Dwarf_Op room[3], *steps;
	size_t count;

	if (dwarf_frame_register(rules, number, room, &steps, &count))
		return false;
	/* libdw takes rbx for undefined where no rule names it. */
	if (!count)
		return number != DWARF_PC && read_register(frame, number, 0, value);
	if (!evaluate(program, frame, cfa, steps, count, value))
		return false;
	return steps[count - 1].atom == DW_OP_stack_value || steps[count - 1].atom == DW_OP_regx ||
	       read_word(program, *value, value);
}

static bool locate(struct program *program, struct frame *frame)
{
	uint64_t *pc = &frame->registers[DWARF_PC];

	frame->module = module_at(program, *pc);
	if (!frame->module)
		return false;
	if (!range_has(frame->module->code, *pc) &&
	    stub_unwind(frame->module, pc, &frame->registers[DWARF_RSP]))
		frame->was_interrupted = true;
	frame->address = *pc - !frame->was_interrupted;
	return true;
}

bool frame_first(struct program *program, const greg_t *registers, struct frame *frame)
{
	static const int order[] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
				     REG_RBP, REG_RSP, REG_R8,	REG_R9,	 REG_R10, REG_R11,
				     REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP };

	*frame = (struct frame){ .known = UINT32_MAX, .was_interrupted = true };
	for (int number = 0; number <= DWARF_PC; number++)
		frame->registers[number] = registers[order[number]];
	return locate(program, frame);
}

bool frame_next(struct program *program, struct frame *frame)
{
	Dwarf_Frame *rules = fde_rules(frame->module, frame->address);
	struct frame caller = { .depth = frame->depth + 1 };
	Dwarf_Op *steps;
	uint64_t cfa;
	size_t count;

	if (rules && !dwarf_frame_cfa(rules, &steps, &count) &&
	    evaluate(program, frame, 0, steps, count, &cfa)) {
		dwarf_frame_info(rules, NULL, NULL, &caller.was_interrupted);
		for (int number = 0; number <= DWARF_PC; number++)
			if (recover(program, frame, rules, cfa, number, &caller.registers[number]))
				caller.known |= 1U << number;
	}
	free(rules);
	/*
	 * The counters call themselves signal frames too, since no call of the program's led there.
	 */
	caller.saw_signal = frame->saw_signal ||
			    (caller.was_interrupted && module_is_programs_own(frame->module));
	if (!(caller.known & 1U << DWARF_PC) || caller.depth == MOST_FRAMES ||
	    !locate(program, &caller))
		return false;
	*frame = caller;
	return true;
}

static bool is_on_main_stack(const struct program *program, uintptr_t low, uintptr_t high)
{
	const struct region *region = region_at(program, high);

	return region && range_has(region->range, low) && !strcmp(region->path, "[stack]");
}

bool program_stack_is_plain(struct program *program, const greg_t *registers)
{
	uintptr_t lowest = registers[REG_RSP], sp = lowest;
	struct frame frame;
	struct fde fde;

	program->generation++;
	stack_copy(program, sp);
	if (!frame_first(program, registers, &frame))
		return false;
	while (frame_next(program, &frame)) {
		if (frame.saw_signal || frame.registers[DWARF_RSP] <= sp)
			return false;
		sp = frame.registers[DWARF_RSP];
	}
	if (!fde_find(frame.module, frame.address, &fde) ||
	    !range_has(fde.code, frame.module->entry))
		return false;
	if (!is_on_main_stack(program, lowest, sp))
		regions_update(program);
	return is_on_main_stack(program, lowest, sp);
}

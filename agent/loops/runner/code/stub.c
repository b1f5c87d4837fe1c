// SPDX-License-Identifier: MIT
#include "agent/loops/runner/code/stub.h"

/* Offsets in the prologue. */
enum {
	BYPASS = 1,
	AT_LOWER = 2,
	AT_PUSH = 7,
	AT_CALL = 13,
	AT_RAISE = 19,
	PROLOGUE_BYTES = 27
};

/* clang-format off */
static const uint8_t prologue[PROLOGUE_BYTES] = {
	0xeb, 0,							/* jmp .+2 */
	0x48, 0x8d, 0x64, 0x24, 0x80,					/* lea -128(%rsp), %rsp */
	0xff, 0x35, offsetof(struct stub, site) - AT_CALL, 0, 0, 0,	/* push site(%rip) */
	0xff, 0x15, offsetof(struct stub, entry) - AT_RAISE, 0, 0, 0,	/* call *entry(%rip) */
	0x48, 0x8d, 0xa4, 0x24, 136, 0, 0, 0,				/* lea 136(%rsp), %rsp */
};
/* clang-format on */

/* Pushes the word that follows the jump that follows. */
static const uint8_t push_return[] = { 0xff, 0x35, JUMP_BYTES, 0, 0, 0 };

_Static_assert(MOST_STUBS == 2 * (PAGE_SIZE / sizeof(struct stub)), "a module notes all its stubs");

uintptr_t stub_address(const struct module *module, unsigned int number)
{
	size_t after = (module->slack.end - module->code.end) / sizeof(struct stub);
	size_t before = (module->code.start - module->slack.start) / sizeof(struct stub);

	if (number >= MOST_STUBS)
		return 0;
	if (number < after)
		return module->slack.end - (number + 1) * sizeof(struct stub);
	if (number - after < before)
		return module->slack.start + (number - after) * sizeof(struct stub);
	return 0;
}

bool stub_read(const struct module *module, unsigned int number, struct stub *stub)
{
	uintptr_t address = stub_address(module, number);

	return address && memory_read(module->memory, address, stub, sizeof(*stub)) &&
	       !memcmp(stub->code + AT_LOWER, prologue + AT_LOWER, PROLOGUE_BYTES - AT_LOWER) &&
	       range_has(module->code, stub->site);
}

static size_t move_instruction(struct module *module, uintptr_t address, struct output *output)
{
	struct decoded decoded;

	output->has_failed |= !decode(module, address, &decoded);
	if (!output->has_failed)
		emit_moved(output, address, module_bytes(module, address, decoded.is.length),
			   &decoded.is);
	return decoded.is.length;
}

bool stub_build(struct module *module, const struct instruction *site, unsigned int count,
		uintptr_t address, struct stub *stub)
{
	const struct instruction *last = site + count - 1;
	struct output output = { address, stub->code, .room = sizeof(stub->code) };

	*stub = (struct stub){ .site = site->address };
	emit_bytes(&output, prologue, sizeof(prologue));
	for (const struct instruction *instruction = site; instruction <= last; instruction++)
		move_instruction(module, instruction->address, &output);
	if (last->flow != FLOW_CALL && last->flow != FLOW_JUMP)
		emit_jump(&output, last->address + last->length);
	memcpy(stub->original, module_bytes(module, site->address, JUMP_BYTES), JUMP_BYTES);
	return !output.has_failed;
}

struct jump {
	uint8_t bytes[JUMP_BYTES];
};

static struct jump hook_jump(const struct module *module, unsigned int number,
			     const struct stub *stub)
{
	struct jump jump;

	emit_jump(&(struct output){ stub->site, jump.bytes, .room = JUMP_BYTES },
		  stub_address(module, number));
	return jump;
}

bool stub_is_hooked(const struct module *module, unsigned int number, const struct stub *stub)
{
	struct jump jump = hook_jump(module, number, stub);
	uint8_t site[JUMP_BYTES];

	return memory_read(module->memory, stub->site, site, sizeof(site)) &&
	       !memcmp(site, jump.bytes, sizeof(site));
}

/* Returns the other of an instruction's two addresses, if it has been moved. */
static uintptr_t translate(struct module *module, uintptr_t address, bool is_original)
{
	struct stub stub;

	for (unsigned int number = 0; module->sites[number]; number++) {
		struct output output = { stub_address(module, number), stub.code, sizeof(stub.code),
					 .size = PROLOGUE_BYTES };
		bool is_near = is_original ? address - module->sites[number] < JUMP_BYTES :
					     address - output.address < sizeof(stub.code);

		if (!is_near || !stub_read(module, number, &stub))
			continue;
		for (uintptr_t at = stub.site; at < stub.site + JUMP_BYTES && !output.has_failed;
		     at += move_instruction(module, at, &output))
			if (address == (is_original ? at : output_position(&output)) &&
			    stub_is_hooked(module, number, &stub))
				return is_original ? output_position(&output) : at;
	}
	return address;
}

uintptr_t stub_moved_address(struct module *module, uintptr_t address)
{
	return translate(module, address, true);
}

uintptr_t stub_original_address(struct module *module, uintptr_t address)
{
	return translate(module, address, false);
}

uintptr_t stub_jump_back(struct module *module, uintptr_t address)
{
	struct stub stub;

	for (unsigned int number = 0; module->sites[number]; number++) {
		struct output output = { stub_address(module, number), stub.code, sizeof(stub.code),
					 .size = PROLOGUE_BYTES };
		uintptr_t at = module->sites[number];

		if (address - at >= JUMP_BYTES + ZYDIS_MAX_INSTRUCTION_LENGTH ||
		    !stub_read(module, number, &stub) || !stub_is_hooked(module, number, &stub))
			continue;
		while (at < stub.site + JUMP_BYTES && !output.has_failed)
			at += move_instruction(module, at, &output);
		if (at == address)
			return output_position(&output);
	}
	return 0;
}

bool stub_is_site(struct module *module, uintptr_t address)
{
	for (unsigned int number = 0; module->sites[number]; number++)
		if (module->sites[number] == address)
			return stub_moved_address(module, address) != address;
	return false;
}

bool stub_is_bypassed(const struct stub *stub)
{
	return stub->code[BYPASS];
}

bool stub_has_same_code(const struct stub *first, const struct stub *second)
{
	return !memcmp(first->code + AT_LOWER, second->code + AT_LOWER,
		       offsetof(struct stub, entry) - AT_LOWER);
}

/* Each write is within one page, so not even SIGKILL leaves a part of it undone. */
static bool write_code(const struct module *module, uintptr_t address, const void *bytes,
		       size_t size)
{
	return pwrite(module->memory, bytes, size, address) == (ssize_t)size;
}

bool stub_hook(struct module *module, unsigned int number, const struct stub *stub)
{
	struct jump jump = hook_jump(module, number, stub);

	module->sites[number] = stub->site;
	return write_code(module, stub_address(module, number), stub, sizeof(*stub)) &&
	       write_code(module, stub->site, jump.bytes, JUMP_BYTES);
}

bool stub_unhook(const struct module *module, const struct stub *stub)
{
	return write_code(module, stub->site, stub->original, JUMP_BYTES);
}

bool stub_bypass(const struct module *module, unsigned int number)
{
	return write_code(module, stub_address(module, number) + BYPASS,
			  &(uint8_t){ PROLOGUE_BYTES - AT_LOWER }, 1);
}

bool stub_unwind(const struct module *module, uint64_t *pc, uint64_t *sp)
{
	struct stub stub;

	for (unsigned int number = 0; stub_read(module, number, &stub); number++) {
		size_t offset = *pc - stub_address(module, number);

		if (offset >= sizeof(stub.code))
			continue;
		if (offset == AT_PUSH)
			*sp += 128;
		else if (offset == AT_CALL || offset == AT_RAISE)
			*sp += 136;
		else if (offset > PROLOGUE_BYTES &&
			 !memcmp(stub.code + offset - sizeof(push_return), push_return,
				 sizeof(push_return)))
			*sp += 8;
		*pc = stub.site;
		return true;
	}
	return false;
}

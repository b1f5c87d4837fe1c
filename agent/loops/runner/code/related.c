// SPDX-License-Identifier: MIT
/* An instruction that touches one member of a structure is often followed by others that do. */
#include "agent/loops/runner/code/process.h"
#include "agent/loops/runner/code/registers.h"
#include "agent/loops/runner/code/stub.h"
#include "agent/loops/runner/rewrite.h"

#define MOST_FOLLOWED 96

/* The register through which it touches a member, or none. The frame's page is never moved. */
static register_set base_of(const struct decoded *decoded)
{
	const ZydisDecodedOperand *operand = memory_operand(decoded);

	if (!operand || operand->mem.index || operand->mem.segment == ZYDIS_REGISTER_FS ||
	    operand->mem.segment == ZYDIS_REGISTER_GS)
		return 0;
	return address_registers(operand) & ~GENERAL(REG_RSP);
}

size_t program_find_related(struct program *program, uintptr_t address, uintptr_t *found,
			    size_t most)
{
	struct module *module = module_at(program, address);
	const struct function *function = module ? function_at(module, address) : NULL;
	const struct instruction *at = function ? function_instruction(function, address) : NULL;
	const struct instruction *end;
	struct decoded decoded;
	register_set base;
	size_t count = 0;

	if (!at || at->address != address || !decode(module, address, &decoded))
		return 0;
	base = base_of(&decoded);
	end = MIN(at + MOST_FOLLOWED, function->instructions + function->instruction_count);
	while (count < most && base & ~effect_of(&decoded).writes &&
	       (at->flow != FLOW_CALL || base & CALLEE_SAVED) && at->flow <= FLOW_BRANCH &&
	       ++at < end && decode(module, at->address, &decoded))
		if (base_of(&decoded) == base && is_plain_operation(&decoded.is) &&
		    stub_moved_address(module, at->address) == at->address)
			found[count++] = at->address;
	return count;
}

// SPDX-License-Identifier: MIT
#include "lib/pools/code.h"

#include <stddef.h>
#include <string.h>
#include <sys/param.h>

/* The ModRM byte of an operand that is relative to rip, whatever the register. */
#define MODRM_MASK 0xc7
#define MODRM_RIP 0x05

struct range segment_around(const struct hook_library *library, const void *address,
			    Elf64_Word flags)
{
	for (unsigned int index = 0; index < library->segment_count; index++) {
		const Elf64_Phdr *segment = &library->segments[index];
		uint8_t *start = (uint8_t *)(library->map->l_addr + segment->p_vaddr);

		if (segment->p_type == PT_LOAD && !(~segment->p_flags & (flags | PF_R)) &&
		    (uintptr_t)address - (uintptr_t)start < segment->p_memsz)
			return (struct range){ start, start + segment->p_memsz };
	}
	return (struct range){ 0 };
}

struct range range_near(struct range range, const void *place, size_t before, size_t after)
{
	uint8_t *middle = (uint8_t *)place;

	if (!range.start)
		return range;
	return (struct range){ middle - MIN(before, (size_t)(middle - range.start)),
			       middle + MIN(after, (size_t)(range.end - middle)) };
}

uint8_t *code_next_opcode(struct range *code, const char opcode[2])
{
	uint8_t *found = code->start ? memmem(code->start, code->end - code->start, opcode, 2) :
				       NULL;

	return found ? code->start = found + 2 : NULL;
}

void *code_next_variable(struct range *code)
{
	int32_t offset;

	while (code->end - code->start > (ptrdiff_t)sizeof(offset)) {
		if ((*code->start++ & MODRM_MASK) != MODRM_RIP)
			continue;
		memcpy(&offset, code->start, sizeof(offset));
		return code->start + sizeof(offset) + offset;
	}
	return NULL;
}

bool code_uses(struct range code, const void *variable)
{
	const void *used;

	do
		used = code_next_variable(&code);
	while (used && used != variable);
	return used;
}

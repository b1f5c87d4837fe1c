// SPDX-License-Identifier: MIT
/*
 * What follows a loop mostly reads all that the loop has written, the program's part included, and
 * so would spoil the whole job. The worker's copy of the code therefore traps at the loop's exits.
 */
#include <sys/mman.h>

#include "lib/loops/worker.h"

#define INT3 0xcc

static void write_code(uintptr_t address, uint8_t byte)
{
	require(!SYSCALL(mprotect, page_of(address), PAGE_BYTES, PROT_READ | PROT_WRITE));
	*(uint8_t *)address = byte;
	require(!SYSCALL(mprotect, page_of(address), PAGE_BYTES, PROT_READ | PROT_EXEC));
}

void exits_mark(uintptr_t start, uintptr_t end)
{
	for (size_t index = 0; index < CORELEND_LOOP_EXITS; index++) {
		uintptr_t address = worker->shared.job.exits[index];

		if (address < start || address >= end || exits_have(address) ||
		    worker->trap_count == CORELEND_LOOP_EXITS)
			continue;
		worker->traps[worker->trap_count++] = (struct trap){ address, *(uint8_t *)address };
		write_code(address, INT3);
	}
}

bool exits_have(uintptr_t address)
{
	for (size_t index = 0; index < worker->trap_count; index++)
		if (worker->traps[index].address == address)
			return true;
	return false;
}

void exits_unmark(void)
{
	while (worker->trap_count) {
		const struct trap *trap = &worker->traps[--worker->trap_count];

		write_code(trap->address, trap->original);
	}
}

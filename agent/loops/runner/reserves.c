// SPDX-License-Identifier: MIT
/*
 * The blocks of the program's heap that jobs allocate from. The program gets them from malloc() while
 * it is parked. Until a job uses them, they are address space that nothing has touched.
 */
#include <unistd.h>

#include "agent/loops/runner/control.h"
#include "agent/loops/runner/libc.h"
#include "agent/loops/runner/rounds.h"
#include "lib/engine/chunk.h"

/* For each job of a round, and for its bridge. */
static struct corelend_reserve reserves[LOOP_WORKERS][2];

static long call(uintptr_t function, long argument)
{
	return control_call(CORELEND_LOOP_FUNCTION,
			    (long[7]){ function, libc_find()->addresses.errno_location, argument });
}

/* Freeing a block that glibc has mapped apart makes it take the next of that size from the heap. */
static bool renew(struct corelend_reserve *reserve, size_t bytes)
{
	const struct corelend_loop_libc *libc = &libc_find()->addresses;
	long block = reserve->block;
	uint64_t header;

	*reserve = (struct corelend_reserve){ 0 };
	for (int attempt = 0; attempt < 2; attempt++) {
		if (block)
			call(libc->free, block);
		block = call(libc->malloc, bytes);
		if (block <= 0 || pread(runner.memory, &header, sizeof(header),
					block - CHUNK_HEADER) != sizeof(header))
			return false;
		if (!(header & (CHUNK_MAPPED | CHUNK_OTHER_ARENA))) {
			*reserve = (struct corelend_reserve){ block,
							      header & ~(CHUNK_ALIGNMENT - 1) };
			return true;
		}
	}
	call(libc->free, block);
	return false;
}

static bool is_too_small(size_t job, bool is_bridge)
{
	const struct remedies *remedies = &rounds.level->remedies;

	return (!is_bridge || remedies->bridges) &&
	       reserves[job][is_bridge].bytes < remedies->reserve_bytes / 2;
}

bool reserves_suffice(size_t jobs)
{
	while (jobs && !is_too_small(jobs - 1, false) && !is_too_small(jobs - 1, true))
		jobs--;
	return !jobs;
}

bool reserves_renew(size_t jobs)
{
	for (size_t index = 0; index < 2 * jobs; index++)
		if (is_too_small(index / 2, index % 2) &&
		    !renew(&reserves[index / 2][index % 2], rounds.level->remedies.reserve_bytes))
			return false;
	return true;
}

struct corelend_reserve reserves_get(size_t job, bool is_bridge)
{
	return rounds.level->remedies.reserve_bytes ? reserves[job][is_bridge] :
						      (struct corelend_reserve){ 0 };
}

void reserves_replace(struct corelend_reserve old, struct corelend_reserve new)
{
	for (size_t index = 0; old.block && index < 2 * LOOP_WORKERS; index++)
		if (reserves[index / 2][index % 2].block == old.block)
			reserves[index / 2][index % 2] = new;
}

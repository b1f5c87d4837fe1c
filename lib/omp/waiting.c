// SPDX-License-Identifier: MIT
/*
 * libgomp reads its wait policy from the environment once, and has no call that changes it. But it
 * keeps the outcome in two counts that every wait reads afresh, and that nothing else uses. They
 * are not exported, so they are found by their default values, and used only if the library's data
 * holds that pair exactly once. The environment stays as the user left it.
 */
#include "lib/omp/waiting.h"

#include <corelend/teams.h>
#include <dlfcn.h>
#include <stdlib.h>

#include "lib/omp/libgomp.h"

/* libgomp's own: before a thread sleeps, and the same when it has more threads than CPUs. */
#define DEFAULT_SPINS 300000
#define DEFAULT_THROTTLED_SPINS 100

static uint64_t *spins, *throttled_spins;

static unsigned int scan(uint64_t *words, size_t count)
{
	unsigned int found = 0;

	for (size_t index = 0; index + 1 < count; index++) {
		for (size_t side = 0; side < 2; side++) {
			if (words[index + side] != DEFAULT_SPINS ||
			    words[index + !side] != DEFAULT_THROTTLED_SPINS)
				continue;
			spins = &words[index + side];
			throttled_spins = &words[index + !side];
			found++;
		}
	}
	return found;
}

static int scan_object(struct dl_phdr_info *object, size_t size, void *wanted)
{
	unsigned int found = 0;

	if (object->dlpi_addr != ((struct link_map *)wanted)->l_addr)
		return 0;
	for (const ElfW(Phdr) *segment = object->dlpi_phdr;
	     segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
		/* Both are set at start-up, so they lie in the part that the file does not fill. */
		uintptr_t start = (segment->p_vaddr + segment->p_filesz + 7) & ~7UL;
		uintptr_t end = segment->p_vaddr + segment->p_memsz;

		if (segment->p_type == PT_LOAD && segment->p_flags & PF_W && end > start)
			found += scan((uint64_t *)(object->dlpi_addr + start),
				      (end - start) / sizeof(uint64_t));
	}
	return found == 1 ? 1 : -1;
}

uint32_t waiting_prepare(void)
{
	if (getenv("OMP_WAIT_POLICY") || getenv("OMP_WAIT_POLICY_ALL") || getenv("GOMP_SPINCOUNT"))
		return CORELEND_TEAMS_WAIT_SET;
	if (dl_iterate_phdr(scan_object, libgomp.handle) == 1)
		return 0;
	spins = NULL;
	return CORELEND_TEAMS_WAIT_HIDDEN;
}

/* Every waiter reads these lines, so write only a change. The next call mends a race. */
static void set_count(uint64_t *count, uint64_t wanted)
{
	if (__atomic_load_n(count, __ATOMIC_RELAXED) != wanted)
		__atomic_store_n(count, wanted, __ATOMIC_RELAXED);
}

bool waiting_set(bool sleep)
{
	if (!spins)
		return false;
	set_count(spins, sleep ? 0 : DEFAULT_SPINS);
	set_count(throttled_spins, sleep ? 0 : DEFAULT_THROTTLED_SPINS);
	return sleep;
}

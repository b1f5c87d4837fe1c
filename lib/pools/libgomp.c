// SPDX-License-Identifier: MIT
/*
 * GCC's libgomp reads its wait policy from the environment once, and has no call that changes it.
 * But it keeps the outcome in two counts that every wait reads afresh, and that nothing else uses.
 * They are not exported. They are known by their default values, side by side, and by the loops
 * around a "pause" instruction that read them both.
 */
#include <sys/param.h>

#include "lib/client/text.h"
#include "lib/pools/code.h"
#include "lib/pools/openmp.h"
#include "lib/pools/plan.h"
#include "lib/pools/waiting.h"

/* libgomp's own: before a thread sleeps, and the same when it has more threads than CPUs. */
#define DEFAULT_SPINS 300000
#define DEFAULT_THROTTLED_SPINS 100

#define PAUSE_OPCODE "\xf3\x90"

/* The first count is read just before the loop. The second may be read out of line. */
#define SPINS_DISTANCE 128
#define THROTTLED_DISTANCE 512

/* libgomp waits in a mutex, a semaphore and several barriers. */
#define LEAST_WAIT_LOOPS 3

static bool are_read_by_waits(const struct pool *pool, const uint64_t *spins,
			      const uint64_t *throttled_spins)
{
	struct range text = segment_around(pool->library, pool->omp.get_level, PF_X), rest = text;
	unsigned int loops = 0;

	for (const uint8_t *pause; (pause = code_next_opcode(&rest, PAUSE_OPCODE));)
		loops += code_uses(range_near(text, pause, SPINS_DISTANCE, 0), spins) &&
			 code_uses(range_near(text, pause, THROTTLED_DISTANCE, THROTTLED_DISTANCE),
				   throttled_spins);
	return loops >= LEAST_WAIT_LOOPS;
}

/* Returns how many pairs among the @words pass both tests. */
static unsigned int find_counts(struct pool *pool, uint64_t *words, const uint64_t *end)
{
	unsigned int found = 0;

	for (; words + 2 <= end; words++) {
		for (size_t side = 0; side < 2; side++) {
			if (words[side] != DEFAULT_SPINS ||
			    words[!side] != DEFAULT_THROTTLED_SPINS ||
			    !are_read_by_waits(pool, &words[side], &words[!side]))
				continue;
			pool->libgomp.spins = &words[side];
			pool->libgomp.throttled_spins = &words[!side];
			found++;
		}
	}
	return found;
}

static uint32_t prepare_waiting(struct pool *pool, char **environment)
{
	const struct hook_library *library = pool->library;
	unsigned int found = 0;

	if (text_variable(environment, "OMP_WAIT_POLICY") ||
	    text_variable(environment, "OMP_WAIT_POLICY_ALL") ||
	    text_variable(environment, "GOMP_SPINCOUNT"))
		return CORELEND_POOL_WAIT_SET;
	for (unsigned int index = 0; index < library->segment_count; index++) {
		const Elf64_Phdr *segment = &library->segments[index];
		uintptr_t start = library->map->l_addr + segment->p_vaddr;

		/* Both are set at start-up, so they lie in the part that the file does not fill. */
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
			found += find_counts(pool,
					     (uint64_t *)roundup(start + segment->p_filesz,
								 sizeof(uint64_t)),
					     (uint64_t *)(start + segment->p_memsz));
	}
	return found == 1 ? 0 : CORELEND_POOL_WAIT_HIDDEN;
}

/* libgomp has bound this thread to its first place by now, so the thread's mask says little. */
static void report_places(const struct pool *pool)
{
	int (*count_places)(void) = pool_symbol(pool, "omp_get_num_places");
	int (*count_cpus)(int place) = pool_symbol(pool, "omp_get_place_num_procs");
	void (*list_cpus)(int place, int *cpus) = pool_symbol(pool, "omp_get_place_proc_ids");
	static int listed[CORELEND_MAX_CPUS];
	struct corelend_cpus cpus = { 0 };

	if (!count_places || !count_cpus || !list_cpus || !count_places())
		return;
	for (int place = 0; place < count_places(); place++) {
		if (count_cpus(place) > CORELEND_MAX_CPUS)
			return;
		list_cpus(place, listed);
		for (int index = 0; index < count_cpus(place); index++)
			if ((unsigned int)listed[index] < CORELEND_MAX_CPUS)
				cpus.words[listed[index] / 64] |= 1ULL << listed[index] % 64;
	}
	plan_set_cpus(&cpus);
}

static bool prepare(struct pool *pool, char **environment)
{
	if (!openmp_prepare(pool))
		return false;
	pool->flags = prepare_waiting(pool, environment) | CORELEND_POOL_STARTED |
		      (pool->omp.get_dynamic() ? CORELEND_POOL_DYNAMIC : 0);
	if (pool->omp.get_proc_bind()) {
		pool->flags |= CORELEND_POOL_BOUND;
		report_places(pool);
	}
	return true;
}

static void set_spin(struct pool *pool, enum spin spin)
{
	uint64_t spins = spin == SPIN_OWN ? DEFAULT_SPINS : spin_pauses(spin);

	store_change(*pool->libgomp.spins, MIN(spins, DEFAULT_SPINS));
	store_change(*pool->libgomp.throttled_spins, MIN(spins, DEFAULT_THROTTLED_SPINS));
}

/* These print the spin count. The next region or barrier sets it again. */
static bool on_display(struct pool *pool, struct call *call)
{
	pool_set_spin(pool, SPIN_OWN);
	return false;
}

static handler *find_handler(enum hook_symbol symbol)
{
	switch (symbol) {
	case HOOK_omp_display_env:
	case HOOK_omp_display_env_:
	case HOOK_omp_display_env_8_:
		return on_display;
	default:
		return openmp_find_handler(symbol);
	}
}

const struct pool_ops libgomp_ops = {
	.runtime = CORELEND_RUNTIME_LIBGOMP,
	/* Its own spin lasts a few milliseconds. */
	.usual_spin = SPIN_OWN,
	.find_handler = find_handler,
	.prepare = prepare,
	.set_spin = set_spin,
};

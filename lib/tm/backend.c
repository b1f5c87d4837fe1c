// SPDX-License-Identifier: MIT
/* Turns the agent's knobs into a configuration. */
#include "lib/tm/backend.h"

#include "lib/tm/rtm.h"

/* Attempts in hardware: most conflicts pass within a few, and more only delay the fallback. */
#define DEFAULT_BUDGET 5

static const struct tm_backend *const backends[CORELEND_BACKEND_COUNT] = {
	[CORELEND_BACKEND_LOCK] = &tm_lock_backend,
	[CORELEND_BACKEND_NOREC] = &tm_norec_backend,
	[CORELEND_BACKEND_TL2] = &tm_tl2_backend,
	[CORELEND_BACKEND_TINYSTM] = &tm_tinystm_backend,
	[CORELEND_BACKEND_SWISSTM] = &tm_swisstm_backend,
	[CORELEND_BACKEND_HTM] = &tm_htm_backend,
	[CORELEND_BACKEND_HYBRID] = &tm_hybrid_backend,
};

struct tm_configuration tm_configuration;

uint32_t tm_runnable_backends(void)
{
	uint32_t all = (1U << CORELEND_BACKEND_COUNT) - (1U << CORELEND_BACKEND_LOCK);
	uint32_t hardware = 1U << CORELEND_BACKEND_HTM | 1U << CORELEND_BACKEND_HYBRID;

	return tm_rtm_usable() ? all : all & ~hardware;
}

static bool acceptable(const struct corelend_knobs *knobs)
{
	if (knobs->backend >= CORELEND_BACKEND_COUNT || knobs->budget > CORELEND_MAX_BUDGET ||
	    knobs->capacity >= CORELEND_CAPACITY_COUNT || knobs->threads > TM_MOST_SLOTS)
		return false;
	return !knobs->backend || tm_runnable_backends() & 1U << knobs->backend;
}

struct tm_configuration tm_configure(const struct corelend_knobs *knobs)
{
	static const struct corelend_knobs untuned;

	if (!acceptable(knobs))
		knobs = &untuned;
	return (struct tm_configuration){
		.backend = backends[knobs->backend ?: CORELEND_BACKEND_DEFAULT],
		.slots = knobs->threads ?: TM_MOST_SLOTS,
		.budget = knobs->budget ?: DEFAULT_BUDGET,
		.capacity = knobs->capacity,
		.untuned = !knobs->backend,
	};
}

bool tm_same_configuration(const struct tm_configuration *one, const struct tm_configuration *other)
{
	return one->backend == other->backend && one->slots == other->slots &&
	       one->budget == other->budget && one->capacity == other->capacity &&
	       one->untuned == other->untuned;
}

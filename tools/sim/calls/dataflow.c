// SPDX-License-Identifier: MIT
/* The oracle for calls: each starts, in order, once a core is free and what it reads is written. */
#include <stdlib.h>
#include <sys/param.h>

#include "tools/eval/support.h"
#include "tools/sim/calls/call_sim.h"

#define YEAR_NS 3.156e16

bool script_is_plausible(const struct script *script)
{
	double total_ns = (double)script->tail_ns;

	for (uint32_t index = 0; index < script->length; index++)
		total_ns += (double)script->calls[index].gap_ns +
			    (double)script->calls[index].duration_ns;
	return total_ns < YEAR_NS;
}

uint64_t script_serial_ns(const struct script *script)
{
	uint64_t total_ns = script->tail_ns;

	for (uint32_t index = 0; index < script->length; index++)
		total_ns += script->calls[index].gap_ns + script->calls[index].duration_ns;
	return total_ns;
}

/* @reached and @returned hold when the program got to each call so far, and past it. */
static uint64_t inputs_ready_ns(const struct footprint *found, uint32_t index,
				const uint64_t *reached, const uint64_t *returned)
{
	uint64_t ready_ns = reached[0];

	if (found->obstacle)
		return reached[index];
	if (found->gap_conflicts && (uint32_t)__builtin_ctzll(found->gap_conflicts) <= index)
		ready_ns = reached[index - __builtin_ctzll(found->gap_conflicts)];
	if (found->call_conflicts && (uint32_t)__builtin_ctzll(found->call_conflicts) < index)
		ready_ns = MAX(ready_ns,
			       returned[index - 1 - __builtin_ctzll(found->call_conflicts)]);
	if (found->distant_conflict && found->distant_conflict < index)
		ready_ns = MAX(ready_ns, returned[index - 1 - found->distant_conflict]);
	return ready_ns;
}

uint64_t script_dataflow_ns(const struct script *script, uint32_t cpus)
{
	uint64_t *reached = allocate(script->length, sizeof(*reached));
	uint64_t *returned = allocate(script->length, sizeof(*returned));
	uint64_t *free_ns = allocate(cpus, sizeof(*free_ns)), now_ns = 0;

	for (uint32_t index = 0; index < script->length; index++) {
		const struct trace_call *call = &script->calls[index];
		uint64_t *core = free_ns, start_ns;

		for (uint32_t cpu = 1; cpu < cpus; cpu++)
			if (free_ns[cpu] < *core)
				core = &free_ns[cpu];
		reached[index] = now_ns + call->gap_ns;
		/* The code between the calls needs a core too. */
		start_ns = MAX(*core + call->gap_ns,
			       inputs_ready_ns(&call->footprint, index, reached, returned));
		*core = start_ns + call->duration_ns;
		returned[index] = now_ns = MAX(reached[index], *core);
	}
	free(free_ns);
	free(returned);
	free(reached);
	return now_ns + script->tail_ns;
}

// SPDX-License-Identifier: MIT
#include "tests/unit/agent/toy/toy.h"

#include <stdio.h>

struct toy {
	struct toy_section *shared;
	uint32_t work;
	unsigned int share;
};

static bool toy_probe(void *state, const struct client_view *client, const struct section *section)
{
	struct toy *toy = state;

	toy->shared = section ? section->memory : NULL;
	return toy->shared;
}

static void toy_observe(void *state, const struct interval *interval, uint64_t now_ns)
{
	struct toy *toy = state;

	toy->work = __atomic_load_n(&toy->shared->work, __ATOMIC_RELAXED);
}

static void toy_demand(void *state, struct cpu_demand *demand, uint64_t now_ns)
{
	demand->threads = 2;
	demand->lockstep = true;
}

static void toy_decide(void *state, const struct cpu_grant *grant, struct proposal *proposal,
		       uint64_t now_ns)
{
	struct toy *toy = state;

	toy->share = grant->share;
	proposal->knobs.threads = grant->share;
	__atomic_store_n(&toy->shared->seen, toy->work, __ATOMIC_RELAXED);
}

static bool toy_explain(const void *state, char *text, size_t size)
{
	const struct toy *toy = state;

	snprintf(text, size, "the toy has a share of %u", toy->share);
	return true;
}

static void toy_report(const void *state, const struct report_options *options, json_t *client)
{
	const struct toy *toy = state;

	json_object_set_new(client, "toy", toy ? json_integer(toy->work) : json_null());
}

const struct controller_ops toy_controller = {
	.name = "toy",
	.state_size = sizeof(struct toy),
	.section = { TOY_SECTION, TOY_VERSION, sizeof(struct toy_section) },
	.probe = toy_probe,
	.observe = toy_observe,
	.demand = toy_demand,
	.decide = toy_decide,
	.explain = toy_explain,
	.report = toy_report,
};

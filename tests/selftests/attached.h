/* SPDX-License-Identifier: GPL-2.0 */
/* The fixture "attached": the module, the kernel platform and one client. */
#ifndef CORELEND_SELFTESTS_ATTACHED_H
#define CORELEND_SELFTESTS_ATTACHED_H

#include <kselftest_harness.h>

#include "tests/selftests/test_process.h"

FIXTURE(attached)
{
	struct platform platform;
	struct test_process process;
	struct corelend_cpu_sample cpus[CORELEND_MAX_CPUS];
	struct corelend_task_sample tasks[CORELEND_SLOTS];
};

#define PLATFORM(operation, ...) \
	self->platform.operations->operation(&self->platform, ##__VA_ARGS__)

#define CLIENT (&self->process.client)

static const struct corelend_decision tuned = {
	.knobs = { .backend = CORELEND_BACKEND_NOREC,
		   .budget = 5,
		   .capacity = CORELEND_CAPACITY_HALVE,
		   .threads = 3,
		   .placement = CORELEND_PLACEMENT_SPREAD,
		   .workers = 2,
		   .dispatch = CORELEND_DISPATCH_NEVER,
		   /* A knob that is newer than the module. */
		   .reserved[1] = 7 },
	.lent_cpus = { { 1 << 1 | 1 << 3 } },
};

static const struct corelend_decision in_hardware = { .knobs.backend = CORELEND_BACKEND_HTM };

static inline bool page_holds(const struct test_process *process,
			      const struct corelend_decision *decision)
{
	const struct corelend_decision_page *page = &process->client.channel->decision_page;

	return page->sequence % 2 == 0 && !memcmp(&page->decision, decision, sizeof(*decision));
}

static inline bool withdrawn(const struct test_process *process)
{
	return page_holds(process, &(struct corelend_decision){ 0 }) &&
	       !process->client.channel->decision_page.expiry_ns;
}

static inline int sample_tasks(FIXTURE_DATA(attached) * self, const struct platform_client *client)
{
	int result = PLATFORM(sample, self->cpus);

	/* On a slow host the test itself may stall. */
	if (result == -ETIME)
		result = PLATFORM(sample, self->cpus);
	return result < 0 ? result : PLATFORM(read_tasks, client, self->tasks);
}

/* Starts afresh, with a software event in place of each of TSX's. */
static inline int count_page_faults(FIXTURE_DATA(attached) * self)
{
	PLATFORM(close);
	return module_load("software_events=1")		     ?:
		       platform_open_kernel(&self->platform) ?:
							       PLATFORM(attach, CLIENT);
}

FIXTURE_SETUP(attached)
{
	ASSERT_EQ(0, module_load(""));
	test_process_start(&self->process, 0);
	if (!platform_open_kernel(&self->platform))
		PLATFORM(attach, CLIENT);
	ASSERT_STREQ("", self->platform.error);
}

FIXTURE_TEARDOWN(attached)
{
	test_process_end(&self->process);
	if (self->platform.state)
		PLATFORM(close);
	EXPECT_EQ(0, module_unload());
	EXPECT_EQ(0, pinned_pages());
}

#endif

// SPDX-License-Identifier: MIT
/* A controller that the agent has never heard of needs only its folder, toy/, and a table row. */
#include "agent/controllers/pools/pools.h"
#include "agent/controllers/search/search.h"
#include "agent/controllers/speculation/speculation.h"
#include "agent/report/report.h"
#include "tests/unit/agent/local_agent.h"
#include "tests/unit/agent/toy/toy.h"
#include "common/clock.h"

/* The toy's section is a page of its own, after those of today's runtimes. */
#define TOY_OFFSET sizeof(struct corelend_channel)
#define CHANNEL_SIZE (TOY_OFFSET + CORELEND_PAGE_SIZE)
#define TOY_ROW (CORELEND_MAX_SECTIONS - 1)

static const struct controller_ops *const table_with_toy[] = {
	&search_controller, &speculation_controller, &pools_controller, &toy_controller, NULL,
};

static const struct corelend_section toy_row = { TOY_SECTION, TOY_VERSION, TOY_OFFSET,
						 sizeof(struct toy_section) };

static struct toy_section *shared;

static int start_with_toy(void **state)
{
	return start_with(table_with_toy);
}

static struct client *join_with_row(struct corelend_section row)
{
	int memfd = make_channel(CHANNEL_SIZE, SEALS, CORELEND_UAPI_VERSION, 0);

	channel->header.sections[TOY_ROW] = row;
	shared = (struct toy_section *)((char *)channel + TOY_OFFSET);
	shared->work = 42;
	close(ask(-1, CORELEND_REQUEST_JOIN, 0, memfd));
	close(memfd);
	settle();
	assert_int_equal(agent.client_count, 1);
	run_round(TAILQ_FIRST(&agent.clients));
	return TAILQ_FIRST(&agent.clients);
}

static void a_new_controller_reads_writes_explains_and_reports(void **state)
{
	struct client *client = join_with_row(toy_row);
	json_t *report = client_to_json(client);

	assert_int_equal(shared->seen, 42);
	assert_non_null(strstr(client->reason, "the toy has a share of"));
	assert_int_equal(json_integer_value(json_object_get(report, "toy")), 42);
	assert_true(json_is_object(json_object_get(report, "tuning")));
	json_decref(report);
}

static void its_demand_is_granted_and_its_knob_reaches_the_program(void **state)
{
	uint64_t deadline_ns = monotonic_ns() + 10 * SECOND;
	struct client *client;

	need_two_cpus();
	client = join_with_row(toy_row);
	assert_int_equal(client->cpus.demand.threads, 2);
	while (!client->cpus.grant.share && monotonic_ns() < deadline_ns)
		run_round(client);
	assert_in_range(client->cpus.grant.share, 1, 2);
	assert_int_equal(channel->decision_page.decision.knobs.threads, client->cpus.grant.share);
}

static void an_agent_without_it_ignores_its_section(void **state)
{
	const struct client *client = join_with_row(toy_row);

	assert_int_equal(shared->seen, 0);
	assert_string_equal(client->first_error, "");
	assert_true(channel->decision_page.expiry_ns);
}

static void a_section_that_does_not_fit_is_not_used_and_the_user_is_told(void **state)
{
	const struct corelend_section rows[] = {
		{ TOY_SECTION, TOY_VERSION + 1, TOY_OFFSET, sizeof(struct toy_section) },
		{ TOY_SECTION, TOY_VERSION, TOY_OFFSET, sizeof(struct toy_section) - 1 },
		{ TOY_SECTION, TOY_VERSION, CHANNEL_SIZE, sizeof(struct toy_section) },
		{ TOY_SECTION, TOY_VERSION, 0, sizeof(struct toy_section) },
	};

	for (size_t index = 0; index < ARRAY_SIZE(rows); index++) {
		struct client *client = join_with_row(rows[index]);
		json_t *report = client_to_json(client);

		assert_true(json_is_null(json_object_get(report, "toy")));
		assert_non_null(strstr(client->first_error, "the toy section"));
		json_decref(report);
	}
}

static void the_table_is_read_only_when_the_client_joins(void **state)
{
	struct client *client = join_with_row(toy_row);

	channel->header.sections[TOY_ROW].offset = UINT32_MAX & -CORELEND_PAGE_SIZE;
	shared->work = 43;
	run_round(client);
	assert_int_equal(shared->seen, 43);
}

static void a_channel_needs_no_section(void **state)
{
	int session = ask(-1, CORELEND_REQUEST_OPEN_RUN, TOKEN, -1);
	int memfd = make_channel(sizeof(struct corelend_channel_base), SEALS, CORELEND_UAPI_VERSION,
				 7);

	memset(channel->header.sections, 0, sizeof(channel->header.sections));
	close(ask(-1, CORELEND_REQUEST_JOIN, TOKEN, memfd));
	close(memfd);
	assert_reported(session, 1, 7, "[]");
	assert_int_equal(channel->decision_page.decision.knobs.threads, 3);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, start_with_toy, stop)
	const struct CMUnitTest tests[] = {
		TEST(a_new_controller_reads_writes_explains_and_reports),
		TEST(its_demand_is_granted_and_its_knob_reaches_the_program),
		cmocka_unit_test_setup_teardown(an_agent_without_it_ignores_its_section, start,
						stop),
		TEST(a_section_that_does_not_fit_is_not_used_and_the_user_is_told),
		TEST(the_table_is_read_only_when_the_client_joins),
		TEST(a_channel_needs_no_section),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

// SPDX-License-Identifier: MIT
/* The channel's section table, which a program can fill with anything. */
#include <corelend/channel.h>

#include "tests/unit/unit.h"

#define SIZE sizeof(struct corelend_channel)

static struct corelend_header header;
static struct corelend_section *const teams = &header.sections[1];

static int start(void **state)
{
	header = (struct corelend_header){ 0 };
	corelend_header_init(&header);
	return teams->id != CORELEND_SECTION_TEAMS;
}

static size_t find_teams(size_t channel_size)
{
	return corelend_section_find(header.sections, channel_size, CORELEND_SECTION_TEAMS,
				     CORELEND_TEAMS_VERSION, sizeof(struct corelend_teams));
}

static size_t find_speculation(void)
{
	return corelend_section_find(header.sections, SIZE, CORELEND_SECTION_SPECULATION,
				     CORELEND_SPECULATION_VERSION,
				     sizeof(struct corelend_speculation));
}

static void a_new_channel_lists_its_sections(void **state)
{
	assert_int_equal(find_speculation(), offsetof(struct corelend_channel, speculation));
	assert_int_equal(find_teams(SIZE), offsetof(struct corelend_channel, teams));
}

static void a_section_is_found_wherever_it_is(void **state)
{
	struct corelend_section *last = &header.sections[CORELEND_MAX_SECTIONS - 1];

	*last = *teams;
	last->offset = SIZE;
	teams->id = UINT32_MAX;
	assert_int_equal(find_teams(SIZE + last->size), SIZE);
	last->id = CORELEND_SECTION_NONE;
	assert_int_equal(find_teams(SIZE + last->size), 0);
}

static void another_layout_hides_only_its_own_section(void **state)
{
	teams->version++;
	assert_int_equal(find_teams(SIZE), 0);
	assert_int_not_equal(find_speculation(), 0);
	teams->version--;
	teams->size--;
	assert_int_equal(find_teams(SIZE), 0);
}

static void a_section_must_lie_between_the_fixed_part_and_the_end(void **state)
{
	assert_int_equal(find_teams(teams->offset + teams->size - 1), 0);
	teams->offset -= sizeof(uint64_t);
	assert_int_equal(find_teams(SIZE), 0);
	teams->offset = sizeof(struct corelend_channel_base) - CORELEND_PAGE_SIZE;
	assert_int_equal(find_teams(SIZE), 0);
	/* Its end would wrap round in 32 bits. */
	teams->offset = UINT32_MAX - CORELEND_PAGE_SIZE + 1;
	assert_int_equal(find_teams(SIZE), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(a_new_channel_lists_its_sections, start),
		cmocka_unit_test_setup(a_section_is_found_wherever_it_is, start),
		cmocka_unit_test_setup(another_layout_hides_only_its_own_section, start),
		cmocka_unit_test_setup(a_section_must_lie_between_the_fixed_part_and_the_end,
				       start),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

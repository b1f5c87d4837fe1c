// SPDX-License-Identifier: MIT
/* What the agent limits besides cores: turns to search, its time, its log and its memory. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/controllers/search/search_queue.h"
#include "tests/unit/agent/cpu_lists.h"
#include "common/clock.h"

static struct users users;

static struct test_client {
	struct client_view view;
	struct arbiter_client cpus;
	struct search_state search;
} clients[SEARCHES_PER_USER + 2];

static unsigned int client_count;

static void wake(const struct client_view *client)
{
}

static struct client_view *add_client(uid_t uid, const char *allowed, bool enforced)
{
	struct test_client *client = &clients[client_count++];

	*client = (struct test_client){
		.view = { .user = user_find(&users, uid), .cpus = &client->cpus, .wake = wake },
		.cpus = { .allowed = cpu_set(allowed), .grant.enforced = enforced },
		.search.client = &client->view,
	};
	client->view.user->clients++;
	client->search.latest = client->search.phases;
	search_queue_add(&client->search);
	return &client->view;
}

static int start(void **state)
{
	LIST_INIT(&users);
	return 0;
}

static int stop(void **state)
{
	while (client_count)
		search_queue_remove(&clients[--client_count].search);
	users_free(&users);
	return 0;
}

/* Every client that has not searched would. Returns which are searching, as in "0110". */
static const char *round_at(uint64_t now_ns)
{
	static char searching[ARRAY_SIZE(clients) + 1];

	memset(searching, 0, sizeof(searching));
	search_queue_begin_round(now_ns);
	for (unsigned int index = 0; index < client_count; index++) {
		struct tuner *tuner = &clients[index].search.latest->tuner;

		search_queue_before_step(&clients[index].search);
		tuner->held = clients[index].search.held;
		tuner->wants_turn = tuner->stage == TUNER_WAITING && tuner->held;
		if (tuner->stage == TUNER_WAITING && !tuner->held)
			tuner->stage = TUNER_BASELINE;
		search_queue_after_step(&clients[index].search, now_ns);
		searching[index] = '0' + tuner_is_trying(tuner);
	}
	return searching;
}

static void rivals_search_in_turn_and_users_alternate(void **state)
{
	add_client(1, "0-1", true);
	add_client(1, "0-1", true);
	add_client(2, "1-2", true);
	add_client(1, "4-5", true);
	assert_string_equal(round_at(SECOND), "1001");
	assert_string_equal(round_at(SECOND + MILLISECOND), "1001");
	clients[0].search.latest->tuner.stage = TUNER_SETTLED;
	assert_string_equal(round_at(SECOND + 2 * MILLISECOND), "0011");
	/* A search that drags on holds the others up no longer. */
	assert_string_equal(round_at(3 * SECOND), "0111");
}

static void one_user_has_only_so_many_searches(void **state)
{
	for (int index = 0; index <= SEARCHES_PER_USER; index++)
		add_client(1, "0-63", false);
	add_client(2, "0-63", false);
	assert_string_equal(round_at(SECOND), "1111111101");
}

static void a_user_is_throttled_only_at_anothers_expense(void **state)
{
	struct user *greedy = add_client(1, "0", false)->user, *modest;
	uint64_t now_ns = monotonic_ns();

	user_charge(greedy, 10 * SECOND, now_ns);
	assert_false(user_is_throttled(&users, greedy, now_ns));
	modest = add_client(2, "0", false)->user;
	for (int step = 0; step < 1000; step++, now_ns += 10 * MILLISECOND) {
		user_charge(modest, 2 * MILLISECOND, now_ns);
		assert_false(user_is_throttled(&users, modest, now_ns));
	}
	user_charge(greedy, SECOND / 2, now_ns);
	assert_true(user_is_throttled(&users, greedy, now_ns));
	assert_false(user_is_throttled(&users, greedy, now_ns + SECOND));
}

static void one_users_flood_leaves_the_log_to_others(void **state)
{
	struct user *noisy = add_client(1, "0", false)->user;
	struct user *other = add_client(2, "0", false)->user;

	for (int line = 0; line < 1000; line++)
		user_log(noisy, LOG_WARNING, "refused");
	user_log(other, LOG_WARNING, "refused");
	assert_in_range(noisy->unlogged, 975, 980);
	assert_int_equal(other->unlogged, 0);
}

static void replies_that_a_user_hoards_are_emptied(void **state)
{
	struct user *hoarder = add_client(geteuid() + 1, "0", false)->user;
	int kept[4];

	for (size_t index = 0; index < ARRAY_SIZE(kept); index++) {
		kept[index] = memfd_create("test", 0);
		assert_int_equal(ftruncate(kept[index], REPLY_BYTES_PER_USER / 2), 0);
		user_keep_reply(hoarder, dup(kept[index]));
	}
	for (size_t index = 0; index < ARRAY_SIZE(kept); index++) {
		assert_int_equal(lseek(kept[index], 0, SEEK_END),
				 index ? REPLY_BYTES_PER_USER / 2 : 0);
		close(kept[index]);
	}
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)
	const struct CMUnitTest tests[] = {
		TEST(rivals_search_in_turn_and_users_alternate),
		TEST(one_user_has_only_so_many_searches),
		TEST(a_user_is_throttled_only_at_anothers_expense),
		TEST(one_users_flood_leaves_the_log_to_others),
		TEST(replies_that_a_user_hoards_are_emptied),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

// SPDX-License-Identifier: MIT
/* What the agent limits besides cores: turns to search, its time, its log and its memory. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/client.h"
#include "tests/unit/agent/cpu_lists.h"

static struct agent agent;
static struct client clients[SEARCHES_PER_USER + 2];

static struct client *add_client(uid_t uid, const char *allowed, bool bound)
{
	struct client *client = &clients[agent.client_count++];

	*client = (struct client){ .agent = &agent, .user = user_find(&agent.users, uid) };
	client->user->clients++;
	client->consumer.allowed = cpu_set(allowed);
	client->consumer.bound = bound;
	TAILQ_INSERT_TAIL(&agent.clients, client, link);
	return client;
}

static int start(void **state)
{
	memset(&agent, 0, sizeof(agent));
	TAILQ_INIT(&agent.clients);
	return 0;
}

static int stop(void **state)
{
	users_free(&agent.users);
	return 0;
}

/* Every client that has not searched would. Returns which are searching, as in "0110". */
static const char *round_at(uint64_t now_ns)
{
	static char searching[ARRAY_SIZE(clients) + 1];

	memset(searching, 0, sizeof(searching));
	turns_review(&agent, now_ns);
	for (unsigned int index = 0; index < agent.client_count; index++) {
		struct tuner *tuner = &clients[index].tuner;

		turns_restrain(&clients[index]);
		tuner->wants_turn = tuner->stage == TUNER_WAITING && tuner->held;
		if (tuner->stage == TUNER_WAITING && !tuner->held)
			tuner->stage = TUNER_BASELINE;
		turns_note(&clients[index], now_ns);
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
	clients[0].tuner.stage = TUNER_SETTLED;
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
	assert_false(user_is_throttled(&agent.users, greedy, now_ns));
	modest = add_client(2, "0", false)->user;
	for (int step = 0; step < 1000; step++, now_ns += 10 * MILLISECOND) {
		user_charge(modest, 2 * MILLISECOND, now_ns);
		assert_false(user_is_throttled(&agent.users, modest, now_ns));
	}
	user_charge(greedy, SECOND / 2, now_ns);
	assert_true(user_is_throttled(&agent.users, greedy, now_ns));
	assert_false(user_is_throttled(&agent.users, greedy, now_ns + SECOND));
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
		user_lend_reply(hoarder, dup(kept[index]));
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

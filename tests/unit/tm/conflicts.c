// SPDX-License-Identifier: MIT
/* What each software back end does when a rival commits in the middle of a transaction. */
#include <unistd.h>

#include "tests/unit/tm/support/support.h"

#define THREADS 4
#define ROUNDS 5000

/* Hybrid's hardware attempts all fail here, so it counts as software. */
static const uint32_t backends[] = { CORELEND_BACKEND_NOREC, CORELEND_BACKEND_TL2,
				     CORELEND_BACKEND_TINYSTM, CORELEND_BACKEND_SWISSTM,
				     CORELEND_BACKEND_HYBRID };

static uint64_t first cache_aligned, second cache_aligned;

/* Static, as a restart is a longjmp(). */
static struct rival rival;
static int attempts;

static void prepare(uint32_t backend, uint64_t *word, uint64_t *other_word)
{
	decide(.backend = backend);
	rival = (struct rival){ .words = { word, other_word } };
	first = second = 0;
	attempts = 0;
}

/* Reads the first word, lets the rival commit, and copies one word to the other or reads both. */
static never_inlined uint64_t interleave(bool write)
{
	uint64_t value;

	_ITM_beginTransaction(ORDINARY);
	value = _ITM_RU8(&first);
	if (!attempts++) {
		let_rival_commit(&rival);
		/* It may have privatized what this transaction is reading. */
		for (int round = 0; round < 100; round++)
			sched_yield();
		assert_false(load_acquire(&rival.returned));
	}
	if (write)
		_ITM_WU8(&second, value);
	else
		value += 10 * _ITM_RU8(&second);
	_ITM_commitTransaction();
	pthread_join(rival.thread, NULL);
	return value;
}

static void no_attempt_sees_half_a_commit(void **state)
{
	for (size_t index = 0; index < ARRAY_SIZE(backends); index++) {
		prepare(backends[index], &first, &second);
		assert_int_equal(interleave(false), 11);
		assert_int_equal(attempts, 2);
	}
}

static void a_stale_read_stops_a_writer(void **state)
{
	for (size_t index = 0; index < ARRAY_SIZE(backends); index++) {
		prepare(backends[index], &first, NULL);
		interleave(true);
		assert_int_equal(second, 1);
		assert_int_equal(attempts, 2);
	}
}

static void only_tl2_cannot_extend_its_snapshot(void **state)
{
	for (size_t index = 0; index < ARRAY_SIZE(backends); index++) {
		prepare(backends[index], &second, NULL);
		assert_int_equal(interleave(false), 10);
		assert_int_equal(attempts, backends[index] == CORELEND_BACKEND_TL2 ? 2 : 1);
	}
}

/* It reads until the rival has returned, which it never would if that waited for its end. */
static never_inlined void outlast_rival(void)
{
	_ITM_beginTransaction(ORDINARY);
	_ITM_RU8(&first);
	if (!attempts++)
		let_rival_commit(&rival);
	while (!load_acquire(&rival.returned)) {
		_ITM_RU8(&first);
		usleep(100);
	}
	_ITM_commitTransaction();
	pthread_join(rival.thread, NULL);
}

static void a_commit_need_not_outwait_a_reader_of_other_data(void **state)
{
	static const uint32_t extending[] = { CORELEND_BACKEND_NOREC, CORELEND_BACKEND_TINYSTM,
					      CORELEND_BACKEND_SWISSTM };

	for (size_t index = 0; index < ARRAY_SIZE(extending); index++) {
		prepare(extending[index], &second, NULL);
		outlast_rival();
		assert_int_equal(attempts, 1);
	}
}

static void only_tinystm_writes_in_place(void **state)
{
	for (size_t index = 0; index < ARRAY_SIZE(backends); index++) {
		prepare(backends[index], NULL, NULL);
		_ITM_beginTransaction(ORDINARY);
		_ITM_WU8(&first, 1);
		assert_int_equal(first, backends[index] == CORELEND_BACKEND_TINYSTM);
		assert_int_equal(_ITM_RU8(&first), 1);
		_ITM_commitTransaction();
		assert_int_equal(first, 1);
	}
}

static void *write_one_until_doomed(void *holding)
{
	if (!(_ITM_beginTransaction(ORDINARY) & ITM_RESTORE_VARIABLES)) {
		_ITM_WU8(&first, 1);
		store_release((bool *)holding, true);
		for (;;)
			_ITM_RU8(&second);
	}
	_ITM_commitTransaction();
	return NULL;
}

/* The small transaction never ends by itself. */
static void swisstm_lets_a_large_writer_win(void **state)
{
	static uint64_t many[256];
	static bool holding;
	static pthread_t thread;

	prepare(CORELEND_BACKEND_SWISSTM, NULL, NULL);
	increment(many);
	assert_int_equal(pthread_create(&thread, NULL, write_one_until_doomed, &holding), 0);
	while (!load_acquire(&holding))
		sched_yield();
	_ITM_beginTransaction(ORDINARY);
	for (size_t index = 0; index < ARRAY_SIZE(many); index++)
		_ITM_WU8(&many[index], 1);
	_ITM_WU8(&first, 2);
	_ITM_commitTransaction();
	pthread_join(thread, NULL);
	assert_int_equal(first, 2);
}

static int running;

static void *increment_often(void *unused)
{
	for (int round = 0; round < ROUNDS; round++)
		increment(&first);
	__atomic_fetch_sub(&running, 1, __ATOMIC_RELAXED);
	return NULL;
}

static void no_increment_is_lost_while_switching(void **state)
{
	pthread_t threads[THREADS];

	first = 0;
	running = THREADS;
	for (int index = 0; index < THREADS; index++)
		assert_int_equal(pthread_create(&threads[index], NULL, increment_often, NULL), 0);
	for (uint32_t round = 0; load_relaxed(&running); round++) {
		decide(.backend = round % CORELEND_BACKEND_COUNT, .threads = round % 3);
		sched_yield();
	}
	for (int index = 0; index < THREADS; index++)
		pthread_join(threads[index], NULL);
	assert_int_equal(first, THREADS * ROUNDS);
}

/* Whether it cancels tells the program what it read, so it may learn of a privatization too. */
static void a_read_under_its_own_lock_may_be_recent(void **state)
{
	/* ASan moves ordinary variables off the stack. */
	uint64_t *own = __builtin_alloca_with_align(2 * sizeof(*own), 128);

	rival = (struct rival){ .words = { &own[1] } };
	own[0] = own[1] = 0;
	decide(.backend = CORELEND_BACKEND_TL2);
	let_rival_commit(&rival);
	pthread_join(rival.thread, NULL);
	_ITM_beginTransaction(ORDINARY);
	_ITM_WU8(&own[0], 1);
	assert_int_equal(_ITM_RU8(&own[1]), 1);
	assert_true(tm_self->saw_recent);
	_ITM_commitTransaction();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_attempt_sees_half_a_commit),
		cmocka_unit_test(a_stale_read_stops_a_writer),
		cmocka_unit_test(only_tl2_cannot_extend_its_snapshot),
		cmocka_unit_test(a_commit_need_not_outwait_a_reader_of_other_data),
		cmocka_unit_test(only_tinystm_writes_in_place),
		cmocka_unit_test(swisstm_lets_a_large_writer_win),
		cmocka_unit_test(no_increment_is_lost_while_switching),
		cmocka_unit_test(a_read_under_its_own_lock_may_be_recent),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

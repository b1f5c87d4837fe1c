// SPDX-License-Identifier: MIT
/* What the runtime owes the agent: to obey its decisions, and to count truly. */
#include <semaphore.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/tm/sampling.h"
#include "tests/unit/tm/support/support.h"

#define MANY 1000000
#define HOPS 200

static uint64_t word;

/* Of two transactions in a row, at most one is a sample. */
static bool runs_uninstrumented(void)
{
	uint32_t first = increment(&word);

	return (first | increment(&word)) & ITM_RUN_UNINSTRUMENTED;
}

/* Writes only its own stack, as a transaction that reports failure to its caller does. */
static never_inlined void poll_word(uint64_t *answer)
{
	if (_ITM_beginTransaction(ORDINARY) & ITM_RUN_INSTRUMENTED)
		_ITM_WU8(answer, _ITM_RU8(&word));
	_ITM_commitTransaction();
}

static void offers_its_back_ends(void **state)
{
	increment(&word);
	assert_int_equal(corelend_client_channel()->header.backends, 0xfe);
}

static void the_next_transaction_obeys(void **state)
{
	decide(.backend = CORELEND_BACKEND_NOREC);
	increment(&word);
	assert_ptr_equal(tm_configuration.backend, &tm_norec_backend);
	assert_false(runs_uninstrumented());
	decide(.backend = CORELEND_BACKEND_NOREC, .threads = 1);
	assert_true(runs_uninstrumented());
	decide(.backend = CORELEND_BACKEND_LOCK);
	assert_true(runs_uninstrumented());
}

static void any_bad_knob_means_untuned(void **state)
{
	const struct corelend_knobs bad[] = {
		{ .backend = CORELEND_BACKEND_COUNT, .threads = 2 },
		{ .backend = UINT32_MAX },
		{ .backend = CORELEND_BACKEND_TL2, .budget = CORELEND_MAX_BUDGET + 1 },
		{ .backend = CORELEND_BACKEND_TL2, .capacity = CORELEND_CAPACITY_COUNT },
		{ .backend = CORELEND_BACKEND_TL2, .threads = TM_MOST_SLOTS + 1 },
	};

	for (size_t index = 0; index < ARRAY_SIZE(bad); index++) {
		publish_knobs(bad[index]);
		increment(&word);
		assert_ptr_equal(tm_configuration.backend, &tm_tinystm_backend);
		assert_true(tm_configuration.untuned && tm_configuration.slots == TM_MOST_SLOTS);
	}
}

static bool comes_to_run_uninstrumented(void)
{
	uint64_t deadline_ns = tm_now_ns() + 30000000000;

	while (!runs_uninstrumented() && tm_now_ns() < deadline_ns)
		;
	return runs_uninstrumented();
}

static void notices_expiry(void **state)
{
	decide(.backend = CORELEND_BACKEND_TL2);
	assert_false(runs_uninstrumented());
	corelend_client_channel()->decision_page.expiry_ns = 0;
	assert_true(comes_to_run_uninstrumented());
	assert_true(tm_configuration.untuned);
}

static void *increment_twice(void *unused)
{
	increment(&word);
	increment(&word);
	return NULL;
}

/* These two cannot wait for a sample, which hundreds of slow transactions may precede. */
static void notices_expiry_after_losing_its_slot(void **state)
{
	pthread_t thread;

	decide(.backend = CORELEND_BACKEND_TL2, .threads = 1);
	increment_twice(NULL);
	assert_int_equal(pthread_create(&thread, NULL, increment_twice, NULL), 0);
	pthread_join(thread, NULL);
	corelend_client_channel()->decision_page.expiry_ns = 0;
	increment_twice(NULL);
	assert_true(tm_configuration.untuned);
}

static void notices_expiry_after_queueing_for_the_lock(void **state)
{
	pthread_t thread;

	decide(.backend = CORELEND_BACKEND_LOCK);
	tm_mutex_lock(&tm_global_lock);
	assert_int_equal(pthread_create(&thread, NULL, increment_twice, NULL), 0);
	while (load_relaxed(&tm_global_lock.next_ticket) == tm_global_lock.head_ticket)
		sched_yield();
	corelend_client_channel()->decision_page.expiry_ns = 0;
	tm_mutex_unlock(&tm_global_lock);
	pthread_join(thread, NULL);
	assert_true(tm_configuration.untuned);
}

static sem_t requests[2];
static bool relay_is_over;

static void *keep_incrementing(void *unused)
{
	while (!load_relaxed(&relay_is_over))
		increment(&word);
	return NULL;
}

/* Returns in how many hops the thread had to queue, which rings its futex. */
static void *relay(void *number)
{
	uintptr_t own = (uintptr_t)number, queued = 0;

	increment(&word);
	for (int hop = 0; hop < HOPS; hop++) {
		uint32_t futex;

		sem_wait(&requests[own]);
		futex = load_relaxed(&tm_self->admission.futex);
		increment_twice(NULL);
		queued += load_relaxed(&tm_self->admission.futex) != futex;
		sem_post(&requests[!own]);
	}
	return (void *)queued;
}

static void a_hand_off_does_not_wait_for_a_turn(void **state)
{
	pthread_t busy[2], relays[2];
	void *queued[2];

	decide(.threads = 1);
	for (uintptr_t index = 0; index < 2; index++) {
		sem_init(&requests[index], 0, !index);
		assert_int_equal(pthread_create(&busy[index], NULL, keep_incrementing, NULL), 0);
	}
	for (uintptr_t index = 0; index < 2; index++)
		assert_int_equal(pthread_create(&relays[index], NULL, relay, (void *)index), 0);
	for (int index = 0; index < 2; index++)
		pthread_join(relays[index], &queued[index]);
	store_relaxed(&relay_is_over, true);
	for (int index = 0; index < 2; index++)
		pthread_join(busy[index], NULL);
	assert_in_range((uintptr_t)queued[0] + (uintptr_t)queued[1], 0, HOPS / 2);
}

static pthread_barrier_t meeting;

static void *transact_then_idle(void *unused)
{
	increment(&word);
	pthread_barrier_wait(&meeting);
	pthread_barrier_wait(&meeting);
	return NULL;
}

static void an_idle_thread_does_not_keep_it_instrumented(void **state)
{
	pthread_t thread;

	decide(0);
	pthread_barrier_init(&meeting, NULL, 2);
	assert_int_equal(pthread_create(&thread, NULL, transact_then_idle, NULL), 0);
	pthread_barrier_wait(&meeting);
	assert_int_equal(increment(&word), ITM_RUN_INSTRUMENTED);
	assert_true(comes_to_run_uninstrumented());
	pthread_barrier_wait(&meeting);
	pthread_join(thread, NULL);
}

/* Returns the updates counted for transactions of which every @period-th writes. */
static uint64_t updates_counted(int transactions, int period)
{
	const struct corelend_counts *counts = corelend_client_counts(), before = *counts;
	/* ASan moves ordinary variables off the stack. */
	uint64_t *answer = __builtin_alloca(sizeof(*answer));

	for (int index = 1; index <= transactions; index++) {
		if (index % period)
			poll_word(answer);
		else
			increment(&word);
	}
	assert_int_equal(counts->commits - before.commits, transactions);
	return counts->updates - before.updates;
}

static void instrumented_updates_are_exact(void **state)
{
	decide(.backend = CORELEND_BACKEND_TINYSTM);
	assert_int_equal(updates_counted(10000, 4), 2500);
}

/* There are at least 480 samples, so the bounds are six standard deviations wide. */
static void uninstrumented_updates_are_estimated(void **state)
{
	decide(.threads = 1);
	assert_int_equal(updates_counted(MANY / 10, MANY), 0);
	assert_in_range(updates_counted(MANY, 1), MANY * 0.99, MANY * 1.01);
	assert_in_range(updates_counted(MANY, 2), MANY * 0.35, MANY * 0.65);
}

static void a_cancel_counts_as_nothing(void **state)
{
	static struct corelend_counts before;

	decide(.backend = CORELEND_BACKEND_TINYSTM);
	before = *corelend_client_counts();
	if (!(_ITM_beginTransaction(MAY_CANCEL) & ITM_SKIP_CANCELLED)) {
		_ITM_WU8(&word, 0);
		_ITM_abortTransaction(ITM_CANCEL);
	}
	assert_memory_equal(&before, corelend_client_counts(), sizeof(before));
}

static void new_sites_get_distinct_and_lasting_buckets(void **state)
{
	unsigned int buckets[CORELEND_SITES], used = 0;

	for (int site = 0; site < CORELEND_SITES; site++) {
		buckets[site] = tm_site_bucket(0x400000 + 64 * site);
		used |= 1U << buckets[site];
	}
	assert_int_equal(used, (1U << CORELEND_SITES) - 1);
	for (uintptr_t site = 0x500000; site < 0x510000; site++)
		assert_in_range(tm_site_bucket(site), 0, CORELEND_SITES - 1);
	for (int site = 0; site < CORELEND_SITES; site++)
		assert_int_equal(tm_site_bucket(0x400000 + 64 * site), buckets[site]);
}

static void commits_are_counted_by_site(void **state)
{
	const struct corelend_counts *counts = corelend_client_counts(), before = *counts;
	uint64_t product = 1;

	updates_counted(28, 4);
	for (int bucket = 0; bucket < CORELEND_SITES; bucket++)
		product *= (counts->site_commits[bucket] - before.site_commits[bucket]) ?: 1;
	assert_int_equal(product, 21 * 7);
}

static void a_child_starts_afresh(void **state)
{
	pid_t child;
	int status;

	decide(.backend = CORELEND_BACKEND_TL2);
	increment(&word);
	child = fork();
	if (!child) {
		increment(&word);
		_exit(!(corelend_client_counts()->commits == 1 && tm_configuration.untuned &&
			corelend_client_channel()->header.backends == 0xfe));
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(offers_its_back_ends),
		cmocka_unit_test(the_next_transaction_obeys),
		cmocka_unit_test(any_bad_knob_means_untuned),
		cmocka_unit_test(notices_expiry),
		cmocka_unit_test(notices_expiry_after_losing_its_slot),
		cmocka_unit_test(notices_expiry_after_queueing_for_the_lock),
		cmocka_unit_test(a_hand_off_does_not_wait_for_a_turn),
		cmocka_unit_test(an_idle_thread_does_not_keep_it_instrumented),
		cmocka_unit_test(instrumented_updates_are_exact),
		cmocka_unit_test(uninstrumented_updates_are_estimated),
		cmocka_unit_test(a_cancel_counts_as_nothing),
		cmocka_unit_test(commits_are_counted_by_site),
		cmocka_unit_test(new_sites_get_distinct_and_lasting_buckets),
		cmocka_unit_test(a_child_starts_afresh),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

// SPDX-License-Identifier: MIT
/* The check of atomicity, against models of hardware that is sound and hardware that is not. */
#include "agent/controllers/search/rtm_check.h"

#include <corelend/decision.h>
#include <corelend/rtm.h>
#include <sched.h>

#include "common/units.h"
#include "tests/unit/unit.h"

/* There to end a failing test on a machine that is too busy for a verdict. */
#define MOST_CHECKS 1000

static __thread uint32_t *taken;

/* Really taking the lock is one way to be atomic. Yielding makes threads overlap on one CPU. */
static uint32_t begin_soundly(const uint32_t *lock)
{
	sched_yield();
	taken = (uint32_t *)lock;
	return __atomic_exchange_n(taken, 1, __ATOMIC_ACQUIRE) ? _XABORT_EXPLICIT : _XBEGIN_STARTED;
}

static void commit_soundly(void)
{
	__atomic_store_n(taken, 0, __ATOMIC_RELEASE);
}

/* As an emulator that ignores the instructions. */
static uint32_t begin_without_isolation(const uint32_t *lock)
{
	return _XBEGIN_STARTED;
}

static uint32_t always_abort(const uint32_t *lock)
{
	return 0;
}

static void do_nothing(void)
{
}

static enum rtm_verdict verdict_on(const struct rtm_operations *operations)
{
	enum rtm_verdict verdict = RTM_UNDECIDED;

	for (int checks = 0; checks < MOST_CHECKS && verdict == RTM_UNDECIDED; checks++)
		verdict = rtm_check(operations);
	return verdict;
}

static void sound_hardware_passes(void **state)
{
	assert_int_equal(verdict_on(&(struct rtm_operations){ begin_soundly, commit_soundly }),
			 RTM_ATOMIC);
}

static void hardware_that_does_not_isolate_fails(void **state)
{
	assert_int_equal(verdict_on(
				 &(struct rtm_operations){ begin_without_isolation, do_nothing }),
			 RTM_BROKEN);
}

static void hardware_that_never_commits_does_not_pass(void **state)
{
	assert_int_equal(rtm_check(&(struct rtm_operations){ always_abort, do_nothing }),
			 RTM_UNDECIDED);
}

static void a_program_cannot_vouch_for_the_hardware(void **state)
{
	const uint32_t software = 1U << CORELEND_BACKEND_LOCK | 1U << CORELEND_BACKEND_NOREC;
	const uint32_t hardware = 1U << CORELEND_BACKEND_HTM | 1U << CORELEND_BACKEND_HYBRID;
	uint32_t trusted = rtm_trusted_backends(software | hardware, SECOND);

	assert_true(trusted == software ||
		    (corelend_cpu_has_rtm() && trusted == (software | hardware)));
}

static void haswell_is_refused(void **state)
{
	static const uint32_t refused[] = { 0x306c3, 0x40651, 0x40661, 0x306f2 };
	/* The Xeon E7 v3, Broadwell, Skylake, Sapphire Rapids, and model 0x3c of another family. */
	static const uint32_t accepted[] = { 0x306f4, 0x406f1, 0x50654, 0x806f8, 0x30fc3 };

	for (size_t index = 0; index < ARRAY_SIZE(refused); index++)
		assert_true(corelend_rtm_has_erratum(refused[index]));
	for (size_t index = 0; index < ARRAY_SIZE(accepted); index++)
		assert_false(corelend_rtm_has_erratum(accepted[index]));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sound_hardware_passes),
		cmocka_unit_test(hardware_that_does_not_isolate_fails),
		cmocka_unit_test(hardware_that_never_commits_does_not_pass),
		cmocka_unit_test(a_program_cannot_vouch_for_the_hardware),
		cmocka_unit_test(haswell_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

// SPDX-License-Identifier: MIT
/* The local platform tells a suspend from a stall, on clocks that the test moves. */
#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "agent/platform/platform.h"
#include "common/units.h"
#include "tests/unit/unit.h"

static time_t awake_seconds, asleep_seconds;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
int clock_gettime(clockid_t clock, struct timespec *now)
{
	int result = syscall(SYS_clock_gettime, clock, now);

	now->tv_sec += awake_seconds + (clock == CLOCK_BOOTTIME ? asleep_seconds : 0);
	return result;
}

static void a_suspend_is_no_stall(void **state)
{
	static struct corelend_cpu_sample cpus[CORELEND_MAX_CPUS];
	struct platform platform;

	assert_int_equal(platform_open_local(&platform), 0);
	assert_true(platform.operations->sample(&platform, cpus) > 0);
	/* Freezing and thawing the processes takes time too. */
	awake_seconds += 5;
	asleep_seconds += 60;
	assert_true(platform.operations->sample(&platform, cpus) > 0);
	awake_seconds += 5;
	assert_int_equal(platform.operations->sample(&platform, cpus), -ETIME);
	platform.operations->close(&platform);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(a_suspend_is_no_stall) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}

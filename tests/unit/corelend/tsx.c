// SPDX-License-Identifier: MIT
/* What no emulator shows: the aliases of real CPUs, and events that share their counters. */
#include "tools/corelend/watch/tsx.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/unit/unit.h"

#define PMU_TEMPLATE "/tmp/corelend-pmu-XXXXXX"

static char pmu[sizeof(PMU_TEMPLATE)];

static void put(const char *path, const char *text)
{
	int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);

	assert_true(dprintf(file, "%s\n", text) > 0);
	close(file);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	return remove(path);
}

static int enter_pmu(void **state)
{
	memcpy(pmu, PMU_TEMPLATE, sizeof(pmu));
	return !mkdtemp(pmu) || chdir(pmu) || mkdir("events", 0700);
}

static int remove_pmu(void **state)
{
	return nftw(pmu, remove_entry, 2, FTW_DEPTH);
}

/* The aliases are those of arch/x86/events/intel/core.c in Linux 6.12. */
static void each_generation_gets_its_own_events(void **state)
{
	struct tsx_events events;

	put("type", "4");
	tsx_find(&events, pmu);
	assert_int_equal(events.count, 0);
	assert_non_null(events.unavailable[CORELEND_HARDWARE_STARTS]);

	put("events/tx-start", "event=0xc9,umask=0x1");
	put("events/tx-commit", "event=0xc9,umask=0x2");
	put("events/tx-conflict", "event=0x54,umask=0x1");
	put("events/tx-capacity-read", "event=0x54,umask=0x80");
	put("events/tx-capacity-write", "event=0x54,umask=0x2");
	tsx_find(&events, pmu);
	assert_int_equal(events.type, 4);
	assert_int_equal(events.count, 5);
	assert_int_equal(events.events[0].config, 0x01c9);
	assert_int_equal(events.events[1].config, 0x02c9);
	assert_int_equal(events.events[2].config, 0x0154);
	assert_int_equal(events.events[3].config, 0x8054);
	assert_int_equal(events.events[4].config, 0x0254);
	assert_int_equal(events.events[4].kind, CORELEND_HARDWARE_CAPACITY);

	put("events/tx-capacity", "event=0x54,umask=0x2");
	put("allow_tsx_force_abort", "0");
	tsx_find(&events, pmu);
	assert_int_equal(events.count, 4);
	assert_null(events.unavailable[CORELEND_HARDWARE_CAPACITY]);

	put("allow_tsx_force_abort", "1");
	tsx_find(&events, pmu);
	assert_int_equal(events.count, 3);
	assert_non_null(events.unavailable[CORELEND_HARDWARE_CAPACITY]);
}

/* What perf_event_open() was asked, and whether it is to refuse. */
static struct request {
	bool refused, exclusive;
	int group;
} requests[TSX_MOST_EVENTS], *next_request;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
long syscall(long number, ...)
{
	struct request *request = next_request++;
	va_list arguments;

	assert_int_equal(number, SYS_perf_event_open);
	va_start(arguments, number);
	request->exclusive = va_arg(arguments, struct perf_event_attr *)->exclusive;
	assert_int_equal(va_arg(arguments, pid_t), getpid());
	assert_int_equal(va_arg(arguments, int), -1);
	request->group = va_arg(arguments, int);
	va_end(arguments);
	errno = EMFILE;
	return request->refused ? -1 : open("/dev/null", O_RDONLY);
}

/* The first @refused events cannot be opened. */
static void expect_groups(const char *allow_force_abort, size_t refused)
{
	bool exclusive = *allow_force_abort == '1';
	struct tsx_counters counters;
	struct tsx_events events;

	put("allow_tsx_force_abort", allow_force_abort);
	tsx_find(&events, pmu);
	assert_int_equal(events.count, 3);
	for (size_t index = 0; index < events.count; index++)
		requests[index] = (struct request){ .refused = index < refused };
	next_request = requests;
	assert_int_equal(tsx_open(&counters, &events, getpid()), refused ? -EMFILE : 0);
	for (size_t index = refused; index < events.count; index++) {
		assert_int_equal(requests[index].exclusive, exclusive && index == refused);
		assert_int_equal(requests[index].group,
				 exclusive && index > refused ? counters.descriptors[refused] : -1);
	}
	tsx_close(&counters, &events);
}

static void with_force_abort_no_event_counts_beside_the_modules(void **state)
{
	put("type", "4");
	put("events/tx-start", "event=0xc9,umask=0x1");
	put("events/tx-commit", "event=0xc9,umask=0x2");
	put("events/tx-conflict", "event=0x54,umask=0x1");
	expect_groups("0", 0);
	expect_groups("1", 0);
	expect_groups("1", 1);
}

static int64_t scaled(uint64_t value, uint64_t enabled_ns, uint64_t running_ns)
{
	const struct tsx_reading before = { 1000, 5000, 100 };

	return tsx_scale(&before, &(struct tsx_reading){ before.value + value,
							 before.enabled_ns + enabled_ns,
							 before.running_ns + running_ns });
}

static void a_count_is_scaled_by_its_own_interval(void **state)
{
	assert_int_equal(scaled(70, 400, 400), 70);
	assert_int_equal(scaled(70, 400, 100), 280);
	assert_int_equal(scaled(1ULL << 40, 1ULL << 46, 1ULL << 45), 1ULL << 41);
}

static void an_event_that_got_no_counter_is_not_zero(void **state)
{
	assert_int_equal(scaled(0, 400, 0), UNAVAILABLE);
	/* The thread did not run. */
	assert_int_equal(scaled(0, 0, 0), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(each_generation_gets_its_own_events, enter_pmu,
						remove_pmu),
		cmocka_unit_test_setup_teardown(with_force_abort_no_event_counts_beside_the_modules,
						enter_pmu, remove_pmu),
		cmocka_unit_test(a_count_is_scaled_by_its_own_interval),
		cmocka_unit_test(an_event_that_got_no_counter_is_not_zero),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

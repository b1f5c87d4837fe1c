// SPDX-License-Identifier: MIT
/* Quotas, read from a mock of the cgroup file system. */
#include "common/cgroup.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "common/topology.h"
#include "tests/unit/agent/cpu_lists.h"

static char root[] = P_tmpdir "/corelend-test-XXXXXX";

static void put(const char *name, const char *text)
{
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", root, name);
	for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(path, 0700);
	}
	file = fopen(path, "w");
	assert_non_null(file);
	fputs(text, file);
	assert_int_equal(fclose(file), 0);
}

static void the_tightest_ancestor_counts(void **state)
{
	put("outer/cpu.max", "250000 100000\n");
	put("outer/inner/cpu.max", "800000 100000\n");
	put("free/cpu.max", "max 100000\n");
	put("small:one/cpu.max", "10000 100000\n");
	assert_int_equal(cgroup_quota_under(root, "0::/outer/inner"), 2);
	assert_int_equal(cgroup_quota_under(root, "0::/small:one"), 1);
	assert_int_equal(cgroup_quota_under(root, "0::/free"), CORELEND_MAX_CPUS);
	assert_int_equal(cgroup_quota_under(root, ""), CORELEND_MAX_CPUS);
}

static void version_1_is_read_from_the_cpu_controller(void **state)
{
	put("cpu/job/cpu.cfs_quota_us", "300000\n");
	put("cpu/job/cpu.cfs_period_us", "100000\n");
	put("cpu/cpu.cfs_quota_us", "-1\n");
	put("cpu/cpu.cfs_period_us", "100000\n");
	assert_int_equal(cgroup_quota_under(root, "3:cpuset:/\n2:cpu,cpuacct:/job\n0::/"), 3);
	assert_int_equal(cgroup_quota_under(root, "3:cpuset:/job\n2:cpu:/"), CORELEND_MAX_CPUS);
}

static const char *cpuset_of(const char *membership)
{
	struct corelend_cpus cpus;

	assert_true(cgroup_cpus_under(root, strdupa(membership), &cpus));
	return cpu_list(cpus);
}

static void the_nearest_cpuset_counts(void **state)
{
	put("slice/cpuset.cpus.effective", "0-5\n");
	put("slice/unit/cpuset.cpus.effective", "1,3\n");
	put("cpuset/job/cpuset.effective_cpus", "6-7\n");
	assert_string_equal(cpuset_of("0::/slice/unit"), "1,3");
	assert_string_equal(cpuset_of("0::/slice/other/leaf"), "0-5");
	assert_string_equal(cpuset_of("3:cpu:/slice\n2:cpuset:/job\n0::/slice"), "6-7");
}

static void a_container_finds_its_own_group_at_the_root(void **state)
{
	put("cpu.max", "400000 100000\n");
	assert_int_equal(cgroup_quota_under(root, "0::/"), 4);
	assert_int_equal(cgroup_quota_under(root, "0::/as/the/host/names/it"), 4);
}

static void neighbours_find_the_quota_that_they_share(void **state)
{
	struct quotas one, other;

	put("pod/cpu.max", "300000 100000\n");
	put("pod/one/cpu.max", "200000 100000\n");
	put("pod/other/cpu.max", "max 100000\n");
	one = cgroup_quotas_under(root, "0::/pod/one");
	other = cgroup_quotas_under(root, "0::/pod/other");
	assert_int_equal(one.levels[0].cpus, 2);
	assert_int_equal(one.levels[1].cpus, 3);
	assert_int_equal(one.levels[1].group, other.levels[0].group);
	assert_int_not_equal(one.levels[0].group, other.levels[0].group);
}

static void what_a_group_has_used_is_read_with_its_quota(void **state)
{
	struct quota quota;

	put("busy/cpu.max", "150000 100000\n");
	assert_int_equal(cgroup_quotas_under(root, "0::/busy").levels[0].read_ns, 0);
	put("busy/cpu.stat",
	    "usage_usec 1234567890123\nuser_usec 1\nsystem_usec 2\nnr_periods 3\nnr_throttled 4\n");
	quota = cgroup_quotas_under(root, "0::/busy").levels[0];
	assert_true(quota.read_ns && quota.cpus == 1 && quota.fraction == 0.5 &&
		    quota.exact == 1.5);
	assert_int_equal(quota.used_ns, 1234567890123000);
	put("cpu/job/cpuacct.usage", "42\n");
	assert_int_equal(cgroup_quotas_under(root, "2:cpu,cpuacct:/job").levels[0].used_ns, 42);
}

static void isolated_cpus_come_from_the_command_line_and_from_partitions(void **state)
{
	assert_string_equal(cpu_list(topology_isolated(root)), "");
	put("sys/devices/system/cpu/isolated", "\n");
	assert_string_equal(cpu_list(topology_isolated(root)), "");
	put("sys/devices/system/cpu/isolated", "2-3\n");
	put("sys/fs/cgroup/cpuset.cpus.isolated", "500\n");
	assert_string_equal(cpu_list(topology_isolated(root)), "2-3,500");
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	return remove(path);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_tightest_ancestor_counts),
		cmocka_unit_test(version_1_is_read_from_the_cpu_controller),
		cmocka_unit_test(neighbours_find_the_quota_that_they_share),
		cmocka_unit_test(what_a_group_has_used_is_read_with_its_quota),
		cmocka_unit_test(isolated_cpus_come_from_the_command_line_and_from_partitions),
		cmocka_unit_test(the_nearest_cpuset_counts),
		cmocka_unit_test(a_container_finds_its_own_group_at_the_root),
	};
	int failures = mkdtemp(root) ? cmocka_run_group_tests(tests, NULL, NULL) : 1;

	return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS) || failures;
}

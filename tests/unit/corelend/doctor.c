// SPDX-License-Identifier: MIT
/*
 * The doctor's checks, on a made-up machine that is healthy until a case changes some of its files.
 */
#include "tools/corelend/doctor/doctor.h"

#include <corelend/decision.h>
#include <ftw.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "common/units.h"
#include "common/version.h"
#include "tests/unit/unit.h"
#include "tools/corelend/util/json_get.h"

#define TEXT_OF(number) #number
#define TEXT(number) TEXT_OF(number)

#define RELEASE "/proc/sys/kernel/osrelease"
#define MODULE "/sys/module/corelend"
#define LOCKDOWN "/sys/kernel/security/lockdown"
#define EVENTS "/sys/bus/event_source/devices/cpu"
#define ONLINE "/sys/devices/system/cpu/online"
#define CPUSET "/sys/fs/cgroup/cpuset.cpus.effective"
#define ALLOWED(list)                                                 \
	{                                                             \
		"/proc/self/status", "Cpus_allowed_list:\t" list "\n" \
	}
#define LINES(one, other)                                                        \
	{                                                                        \
		"/proc/stat", "cpu  1\ncpu" #one " 1\ncpu" #other " 1\nintr 1\n" \
	}
#define TAA "/sys/devices/system/cpu/vulnerabilities/tsx_async_abort"
#define CPUINFO(vendor, flags)                                                                  \
	{                                                                                       \
		"/proc/cpuinfo",                                                                \
			"vendor_id\t: " vendor "\nflags\t\t: fpu " flags "\nvmx flags\t: rtm\n" \
	}
#define INTEL(flags) CPUINFO("GenuineIntel", flags)

/* With no text, it is taken away. */
struct file {
	const char *path, *text;
};

struct problem {
	const char *check, *state, *finding, *remedy;
	struct file changes[4];
};

static const struct file healthy[] = {
	{ RELEASE, "6.12.9-amd64\n" },
	{ "/proc/self/schedstat", "1 2 3\n" },
	{ "/proc/modules", "" },
	{ MODULE "/version", TEXT(CORELEND_UAPI_VERSION) "\n" },
	{ "/sys/kernel/corelend/agent", "77\n" },
	{ LOCKDOWN, "[none] integrity confidentiality\n" },
	{ "/proc/sys/kernel/unprivileged_bpf_disabled", "2\n" },
	{ "/boot/config-6.12.9-amd64", "CONFIG_BPF_SYSCALL=y\nCONFIG_BPF_EVENTS=y\n" },
	{ "/proc/self/mounts", "proc /proc proc rw 0 0\nbpf /sys/fs/bpf bpf rw 0 0\n" },
	{ "/proc/sys/kernel/perf_event_paranoid", "2\n" },
	{ EVENTS "/events/tx-start", "event=0xc9\n" },
	INTEL("hle rtm"),
	{ "/proc/cmdline", "ro quiet\n" },
	{ "/proc/self/status", "Seccomp:\t0\nCpus_allowed:\tff\nCpus_allowed_list:\t0-7\n" },
	{ "/proc/self/limits", "Max data size    unlimited  unlimited  bytes\n" },
	{ "/proc/self/cgroup", "0::/a/b\n" },
	{ "/proc/1/cgroup", "0::/\n" },
	{ ONLINE, "0-7\n" },
	{ CPUSET, "0-7\n" },
	{ "/proc/stat",
	  "cpu  1\ncpu0 1\ncpu1 1\ncpu2 1\ncpu3 1\ncpu4 1\ncpu5 1\ncpu6 1\ncpu7 1\n" },
};

static char root[] = P_tmpdir "/corelend-doctor-XXXXXX";
static struct machine machine;
static json_t *agent;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	return remove(path);
}

static void change(const struct file *file)
{
	char path[PATH_MAX];
	gzFile stream;

	snprintf(path, sizeof(path), "%s%s", root, file->path);
	if (!file->text) {
		assert_int_equal(nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
		return;
	}
	for (char *slash = path + strlen(root); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(path, 0700);
		*slash = '/';
	}
	stream = gzopen(path, strstr(path, ".gz") ? "w" : "wT");
	gzputs(stream, file->text);
	assert_int_equal(gzclose(stream), Z_OK);
}

static int reset(void **state)
{
	change(&(struct file){ "", NULL });
	for (size_t index = 0; index < ARRAY_SIZE(healthy); index++)
		change(&healthy[index]);
	json_decref(agent);
	agent = json_pack("{s:i, s:s, s:s}", "pid", 77, "platform", "kernel", "version",
			  CORELEND_VERSION);
	machine = (struct machine){ root, .rtm_usable = true, .shape = "1x4x8", .agent = agent };
	return 0;
}

static void expect(const char *name, const char *state, const char *finding, const char *remedy)
{
	json_t *checks = doctor_examine(&machine), *check, *found = NULL;
	size_t index;

	json_array_foreach(checks, index, check) {
		assert_int_equal(!*get_text(check, "remedy"),
				 !strcmp(get_text(check, "state"), "ok"));
		if (!strcmp(get_text(check, "name"), name))
			found = check;
	}
	if (strcmp(get_text(found, "state"), state) ||
	    !strstr(get_text(found, "finding"), finding) ||
	    !strstr(get_text(found, "remedy"), remedy))
		fail_msg("%s: expected %s, '%s', '%s'; got %s", name, state, finding, remedy,
			 json_dumps(found, 0));
	json_decref(checks);
}

static void expect_each(const struct problem *problems, size_t count, bool rtm_usable)
{
	for (const struct problem *problem = problems; problem < problems + count; problem++) {
		reset(NULL);
		machine.rtm_usable = rtm_usable;
		for (size_t index = 0; index < ARRAY_SIZE(problem->changes); index++)
			if (problem->changes[index].path)
				change(&problem->changes[index]);
		expect(problem->check, problem->state, problem->finding, problem->remedy);
	}
}

static void a_healthy_machine_passes_every_check(void **state)
{
	json_t *checks = doctor_examine(&machine), *check;
	size_t index;

	json_array_foreach(checks, index, check)
		assert_string_equal(get_text(check, "state"), "ok");
	assert_int_equal(index, 12);
	json_decref(checks);
	expect("topology", "ok", "1 package, 4 cores and 8 CPUs", "");
}

static void each_problem_is_named_with_its_remedy(void **state)
{
	/* clang-format off */
	static const struct problem problems[] = {
		{ "kernel", "broken", "not mounted", "mount -t proc", { { "/proc", NULL } } },
		{ "kernel", "broken", "too old", "6.1", { { RELEASE, "4.19.0\n" } } },
		{ "kernel", "limited", "for speculation", "6.1", { { RELEASE, "5.10.0-8\n" } } },
		{ "kernel", "limited", "for the module", "6.1", { { RELEASE, "5.15.0\n" } } },
		{ "kernel", "ok", "Linux 10.0\\x1b\\xff", "", { { RELEASE, "10.0\033\xff\n" } } },
		{ "kernel", "limited", "waits", "SCHED_INFO", { { "/proc/self/schedstat", NULL } } },
		{ "module", "broken", "version 99", "rmmod", { { MODULE "/version", "99\n" } } },
		{ "module", "limited", "not installed", "corelend-dkms", { { MODULE, NULL } } },
		{ "module", "limited", "installed but not loaded", "modprobe",
		  { { MODULE, NULL },
		    { "/lib/modules/6.12.9-amd64/modules.dep", "a.ko:\nupdates/corelend.ko.xz:\n" } } },
		{ "module", "limited", "no modules", "CONFIG_MODULES",
		  { { MODULE, NULL }, { "/proc/modules", NULL } } },
		{ "module", "limited", "turned off", "at boot",
		  { { MODULE, NULL }, { "/proc/sys/kernel/modules_disabled", "1\n" } } },
		{ "module", "limited", "signed", "mokutil",
		  { { MODULE, NULL }, { LOCKDOWN, "none [integrity] confidentiality\n" } } },
		{ "bpf", "broken", "not mounted", "mount -t bpf", { { "/proc/self/mounts", "" } } },
		{ "bpf", "limited", "not mounted", "mount -t bpf",
		  { { "/proc/self/mounts", "" }, { MODULE, NULL } } },
		{ "bpf", "broken", "lockdown", "lockdown=",
		  { { LOCKDOWN, "none integrity [confidentiality]\n" } } },
		{ "bpf", "broken", "no bpf()", "CONFIG_BPF_SYSCALL",
		  { { "/proc/sys/kernel/unprivileged_bpf_disabled", NULL } } },
		{ "bpf", "broken", "tracepoints", "CONFIG_BPF_EVENTS",
		  { { "/boot", NULL },
		    { "/proc/config.gz", "CONFIG_BPF_SYSCALL=y\n# CONFIG_BPF_EVENTS is not set\n" } } },
		{ "bpf", "ok", "cannot be read", "", { { "/boot", NULL } } },
		{ "perf", "limited", "for root alone", "paranoid=2",
		  { { "/proc/sys/kernel/perf_event_paranoid", "3\n" } } },
		{ "perf", "limited", "no TSX events", "PMU", { { EVENTS, NULL } } },
		{ "perf", "limited", "no perf events", "CONFIG_PERF_EVENTS",
		  { { EVENTS, NULL }, { "/proc/sys/kernel/perf_event_paranoid", NULL } } },
		{ "ptrace", "limited", "scope is 1", "sysctl",
		  { { "/proc/sys/kernel/yama/ptrace_scope", "1\n" } } },
		{ "ptrace", "limited", "scope is 3", "boot",
		  { { "/proc/sys/kernel/yama/ptrace_scope", "3\n" } } },
		{ "ptrace", "ok", "seccomp filter", "", { { "/proc/self/status", "Seccomp:\t2\n" } } },
		{ "limits", "limited", "address space", "ulimit -v",
		  { { "/proc/self/limits", "Max address space   8000  unlimited  bytes\n" } } },
		{ "quota", "limited", "less than two", "CPUQuota",
		  { { "/sys/fs/cgroup/a/cpu.max", "150000 100000\n" } } },
		{ "quota", "ok", "3 of the 8", "", { { "/sys/fs/cgroup/a/b/cpu.max", "300000 100000\n" } } },
		{ "quota", "limited", "only CPU 3", "taskset",
		  { { "/proc/self/status", "Cpus_allowed_list:\t3\n" } } },
		{ "topology", "limited", "from number 1024", "taskset", { { ONLINE, "0-3,8-1024\n" } } },
		{ "topology", "ok", "cores", "", { { ONLINE, "0-1023\n" } } },
		{ "topology", "limited", "cannot be read", "sysfs", { { "/sys", NULL } } },
	};
	/* clang-format on */

	expect_each(problems, ARRAY_SIZE(problems), true);
}

static void a_replaced_proc_stat_is_matched_to_the_cpus_or_refused(void **state)
{
	/* clang-format off */
	static const struct problem problems[] = {
		{ "load", "ok", "CPUs 3,9 as 0-1", "", { LINES(0, 1), ALLOWED("3,9"), { CPUSET, "3,9\n" } } },
		{ "load", "ok", "CPUs 3,9 as 3,9", "", { LINES(3, 9), ALLOWED("9") } },
		/* The caller's own cpuset is a part of the container's, and has a listed number. */
		{ "load", "ok", "CPUs 1-2 as 0-1", "",
		  { LINES(0, 1), ALLOWED("1"), { CPUSET, "1-2\n" },
		    { "/sys/fs/cgroup/a/cpuset.cpus.effective", "1\n" } } },
		{ "load", "limited", "(0-1) cannot be matched to the CPUs allowed (0-7)", "cpuset", { LINES(0, 1) } },
		{ "load", "limited", "no core can be lent", "lxcfs", { LINES(0, 1), ALLOWED("0-1") } },
		{ "load", "limited", "(none)", "cpuset", { { "/proc/stat", "intr 1\n" } } },
		{ "load", "broken", "no /proc/stat", "mount", { { "/proc/stat", NULL } } },
	};
	/* clang-format on */

	expect_each(problems, ARRAY_SIZE(problems), true);
}

static void the_reason_that_rtm_is_off_is_given(void **state)
{
	/* clang-format off */
	static const struct problem problems[] = {
		{ "rtm", "limited", "every test transaction aborted", "force_abort", { INTEL("rtm") } },
		{ "rtm", "limited", "only Intel", "none", { CPUINFO("AuthenticAMD", "sse") } },
		{ "rtm", "limited", "booted with tsx=off", "tsx=on",
		  { INTEL("sse"), { "/proc/cmdline", "ro tsx=off\n" } } },
		{ "rtm", "limited", "mitigation", "tsx=on",
		  { INTEL("sse"), { TAA, "Mitigation: TSX disabled\n" } } },
		{ "rtm", "limited", "virtual machine", "CPU model", { INTEL("hypervisor") } },
		{ "rtm", "limited", "hides it by default", "tsx=on",
		  { INTEL("sse"), { "/proc/config.gz", "CONFIG_X86_INTEL_TSX_MODE_OFF=y\n" } } },
		{ "rtm", "limited", "firmware", "none", { INTEL("rtm_like") } },
		{ "perf", "ok", "none is needed", "", { { EVENTS, NULL } } },
	};
	/* clang-format on */

	expect_each(problems, ARRAY_SIZE(problems), false);
	machine.rtm_always_aborts = true;
	expect("rtm", "limited", "microcode", "none");
	machine.rtm_has_erratum = true;
	expect("rtm", "limited", "erratum", "none");
}

static void the_agent_and_the_files_are_checked(void **state)
{
	json_object_set_new(agent, "dry_run", json_true());
	expect("agent", "limited", "dry run", "--dry-run");
	json_object_set_new(agent, "version", json_string("0.0.1"));
	expect("agent", "broken", "version 0.0.1", "restart");
	machine.agent = NULL;
	expect("agent", "broken",
	       "process 77 is the system agent, but its socket cannot be reached", "/run/corelend");
	change(&(struct file){ "/sys/kernel/corelend/agent", "none\n" });
	expect("agent", "limited", "no system agent", "systemctl start");
	change(&(struct file){ "/sys/kernel/corelend", NULL });
	expect("agent", "ok", "none is running", "");
	machine.agent_error = "it does not answer";
	expect("agent", "broken", "does not answer", "restart");
	machine.missing_file = "/usr/bin/corelend-agent";
	expect("files", "broken", "corelend-agent is missing", "install");
	machine.shape = "1x1x1";
	expect("topology", "limited", "one CPU", "online");
}

static void limits_that_leave_no_room_are_reported(void **state)
{
	machine.no_room_for_agent = "pids.max is 40";
	expect("limits", "ok", "leave room", "");
	json_object_set_new(agent, "platform", json_string("local"));
	expect("limits", "limited", "cannot start an agent, because pids.max is 40", "lift");
	machine.agent = NULL;
	expect("limits", "broken", "cannot start an agent, because pids.max is 40", "lift");
	machine.no_room_for_run = "ulimit -n is 10";
	expect("limits", "broken", "untuned, because ulimit -n is 10", "lift");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(a_healthy_machine_passes_every_check, reset),
		cmocka_unit_test(each_problem_is_named_with_its_remedy),
		cmocka_unit_test(a_replaced_proc_stat_is_matched_to_the_cpus_or_refused),
		cmocka_unit_test(the_reason_that_rtm_is_off_is_given),
		cmocka_unit_test_setup(limits_that_leave_no_room_are_reported, reset),
		cmocka_unit_test_setup(the_agent_and_the_files_are_checked, reset),
	};
	int failures;

	if (!mkdtemp(root))
		return EXIT_FAILURE;
	failures = cmocka_run_group_tests(tests, NULL, NULL);
	nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
	return failures;
}

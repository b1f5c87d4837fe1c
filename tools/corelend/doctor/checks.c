// SPDX-License-Identifier: MIT
/* Each check of "corelend doctor", with what it found and how to fix that. */
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "common/cgroup.h"
#include "common/cpu_numbering.h"
#include "common/cpus.h"
#include "common/escape.h"
#include "common/process.h"
#include "common/units.h"
#include "common/version.h"
#include "tools/corelend/doctor/doctor.h"
#include "tools/corelend/util/format.h"
#include "tools/corelend/util/json_get.h"

#define LINUX(major, minor) (1000 * (major) + (minor))

/* For close_range(), for a worker's MADV_POPULATE_WRITE, and for the module. */
#define OLDEST_KERNEL LINUX(5, 9)
#define OLDEST_FOR_WORKERS LINUX(5, 14)
#define OLDEST_FOR_MODULE LINUX(6, 1)

/* Debian's default is higher, and keeps users from counting even their own events. */
#define MOST_PARANOID 2

/* Once at this level, Yama cannot be relaxed until the next boot. */
#define YAMA_FINAL_SCOPE 3

#define MODULE "/sys/module/corelend"
#define CPUS "/sys/devices/system/cpu"
#define EVENTS "/sys/bus/event_source/devices"
#define START_AGENT "as root: systemctl start corelend-agent"
#define RESTART_AGENT "as root: systemctl restart corelend-agent"

enum state {
	STATE_OK,
	STATE_LIMITED,
	STATE_BROKEN
};

struct check_result {
	enum state state;
	const char *remedy;
	char finding[512];
};

/* Long enough for /proc/cpuinfo's flags, and for a list of CPUs. */
struct line {
	bool found;
	char text[CPUS_TEXT_SIZE];
};

__attribute__((format(printf, 3, 4))) static struct check_result result(enum state state,
									const char *remedy,
									const char *format, ...)
{
	struct check_result checked = { state, remedy, "" };
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(checked.finding, sizeof(checked.finding), format, arguments);
	va_end(arguments);
	return checked;
}

static bool exists(const struct machine *machine, const char *path)
{
	char whole[PATH_MAX];

	snprintf(whole, sizeof(whole), "%s%s", machine->root, path);
	return !access(whole, F_OK);
}

/* What follows @key and any blanks or colon, in the first line that has it. Reads gzip too. */
static struct line value_after(const struct machine *machine, const char *path, const char *key)
{
	struct line line = { 0 };
	char whole[PATH_MAX];
	gzFile file;

	snprintf(whole, sizeof(whole), "%s%s", machine->root, path);
	file = gzopen(whole, "re");
	while (file && !line.found && gzgets(file, line.text, sizeof(line.text))) {
		char *rest = strstr(line.text, key);

		if (!rest)
			continue;
		rest += strlen(key);
		rest += strspn(rest, " \t:");
		memmove(line.text, rest, strlen(rest) + 1);
		line.found = true;
	}
	gzclose(file);
	line.text[line.found ? strcspn(line.text, "\n") : 0] = '\0';
	return line;
}

static struct line first_line(const struct machine *machine, const char *path)
{
	return value_after(machine, path, "");
}

static bool has_word(const char *text, const char *word)
{
	for (const char *at = text; (at = strstr(at, word)); at++)
		if ((at == text || at[-1] == ' ') && strchr(" ", at[strlen(word)]))
			return true;
	return false;
}

/* A file whose path holds the kernel's release. */
static struct line release_value_after(const struct machine *machine, const char *before,
				       const char *rest, const char *key)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s%.64s%s", before,
		 first_line(machine, "/proc/sys/kernel/osrelease").text, rest);
	return value_after(machine, path, key);
}

static bool is_configured(const struct machine *machine, const char *assignment)
{
	return value_after(machine, "/proc/config.gz", assignment).found ||
	       release_value_after(machine, "/boot/config-", "", assignment).found;
}

static bool is_locked_down(const struct machine *machine, const char *mode)
{
	return value_after(machine, "/sys/kernel/security/lockdown", mode).found;
}

static struct check_result check_files(const struct machine *machine)
{
	if (machine->missing_file)
		return result(STATE_BROKEN, "build or install corelend again", "%s is missing",
			      machine->missing_file);
	return result(STATE_OK, NULL, "corelend " CORELEND_VERSION ", with its agent and runtime");
}

static struct check_result check_kernel(const struct machine *machine)
{
	struct line release = first_line(machine, "/proc/sys/kernel/osrelease");
	char *rest;
	long major = strtol(release.text, &rest, 10);
	long version = LINUX(major, strtol(rest + (*rest == '.'), NULL, 10));

	if (!release.found)
		return result(STATE_BROKEN, "as root: mount -t proc proc /proc",
			      "/proc is not mounted");
	if (version < OLDEST_KERNEL)
		return result(STATE_BROKEN, "use Linux 6.1 or later",
			      "Linux %s is too old for the agent", release.text);
	if (version < OLDEST_FOR_MODULE)
		return result(STATE_LIMITED, "use Linux 6.1 or later",
			      "Linux %s is too old for the module%s", release.text,
			      version < OLDEST_FOR_WORKERS ? ", and for speculation" : "");
	if (!exists(machine, "/proc/self/schedstat"))
		return result(STATE_LIMITED, "use a kernel with CONFIG_SCHED_INFO",
			      "Linux %s does not report how long a task waits for a CPU",
			      release.text);
	return result(STATE_OK, NULL, "Linux %s", release.text);
}

static struct check_result check_module(const struct machine *machine)
{
	struct line version = first_line(machine, MODULE "/version");
	const char *absent = "not loaded (only the system agent needs it)";

	if (exists(machine, MODULE) && strtol(version.text, NULL, 10) == CORELEND_UAPI_VERSION)
		return result(STATE_OK, NULL, "loaded, with interface version %s", version.text);
	if (exists(machine, MODULE))
		return result(
			STATE_BROKEN,
			"install both from one release; then, as root, stop the agent, rmmod corelend and start it again",
			"loaded, but it has interface version %s and this command has %d",
			version.found ? version.text : "unknown", CORELEND_UAPI_VERSION);
	if (!exists(machine, "/proc/modules"))
		return result(STATE_LIMITED, "use a kernel with CONFIG_MODULES",
			      "%s; this kernel can load no modules", absent);
	if (*first_line(machine, "/proc/sys/kernel/modules_disabled").text == '1')
		return result(STATE_LIMITED,
			      "load it at boot, before kernel.modules_disabled is set",
			      "%s; loading modules has been turned off", absent);
	if (*first_line(machine, "/sys/module/module/parameters/sig_enforce").text == 'Y' ||
	    is_locked_down(machine, "[integrity]") || is_locked_down(machine, "[confidentiality]"))
		return result(
			STATE_LIMITED,
			"install corelend-dkms, and enrol its key: mokutil --import /var/lib/dkms/mok.pub",
			"%s; this kernel loads only signed modules", absent);
	if (release_value_after(machine, "/lib/modules/", "/modules.dep", "/corelend.ko").found)
		return result(STATE_LIMITED, "as root: modprobe corelend", "installed but %s",
			      absent);
	return result(
		STATE_LIMITED,
		"install corelend-dkms, or run \"make kmod\" and insmod build/kmod/corelend.ko",
		"not installed for this kernel; only the system agent needs it");
}

static struct check_result check_bpf(const struct machine *machine)
{
	/* Whoever has loaded the module wants the system agent. */
	enum state lacking = exists(machine, MODULE) ? STATE_BROKEN : STATE_LIMITED;
	const char *so = "so the system agent cannot start";
	bool has_events = is_configured(machine, "CONFIG_BPF_EVENTS=y");

	if (!exists(machine, "/proc/sys/kernel/unprivileged_bpf_disabled"))
		return result(lacking, "use a kernel with CONFIG_BPF_SYSCALL and CONFIG_BPF_EVENTS",
			      "the kernel has no bpf(), %s", so);
	if (!has_events && is_configured(machine, "CONFIG_BPF_SYSCALL=y"))
		return result(lacking, "use a kernel with CONFIG_BPF_EVENTS",
			      "BPF programs cannot attach to tracepoints, %s", so);
	if (is_locked_down(machine, "[confidentiality]"))
		return result(lacking, "boot with lockdown=integrity",
			      "lockdown keeps BPF programs from reading the kernel, %s", so);
	if (!value_after(machine, "/proc/self/mounts", " /sys/fs/bpf bpf ").found)
		return result(lacking, "as root: mount -t bpf bpf /sys/fs/bpf",
			      "bpffs is not mounted, %s", so);
	return result(STATE_OK, NULL, "bpffs is mounted, and %s",
		      has_events ? "programs can attach to tracepoints" :
				   "the kernel has bpf(); its configuration cannot be read");
}

static struct check_result check_perf(const struct machine *machine)
{
	struct line paranoid = first_line(machine, "/proc/sys/kernel/perf_event_paranoid");
	bool has_events = exists(machine, EVENTS "/cpu/events/tx-start");
	const char *use = "they are needed only to count RTM's aborts";

	if (has_events && strtol(paranoid.text, NULL, 10) > MOST_PARANOID)
		return result(
			STATE_LIMITED, "as root: sysctl kernel.perf_event_paranoid=2",
			"perf_event_paranoid is %s, so \"corelend watch\" counts TSX events for root alone; the module is not affected",
			paranoid.text);
	if (has_events)
		return result(STATE_OK, NULL, "TSX events can be counted");
	if (!machine->rtm_usable)
		return result(STATE_OK, NULL, "no %s, and none is needed without RTM",
			      exists(machine, EVENTS "/cpu") ||
					      exists(machine, EVENTS "/cpu_core") ?
				      "TSX event" :
				      "hardware counter");
	if (!paranoid.found)
		return result(STATE_LIMITED, "use a kernel with CONFIG_PERF_EVENTS",
			      "the kernel has no perf events; %s", use);
	return result(STATE_LIMITED, "in a virtual machine, pass the PMU through (QEMU: -cpu host)",
		      "no TSX events; %s", use);
}

static struct check_result check_rtm(const struct machine *machine)
{
	const char *so = "so the htm and hybrid back ends are not used";
	const char *others = "none: the software back ends need no RTM";
	const char *enable =
		"boot with tsx=on, if the TSX Asynchronous Abort side channel is no concern here";
	struct line flags = value_after(machine, "/proc/cpuinfo", "flags");
	struct line boot = first_line(machine, "/proc/cmdline");

	if (machine->rtm_usable)
		return result(STATE_OK, NULL, "usable: a test transaction committed");
	if (machine->rtm_has_erratum)
		return result(STATE_LIMITED, others, "an erratum makes it unsafe on Haswell, %s",
			      so);
	if (machine->rtm_always_aborts)
		return result(STATE_LIMITED, others, "microcode has turned it off, %s", so);
	if (has_word(flags.text, "rtm"))
		return result(
			STATE_LIMITED,
			"as root: echo 0 >/sys/devices/cpu/allow_tsx_force_abort, if that exists",
			"the CPU has it, but every test transaction aborted, %s", so);
	if (strcmp(value_after(machine, "/proc/cpuinfo", "vendor_id").text, "GenuineIntel"))
		return result(STATE_LIMITED, others, "only Intel's CPUs have it, %s", so);
	if (has_word(boot.text, "tsx=off"))
		return result(STATE_LIMITED, enable, "the kernel was booted with tsx=off, %s", so);
	if (value_after(machine, CPUS "/vulnerabilities/tsx_async_abort", "TSX disabled").found)
		return result(STATE_LIMITED, enable,
			      "the kernel has turned it off as a mitigation, %s", so);
	if (has_word(flags.text, "hypervisor"))
		return result(STATE_LIMITED,
			      "if the host has RTM, give the guest the host's CPU model",
			      "this virtual machine's CPU does not offer it, %s", so);
	if (!has_word(boot.text, "tsx=on") &&
	    is_configured(machine, "CONFIG_X86_INTEL_TSX_MODE_OFF=y"))
		return result(STATE_LIMITED, "if this CPU model has TSX, boot with tsx=on",
			      "the CPU lacks it, or this kernel hides it by default, %s", so);
	return result(STATE_LIMITED, others, "the CPU lacks it, or the firmware hides it, %s", so);
}

static struct check_result check_ptrace(const struct machine *machine)
{
	long scope = strtol(first_line(machine, "/proc/sys/kernel/yama/ptrace_scope").text, NULL,
			    10);

	if (scope)
		return result(
			STATE_LIMITED,
			scope < YAMA_FINAL_SCOPE ?
				"if a user's processes may read each other here, as root: sysctl kernel.yama.ptrace_scope=0" :
				"if a user's processes may read each other here, boot with kernel.yama.ptrace_scope at 0",
			"Yama's scope is %ld, so a user's workers copy their program's memory more slowly; results are the same",
			scope);
	if (*value_after(machine, "/proc/self/status", "Seccomp:").text == '2')
		return result(
			STATE_OK, NULL,
			"a seccomp filter is in force; if it refuses process_vm_readv(), workers read their program's memory through a file");
	return result(STATE_OK, NULL, "Yama lets a worker read its program's memory");
}

static struct check_result check_limits(const struct machine *machine)
{
	static const char *const limits[][3] = {
		{ "Max address space", "address space", "ulimit -v unlimited" },
		{ "Max data size", "data", "ulimit -d unlimited" },
	};
	const char *lift = "lift that restriction, or run corelend outside it";
	/* The system agent serves every run. A user's own agent exits with its last run. */
	bool needs_agent = strcmp(get_text(machine->agent, "platform"), "kernel");

	if (machine->no_room_for_run)
		return result(STATE_BROKEN, lift, "programs run untuned, because %s",
			      machine->no_room_for_run);
	if (machine->no_room_for_agent && needs_agent)
		return result(machine->agent ? STATE_LIMITED : STATE_BROKEN, lift,
			      "\"corelend run\" cannot start an agent, because %s",
			      machine->no_room_for_agent);
	for (size_t index = 0; index < ARRAY_SIZE(limits); index++) {
		struct line limit = value_after(machine, "/proc/self/limits", limits[index][0]);

		if (limit.found && *limit.text != 'u')
			return result(
				STATE_LIMITED, limits[index][2],
				"there is a limit on %s, so no call runs ahead on an idle core",
				limits[index][1]);
	}
	return result(STATE_OK, NULL, "the resource limits leave room for tuning");
}

static unsigned int count_listed(const char *list)
{
	struct corelend_cpus cpus;

	return cpus_parse(list, &cpus) ? cpus_count(&cpus) : CORELEND_MAX_CPUS;
}

static unsigned int own_quota(const struct machine *machine)
{
	char membership[4 * PATH_MAX] = "", groups[PATH_MAX];

	read_text(membership, sizeof(membership), "%s/proc/self/cgroup", machine->root);
	snprintf(groups, sizeof(groups), "%s" CGROUP_ROOT, machine->root);
	return cgroup_quota_under(groups, membership);
}

static struct check_result check_quota(const struct machine *machine)
{
	struct line mask = value_after(machine, "/proc/self/status", "Cpus_allowed_list");
	unsigned int quota = own_quota(machine), allowed = count_listed(mask.text);

	if (quota < 2)
		return result(
			STATE_LIMITED,
			"raise it to two CPUs or more: CPUQuota= in systemd, --cpus in Docker",
			"the CPU quota is less than two CPUs, so no core can be lent");
	if (allowed == 1 && count_listed(first_line(machine, CPUS "/online").text) > 1)
		return result(STATE_LIMITED,
			      "allow more CPUs: see taskset -p $$, and the cgroup's cpuset",
			      "the affinity mask allows only CPU %s, so no core can be lent",
			      mask.text);
	if (quota < allowed)
		return result(
			STATE_OK, NULL,
			"the CPU quota covers %u of the %u CPUs allowed, and no more are used",
			quota, allowed);
	return result(STATE_OK, NULL, "no CPU quota keeps programs from using the %u CPU%s allowed",
		      allowed, plural(allowed));
}

static struct check_result check_topology(const struct machine *machine)
{
	struct line online = first_line(machine, CPUS "/online");
	const char *last = online.text + strlen(online.text);
	long packages, cores, cpus;
	char *rest;

	while (last > online.text && !strchr(",-", last[-1]))
		last--;
	if (!*machine->shape || !online.found)
		return result(STATE_LIMITED, "as root: mount -t sysfs sysfs /sys",
			      "the CPU topology cannot be read, so threads are not pinned to CPUs");
	packages = strtol(machine->shape, &rest, 10);
	cores = strtol(rest + 1, &rest, 10);
	cpus = strtol(rest + 1, NULL, 10);
	if (strtol(last, NULL, 10) >= CORELEND_MAX_CPUS)
		return result(STATE_LIMITED, "keep tuned programs below that number, with taskset",
			      "CPUs from number %d on are neither monitored nor lent",
			      CORELEND_MAX_CPUS);
	if (cpus < 2)
		return result(STATE_LIMITED, "bring another CPU online, or give the machine more",
			      "one CPU is online, so there is none to lend");
	return result(STATE_OK, NULL, "%ld package%s, %ld core%s and %ld CPUs%s", packages,
		      plural(packages), cores, plural(cores), cpus,
		      exists(machine, EVENTS "/cpu_atom") ? ", of two kinds" : "");
}

static struct check_result check_load(const struct machine *machine)
{
	char listed[CPUS_TEXT_SIZE], real[CPUS_TEXT_SIZE];
	struct corelend_cpus mapped = { 0 };
	struct cpu_numbering numbering;

	cpu_numbering_read(&numbering, machine->root);
	if (numbering.kind == CPU_NUMBERING_KERNEL)
		return exists(machine, "/proc/stat") ?
			       result(STATE_OK, NULL, "/proc/stat shows the load of each CPU") :
			       result(STATE_BROKEN, "as root: mount -t proc proc /proc",
				      "there is no /proc/stat, which the agent needs");
	cpus_format(&numbering.listed, listed, sizeof(listed));
	if (numbering.kind == CPU_NUMBERING_UNKNOWN)
		return result(
			STATE_LIMITED,
			"give the container a cpuset no larger than its quota, or do not replace its /proc/stat (lxcfs does)",
			"/proc/stat is emulated, and its lines (%.100s) cannot be matched to the CPUs allowed (%.100s), so no core can be lent",
			*listed ? listed : "none", cpus_format(&numbering.own, real, sizeof(real)));
	for_each_cpu_in(number, &numbering.listed)
		cpus_add(&mapped, cpu_numbering_translate(&numbering, number));
	return result(STATE_OK, NULL, "/proc/stat is emulated, and numbers CPUs %.100s as %.100s",
		      cpus_format(&mapped, real, sizeof(real)), listed);
}

static struct check_result check_agent(const struct machine *machine)
{
	struct line holder = first_line(machine, "/sys/kernel/corelend/agent");
	bool is_system = !strcmp(get_text(machine->agent, "platform"), "kernel");
	const char *kind = is_system ? "the system agent" : "your own agent";
	long long pid = get_integer(machine->agent, "pid");

	if (machine->agent_error)
		return result(
			STATE_BROKEN,
			"send SIGCONT to corelend-agent, or kill it; for the system agent, " RESTART_AGENT,
			"%s", machine->agent_error);
	if (machine->agent && strcmp(get_text(machine->agent, "version"), CORELEND_VERSION))
		return result(
			STATE_BROKEN,
			is_system ?
				RESTART_AGENT :
				"wait for the programs that it tunes to exit; it then exits too",
			"%s, process %lld, is version %s, and this command is " CORELEND_VERSION,
			kind, pid, get_text(machine->agent, "version"));
	if (!is_system && holder.found && strcmp(holder.text, "none"))
		return result(
			STATE_BROKEN,
			"in a container, mount the host's /run/corelend; otherwise, " RESTART_AGENT,
			"process %s is the system agent, but its socket cannot be reached from here",
			holder.text);
	if (!is_system && holder.found)
		return result(
			STATE_LIMITED, START_AGENT,
			"the module is loaded but no system agent runs, so only \"corelend run\" tunes");
	if (json_is_true(json_object_get(machine->agent, "dry_run")))
		return result(
			STATE_LIMITED,
			"start it without --dry-run, and without dry_run in its configuration",
			"%s, process %lld, is on a dry run, so it tunes nothing", kind, pid);
	if (machine->agent)
		return result(STATE_OK, NULL,
			      "%s, process %lld, answers and has the same version as this command",
			      kind, pid);
	return result(STATE_OK, NULL,
		      "none is running; \"corelend run\" starts one when it is needed");
}

json_t *doctor_examine(const struct machine *machine)
{
	static const char *const states[] = { "ok", "limited", "broken" };
	static const struct {
		const char *name;
		struct check_result (*check)(const struct machine *machine);
	} checks[] = {
		{ "files", check_files },   { "kernel", check_kernel },
		{ "module", check_module }, { "bpf", check_bpf },
		{ "perf", check_perf },	    { "rtm", check_rtm },
		{ "ptrace", check_ptrace }, { "limits", check_limits },
		{ "quota", check_quota },   { "topology", check_topology },
		{ "load", check_load },	    { "agent", check_agent },
	};
	json_t *results = json_array();

	for (size_t index = 0; index < ARRAY_SIZE(checks); index++) {
		struct check_result checked = checks[index].check(machine);
		char finding[ESCAPED_SIZE(sizeof(checked.finding))];

		json_array_append_new(results,
				      json_pack("{s:s, s:s, s:s, s:s?}", "name", checks[index].name,
						"state", states[checked.state], "finding",
						escape_text(checked.finding, finding), "remedy",
						checked.remedy));
	}
	return results;
}

// SPDX-License-Identifier: MIT
/* Each thing that keeps a worker from starting is recorded as itself. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/programs/speculate/scenario.h"

/* Newer than Debian 12's headers. */
#define MSEAL 462

static enum corelend_obstacle expected;

static bool is_recorded(void)
{
	return corelend_client_channel()->speculation.functions.obstacle == expected;
}

static void expect(enum corelend_obstacle obstacle)
{
	expected = obstacle;
	further_condition = is_recorded;
}

static void plain_loop(long round)
{
	call_in_turn(plain_call, round);
	CHECK(!corelend_client_counts()->calls_committed);
}

static void use_up_descriptors(void)
{
	CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 3, 3 }));
	expect(CORELEND_OBSTACLE_NO_DESCRIPTOR);
}

static void use_up_processes(void)
{
	CHECK(geteuid() || !setuid(65534));
	CHECK(!prctl(PR_SET_DUMPABLE, 1) && !setrlimit(RLIMIT_NPROC, &(struct rlimit){ 1, 1 }));
	expect(CORELEND_OBSTACLE_NO_PROCESS);
}

static void leave_proc_behind(void)
{
	CHECK((!geteuid() || !unshare(CLONE_NEWUSER)) && !chroot("/usr"));
	expect(CORELEND_OBSTACLE_NO_PROC);
}

/* A kernel before 6.10 has no seals, and so no such obstacle. */
static void seal_a_page(void)
{
	long error = syscall(MSEAL, map_pages(1, PROT_READ, MAP_PRIVATE), PAGE, 0);

	CHECK(!error || errno == ENOSYS);
	if (error)
		use_up_descriptors();
	else
		expect(CORELEND_OBSTACLE_SEALED_MAPPING);
}

static void expect_no_execute(void)
{
	expect(CORELEND_OBSTACLE_NO_EXECUTE);
}

/* As systemd's MemoryDenyWriteExecute does, before the program starts. */
static int run_without_execute(char **argv)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { sizeof(filter) / sizeof(*filter), filter };

	if (!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	    !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
		execl(argv[0], argv[0], "MemoryDenyWriteExecute", "filtered", NULL);
	return 127;
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "no descriptors", plain_loop, .set_up = use_up_descriptors },
		{ "no processes", plain_loop, .set_up = use_up_processes },
		{ "no /proc", plain_loop, .set_up = leave_proc_behind },
		{ "a sealed mapping", plain_loop, .set_up = seal_a_page },
	};
	static const struct scenario filtered[] = {
		{ "MemoryDenyWriteExecute", plain_loop, .set_up = expect_no_execute },
	};

	if (argc == 3)
		return RUN_SCENARIOS(filtered);
	if (argc == 2 && !strcmp(argv[1], "--no-execute"))
		return run_without_execute(argv);
	return RUN_SCENARIOS(scenarios);
}

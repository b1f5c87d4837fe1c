// SPDX-License-Identifier: MIT
/*
 * barrier WAIT [ROUNDS]: two threads that meet at a barrier of their own every 40 microseconds or
 * so, for ROUNDS or until the file "end" exists, and print a checksum. WAIT is one of:
 *
 *	pause, plain	the two ways to spin
 *	none		they only compute
 *	filtered	as "pause", under a seccomp filter that kills it for restart_syscall()
 *	pair		there are two such processes, which all meet at one barrier
 *	produce		as "pause", and it writes a page after each round
 *	consume		as "pause", and it reads one before each, until there are no more
 */
#include <err.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "tests/programs/gang/team.h"

static void forbid_restarts(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_restart_syscall, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog program = { sizeof(filter) / sizeof(*filter), filter };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
		err(1, "cannot install a filter");
}

int main(int argc, char **argv)
{
	struct team *team = mmap(NULL, sizeof(*team), PROT_READ | PROT_WRITE,
				 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	unsigned long rounds = argc > 2 ? strtoul(argv[2], NULL, 10) : 0;
	const char *mode = argc > 1 ? argv[1] : "pause";
	static char page[4096];

	*team = (struct team){ .size = strcmp(mode, "pair") ? 2 : 4,
			       .work = 20000,
			       .waits = strcmp(mode, "none"),
			       .pauses = strcmp(mode, "plain") };
	if (!strcmp(mode, "filtered"))
		forbid_restarts();
	if (team->size == 4 && !fork()) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		team_start(team);
		team_help(team);
	}
	team_start(team);
	for (unsigned long round = 1; rounds ? round <= rounds : !team_should_end(round); round++) {
		if (!strcmp(mode, "consume") && !fread(page, sizeof(page), 1, stdin))
			break;
		team_round(team);
		if (!strcmp(mode, "produce"))
			fwrite(page, sizeof(page), 1, stdout);
	}
	return fprintf(strcmp(mode, "produce") ? stdout : stderr, "%016lx\n", team->sum) < 0;
}

// SPDX-License-Identifier: MIT
/*
 * corelend-spin: tells the agent whether pieces of code spin. They are any user's, so it decodes
 * them as nobody, and with no system call but to read, to write and to exit.
 */
#include <errno.h>
#include <grp.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/gang/tracer/spin.h"
#include "agent/observer/answer.h"
#include "common/units.h"

#define NOBODY 65534

_Static_assert(CODE_PIECES_BEFORE *CODE_PIECE >= SPIN_REACH, "a question holds too little code");

/* The strict mode would do, but is refused under a service manager's filter. */
static bool confine(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 0, 4),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_read, 3, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog program = { ARRAY_SIZE(filter), filter };

	/* Other processes of nobody's must not read the code that passes through here. */
	return !close_range(STDERR_FILENO, ~0U, 0) && !setgroups(0, NULL) &&
	       !setresgid(NOBODY, NOBODY, NOBODY) && !setresuid(NOBODY, NOBODY, NOBODY) &&
	       !prctl(PR_SET_DUMPABLE, 0) && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	       !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

int main(void)
{
	struct code_question question;

	if (isatty(STDIN_FILENO)) {
		fputs(CLASSIFIER_NAME ": only corelend-agent starts this program\n", stderr);
		return EINVAL;
	}
	/* The agent reports the status as an errno. */
	if (!confine())
		return errno;
	while (read(STDIN_FILENO, &question, sizeof(question)) == sizeof(question)) {
		const struct code_answer answer = {
			question.place,
			code_spins(question.code, sizeof(question.code),
				   code_offset(question.place.address)),
		};

		if (write(STDOUT_FILENO, &answer, sizeof(answer)) < 0)
			break;
	}
	_exit(0);
}

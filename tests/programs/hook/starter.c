// SPDX-License-Identifier: MIT
/*
 * starter HOW PROGRAM [FILE]: removes FILE, and starts "PROGRAM 1 2 3 4 5 6" by the function HOW.
 * With "filter" it uses execv(), under a seccomp filter that kills for any look at a file.
 */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORDS argv[2], "1", "2", "3", "4", "5", "6", NULL
#define IS(how) !strcmp(argv[1], how)

static int forbid_files(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, __builtin_offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_access, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};
	struct sock_fprog filter = { sizeof(rules) / sizeof(*rules), rules };

	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	       syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter);
}

int main(int argc, char **argv)
{
	char *words[] = { WORDS }, command[256];
	int status = -1;
	pid_t child;

	if (argc > 3)
		unlink(argv[3]);
	snprintf(command, sizeof(command), "%s 1 2 3 4 5 6", argv[2]);
	if (IS("execve"))
		execve(argv[2], words, environ);
	else if (IS("execvpe"))
		execvpe(argv[2], words, environ);
	else if (IS("fexecve"))
		fexecve(open(argv[2], O_RDONLY), words, environ);
	else if (IS("execveat"))
		execveat(open(".", O_PATH), argv[2], words, environ, 0);
	else if (IS("execv") || (IS("filter") && !forbid_files()))
		execv(argv[2], words);
	else if (IS("execvp"))
		execvp(argv[2], words);
	else if (IS("execl"))
		execl(argv[2], WORDS);
	else if (IS("execlp"))
		execlp(argv[2], WORDS);
	else if (IS("execle"))
		execle(argv[2], WORDS, environ);
	else if (IS("system"))
		status = system(command); /* NOLINT(cert-env33-c): it is what is tested */
	else if (IS("popen"))
		status = pclose(popen(command, "w")); /* NOLINT(cert-env33-c): likewise */
	else if (!(IS("posix_spawn") ? posix_spawn : posix_spawnp)(&child, argv[2], NULL, NULL,
								   words, environ))
		waitpid(child, &status, 0);
	return status != 0;
}

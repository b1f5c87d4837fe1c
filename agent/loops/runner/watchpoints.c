// SPDX-License-Identifier: MIT
/* Sets a worker's debug registers. They stay as they are when its tracer detaches. */
#include "agent/loops/runner/watchpoints.h"

#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/debugreg.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

static bool poke(pid_t pid, unsigned int number, uintptr_t value)
{
	return !ptrace(PTRACE_POKEUSER, pid,
		       offsetof(struct user, u_debugreg) + number * sizeof(long), value);
}

static bool write_registers(pid_t pid, const struct corelend_loop_range *ranges, size_t count)
{
	static const uint8_t lengths[] = {
		[1] = DR_LEN_1, [2] = DR_LEN_2, [4] = DR_LEN_4, [8] = DR_LEN_8
	};
	unsigned int number = 0;
	uintptr_t control = 0;

	/* The kernel checks a new address against the old length. */
	if (!poke(pid, DR_CONTROL, 0))
		return false;
	for (const struct corelend_loop_range *range = ranges; range < ranges + count; range++) {
		for (uintptr_t at = range->start; at < range->end; at += sizeof(long), number++) {
			if (number > DR_LASTADDR || !poke(pid, number, at))
				return false;
			control |= 1UL << number * DR_ENABLE_SIZE |
				   (uintptr_t)(DR_RW_READ |
					       lengths[MIN(range->end - at, sizeof(long))])
					   << (DR_CONTROL_SHIFT + number * DR_CONTROL_SIZE);
		}
	}
	return poke(pid, DR_CONTROL, control);
}

bool watchpoints_set(pid_t pid, const struct corelend_loop_range *ranges, size_t count)
{
	siginfo_t event = { 0 };
	bool is_set;

	if (ptrace(PTRACE_SEIZE, pid, 0, 0) || ptrace(PTRACE_INTERRUPT, pid, 0, 0))
		return false;
	/* One that has died is left for its parent's usual wait. */
	TEMP_FAILURE_RETRY(waitid(P_PID, pid, &event, WSTOPPED | WEXITED | WNOWAIT));
	is_set = event.si_code == CLD_TRAPPED && write_registers(pid, ranges, count);
	ptrace(PTRACE_DETACH, pid, 0, event.si_status >> 8 ? 0L : event.si_status);
	return is_set;
}

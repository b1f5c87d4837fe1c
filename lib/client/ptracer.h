/* SPDX-License-Identifier: MIT */
/*
 * Under Yama's ptrace_scope 1, gang scheduling can hold only a process that has named the agent as
 * its ptracer. That lasts through exec, but not through fork.
 */
#ifndef CORELEND_LIB_PTRACER_H
#define CORELEND_LIB_PTRACER_H

#include <corelend/socket.h>
#include <corelend/system_call.h>
#include <linux/prctl.h>

#include "lib/client/text.h"

/* Returns 0 if none has to be named. */
static inline long ptracer_find(char **environment)
{
	return text_number(text_variable(environment, CORELEND_ENV_PTRACER), 10);
}

static inline void ptracer_allow(long agent)
{
	if (agent)
		CORELEND_SYSCALL(prctl, PR_SET_PTRACER, agent);
}

#endif

/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_HOOK_LOOP_CALLS_H
#define CORELEND_HOOK_LOOP_CALLS_H

#include <corelend/loop_hook.h>

#include "lib/base/arch_x86_64.h"

/*
 * Makes a job's calls until one fails, for a program whose own signal mask is @mask. With an
 * @earlier failure, it makes the rest whatever comes of them.
 */
__attribute__((visibility("hidden"))) struct corelend_loop_failure loop_make_calls(
	struct corelend_loop_commit *state, uint64_t mask,
	const struct corelend_loop_failure *earlier);

#endif

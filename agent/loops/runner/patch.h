/* SPDX-License-Identifier: MIT */
/*
 * Puts hooks into the program's loops. A site jumps to a stub in the unused end of its module's
 * code segment, which does this:
 *
 *	jmp	.+2			or past the next four, to bypass a hook that is in use
 *	lea	-128(%rsp), %rsp
 *	push	site(%rip)		the site's address, for unwinders
 *	call	*entry(%rip)		changes no register and no flag
 *	lea	136(%rsp), %rsp
 *	...				the instructions that the jump has replaced
 *	jmp	site + length
 *
 * A stub is used for another site only if there is no more room, and no thread can be in it. So a
 * hook must not be placed while a worker's result, which may end anywhere, can still be committed.
 * Whenever the runner dies, the program is left with whole hooks or none.
 */
#ifndef CORELEND_AGENT_LOOPS_RUNNER_PATCH_H
#define CORELEND_AGENT_LOOPS_RUNNER_PATCH_H

#include "agent/loops/runner/program.h"

/* How far below the program's stack pointer the entry finds its return address. */
#define STUB_STACK_BYTES 144

/**
 * struct patch - a change to one loop
 * @loop: which
 * @slot: the counter to hook it to, or -1 to take its hook out
 * @entry: that counter's code
 */
struct patch {
	struct loop *loop;
	int slot;
	uintptr_t entry;
};

/*
 * Makes the changes in one brief stop of the main thread, and sets the slot of each loop that it
 * has changed. Hooks are placed only if @may_place returns true during the stop; it is to check
 * that no other thread can run. A hook whose module has gone counts as taken out. Returns 0 or a
 * negative errno: -EAGAIN if it is worth trying again, and -EXDEV if the stack was not plain. A
 * loop whose stub does not fit loses its site.
 *
 * If @may_place returns false, a hook that is to be taken out is only bypassed, and its site is
 * restored by a later call. No hook may be placed while a worker's result can still be committed,
 * since its place in the code could lie within the new jump.
 */
int patch_apply(struct program *program, const struct patch *patches, size_t count,
		bool (*may_place)(void));

#endif

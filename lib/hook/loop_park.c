// SPDX-License-Identifier: MIT
/* Serves the runner at a hook. Built to use no vector register, since those are the program's. */
#include <asm/prctl.h>
#include <corelend/loop_hook.h>
#include <signal.h>

#include "lib/engine/changes.h"
#include "lib/hook/loop_calls.h"

/* XSAVE components. */
#define KEY_RIGHTS (1 << 9)
#define TILE_CONFIGURATION (1 << 17)
#define TILES (1 << 18)

_Static_assert(offsetof(struct corelend_loop_control, on_limit) == CORELEND_LOOP_ON_LIMIT &&
		       sizeof(struct corelend_loop_counter) == CORELEND_LOOP_COUNTER_BYTES,
	       "loop_entries.S is right");

#pragma GCC visibility push(hidden)
extern volatile struct corelend_loop_control loop_control;
_Noreturn void loop_apply(struct corelend_loop_commit *state);
ucontext_t *loop_finish_commit(struct corelend_loop_commit *state);
void loop_park(const greg_t *registers, greg_t at_limit);
#pragma GCC visibility pop

static void publish(const greg_t *registers, greg_t at_limit)
{
	uint64_t components = loop_control.components, base;

	for (int index = 0; index <= REG_EFL; index++)
		loop_control.machine.registers[index] = registers[index];
	loop_control.machine.registers[REG_RSP] = (greg_t)&registers[REG_EFL + 1];
	loop_control.machine.registers[REG_RIP] = at_limit;
	__asm__ volatile("xsave64 %0"
			 : "+m"(loop_control.machine.xsave)
			 : "a"((uint32_t)components), "d"(components >> 32));
	__asm__ volatile("rdfsbase %0" : "=r"(base));
	loop_control.fs_base = base;
	__asm__ volatile("rdgsbase %0" : "=r"(base));
	loop_control.gs_base = base;
}

/*
 * Not by a clock, which the program may have forbidden. Its stores and loads stay in order on x86.
 */
static enum corelend_loop_verb await_command(uint64_t patience)
{
	uint64_t number = ++loop_control.waits;

	loop_control.waiting = number;
	while (loop_control.command_number != number && patience--)
		__asm__ volatile("pause");
	if (loop_control.command_number == number)
		loop_control.obeyed = number;
	loop_control.waiting = 0;
	return loop_control.obeyed == number ? loop_control.command.verb : CORELEND_LOOP_RESUME;
}

/* What libc's functions have left in the vector registers is not the program's. */
static void restore_vectors(void)
{
	uint64_t components = loop_control.components;

	__asm__ volatile("xrstor64 %0"
			 :
			 : "m"(loop_control.machine.xsave), "a"((uint32_t)components),
			   "d"(components >> 32));
}

static void **freed_blocks(struct corelend_loop_commit *state)
{
	return (void **)((char *)(state + 1) + state->call_bytes);
}

/* Only the changes make some of the blocks that are freed. */
ucontext_t *loop_finish_commit(struct corelend_loop_commit *state)
{
	changes_apply((const void *)(freed_blocks(state) + state->free_count));
	for (size_t index = 0; index < state->free_count; index++)
		((void (*)(void *))state->free)(freed_blocks(state)[index]);
	return &state->context;
}

/* The registers, the signal mask and the place in the code all change in one system call. */
static _Noreturn void commit(struct corelend_loop_commit *state, uint64_t mask)
{
	ucontext_t *context = &state->context;

	context->uc_flags = 0;
	SYSCALL(sigaltstack, NULL, &context->uc_stack);
	copy_bytes(context->uc_mcontext.gregs, state->machine.registers, sizeof(gregset_t));
	context->uc_mcontext.fpregs = (void *)state->machine.xsave;
	copy_bytes(&context->uc_sigmask, &mask, sizeof(mask));
	/*
	 * The job may have opened a protection key for its stores. rt_sigreturn() closes it again.
	 */
	if (loop_control.components & KEY_RIGHTS)
		__asm__ volatile("wrpkru" : : "a"(0), "c"(0), "d"(0) : "memory");
	loop_apply(state);
}

/*
 * Its signal frames are then larger than a worker's, and some kernels restore only part of those.
 */
static bool may_use_tiles(void)
{
	uint64_t permitted = 0;

	if (loop_control.components & TILE_CONFIGURATION)
		SYSCALL(arch_prctl, ARCH_GET_XCOMP_PERM, &permitted);
	return permitted & TILES;
}

static long make_call(void)
{
	const volatile long *words = loop_control.command.arguments;

	return arch_syscall(words[0], words[1], words[2], words[3], words[4], words[5], words[6]);
}

static long call_function(void)
{
	const volatile long *words = loop_control.command.arguments;
	int *error = ((int *(*)(void))words[1])(), kept = *error;
	long result = ((long (*)(long))words[0])(words[2]);

	*error = kept;
	restore_vectors();
	return result;
}

/* Returns only if one of its calls has failed. */
static void try_commit(struct corelend_loop_commit *state, uint64_t mask)
{
	struct corelend_loop_failure failure = loop_make_calls(state, mask, NULL);

	if (!failure.call)
		commit(state, mask);
	loop_control.failure = failure;
	restore_vectors();
}

/* Its calls cannot be undone, so without a runner to repeat the job, all of that must count. */
static _Noreturn void force_commit(struct corelend_loop_commit *state, uint64_t mask)
{
	struct corelend_loop_failure failure = loop_control.failure;

	loop_make_calls(state, mask, &failure);
	commit(state, mask);
}

void loop_park(const greg_t *registers, greg_t at_limit)
{
	struct corelend_loop_commit *begun = NULL;
	uint64_t everything = ~0ULL, mask = 0;
	enum corelend_loop_verb verb;
	long descriptor = -1;

	if ((uintptr_t)registers < loop_control.stack_start ||
	    (uintptr_t)registers >= loop_control.stack_end)
		return;
	publish(registers, at_limit);
	if (await_command(loop_control.patience) != CORELEND_LOOP_BLOCK || may_use_tiles() ||
	    SYSCALL(rt_sigprocmask, SIG_SETMASK, &everything, &mask, sizeof(mask)))
		return;
	do {
		/* Again, since a handler may have parked meanwhile. */
		publish(registers, at_limit);
		verb = await_command(loop_control.blocked_patience);
		if (descriptor >= 0)
			SYSCALL(close, descriptor);
		descriptor = -1;
		if (verb == CORELEND_LOOP_COMMIT) {
			begun = (void *)loop_control.command.arguments[0];
			try_commit(begun, mask);
		}
		if (verb == CORELEND_LOOP_FUNCTION)
			loop_control.result = call_function();
		if (verb == CORELEND_LOOP_CALL || verb == CORELEND_LOOP_OPEN)
			loop_control.result = make_call();
		if (verb == CORELEND_LOOP_OPEN)
			descriptor = loop_control.result;
	} while (verb != CORELEND_LOOP_RESUME);
	if (begun)
		force_commit(begun, mask);
	SYSCALL(rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof(mask));
}

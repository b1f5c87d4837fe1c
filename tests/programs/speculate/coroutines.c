// SPDX-License-Identifier: MIT
/* Calls that are suspended on stacks of the program's making, which it may then take away. */
#include <pthread.h>
#include <setjmp.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "tests/programs/speculate/scenario.h"

#define SOME 30
#define STACK_PAGES 16
#define CROWD 400

struct coroutine {
	ucontext_t context;
	char *stack;
	long order;
};

static ucontext_t scheduler;
static struct coroutine *running;

struct digit {
	long *order;
	long value;
};

static void append_digit(const void *data, size_t size)
{
	const struct digit *digit = data;

	*digit->order = 10 * *digit->order + digit->value;
}

static void defer_digit(long *order, long value)
{
	corelend_defer(append_digit, &(struct digit){ order, value }, sizeof(struct digit));
}

static void resume(struct coroutine *coroutine)
{
	running = coroutine;
	swapcontext(&scheduler, &coroutine->context);
}

static void yield_in_call(const void *args)
{
	struct coroutine *self = running;

	defer_digit(&self->order, 1);
	swapcontext(&self->context, &scheduler);
	defer_digit(&self->order, 2);
	CHECK(!self->order);
}

static void make_call(void)
{
	corelend_call(yield_in_call, NULL, 0);
}

static void start(struct coroutine *coroutine, void (*body)(void))
{
	if (!coroutine->stack)
		coroutine->stack = map_pages(STACK_PAGES, PROT_READ | PROT_WRITE, MAP_PRIVATE);
	coroutine->order = 0;
	getcontext(&coroutine->context);
	coroutine->context.uc_stack = (stack_t){ .ss_sp = coroutine->stack,
						 .ss_size = STACK_PAGES * PAGE };
	coroutine->context.uc_link = &scheduler;
	makecontext(&coroutine->context, body, 0);
	resume(coroutine);
}

static void finish(struct coroutine *coroutine)
{
	resume(coroutine);
	CHECK(coroutine->order == 12);
}

static void unmap_stack(struct coroutine *coroutine)
{
	CHECK(!munmap(coroutine->stack, STACK_PAGES * PAGE));
	coroutine->stack = NULL;
}

static __attribute__((noinline)) void check_at_once(void *untouched)
{
	long order = 0;

	defer_digit(&order, 7);
	CHECK(order == 7 && untouched);
}

/* The array leaves the frames of a call that was abandoned here as they were. */
static __attribute__((noinline)) void check_outside_a_call(void)
{
	char untouched[2 * PAGE];

	check_at_once(untouched);
	__asm__ volatile("" : : "r"(untouched) : "memory");
}

static void resume_in_call(const void *args)
{
	struct coroutine *other = *(struct coroutine *const *)args;
	static long order;

	order = 0;
	defer_digit(&order, 3);
	finish(other);
	CHECK(!order);
}

static void ended_out_of_turn(long round)
{
	static struct coroutine other;

	start(&other, make_call);
	check_outside_a_call();
	corelend_call(resume_in_call, &(struct coroutine *){ &other }, sizeof(void *));
	call_in_turn(plain_call, round);
}

static void defer_only(void)
{
	defer_digit(&running->order, 5);
}

static void run_generator(const void *args)
{
	struct coroutine *generator = *(struct coroutine *const *)args;

	start(generator, defer_only);
	CHECK(!generator->order);
}

static void generator_in_a_call(long round)
{
	static struct coroutine generator;

	corelend_call(run_generator, &(struct coroutine *){ &generator }, sizeof(void *));
	CHECK(generator.order == 5);
}

static jmp_buf escape;

static void jump_out(const void *args)
{
	defer_number(1);
	longjmp(escape, 1);
}

static void jump_from_a_call(void)
{
	if (!setjmp(escape))
		corelend_call(jump_out, NULL, 0);
	check_outside_a_call();
}

static void stacks_unmapped(long round)
{
	static struct coroutine crowd[CROWD];

	for (size_t index = 0; index < CROWD; index++)
		start(&crowd[index], make_call);
	for (size_t index = round % 2; index < CROWD; index += 2)
		unmap_stack(&crowd[index]);
	check_outside_a_call();
	jump_from_a_call();
	start(&crowd[CROWD / 2 + round % 2], check_outside_a_call);
	for (size_t index = 1 - round % 2; index < CROWD; index += 2)
		finish(&crowd[index]);
	call_in_turn(plain_call, round);
}

/* glibc calls whatever it finds in a cleanup buffer that a jump passes. */
static void stack_reused(long round)
{
	static struct coroutine coroutine;

	start(&coroutine, make_call);
	memset(coroutine.stack, UINT8_MAX, STACK_PAGES * PAGE);
	start(&coroutine, check_outside_a_call);
	start(&coroutine, make_call);
	finish(&coroutine);
	start(&coroutine, jump_from_a_call);
	call_in_turn(plain_call, round);
}

static void *abandon_and_exit(void *unused)
{
	struct coroutine coroutine = { 0 };

	start(&coroutine, make_call);
	unmap_stack(&coroutine);
	jump_from_a_call();
	pthread_exit(NULL);
}

static void abandoned_in_a_thread(long round)
{
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, abandon_and_exit, NULL));
	CHECK(!pthread_join(thread, NULL));
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "calls that end out of turn", ended_out_of_turn, .commits = SOME },
		{ "a generator resumed by a call", generator_in_a_call, .commits = 0 },
		{ "stacks unmapped under their calls", stacks_unmapped, .commits = SOME },
		{ "a stack reused under its call", stack_reused, .commits = SOME },
		{ "a call abandoned in a thread", abandoned_in_a_thread, .commits = 0 },
	};

	return RUN_SCENARIOS(scenarios);
}

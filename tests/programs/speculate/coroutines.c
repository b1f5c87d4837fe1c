// SPDX-License-Identifier: MIT
/* Calls that are suspended on stacks of the program's making, which it may then take away. */
#include <malloc.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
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

static void prepare(struct coroutine *coroutine, void (*body)(void))
{
	if (!coroutine->stack)
		coroutine->stack = map_pages(STACK_PAGES, PROT_READ | PROT_WRITE, MAP_PRIVATE);
	coroutine->order = 0;
	getcontext(&coroutine->context);
	coroutine->context.uc_stack = (stack_t){ .ss_sp = coroutine->stack,
						 .ss_size = STACK_PAGES * PAGE };
	coroutine->context.uc_link = &scheduler;
	makecontext(&coroutine->context, body, 0);
}

static void start(struct coroutine *coroutine, void (*body)(void))
{
	prepare(coroutine, body);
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

static void run_thread(void *(*body)(void *), void *argument, const pthread_attr_t *attributes)
{
	pthread_t thread;

	CHECK(!pthread_create(&thread, attributes, body, argument));
	CHECK(!pthread_join(thread, NULL));
}

static void abandoned_in_a_thread(long round)
{
	run_thread(abandon_and_exit, NULL, NULL);
}

static void *call_without_allocating(void *unused)
{
	size_t allocated = mallinfo2().uordblks;

	corelend_call(plain_call, &(long){ 0 }, sizeof(long));
	CHECK(mallinfo2().uordblks == allocated);
	return NULL;
}

/* It may come from a signal handler that has interrupted malloc(). */
static void first_call_of_a_thread(long round)
{
	run_thread(call_without_allocating, NULL, NULL);
}

/* Gives two coroutines the halves of one mapping. */
static void stack_up(struct coroutine *lower, struct coroutine *upper)
{
	lower->stack = map_pages(2UL * STACK_PAGES, PROT_READ | PROT_WRITE, MAP_PRIVATE);
	upper->stack = lower->stack + STACK_PAGES * PAGE;
}

/* The first call is taken for the thread's own, and the second is not. */
static void *tell_stacks_apart(void *argument)
{
	struct coroutine *coroutine = argument;

	corelend_call(run_generator, &coroutine, sizeof(void *));
	CHECK(coroutine->order == 5);
	start(coroutine, make_call);
	check_outside_a_call();
	finish(coroutine);
	return NULL;
}

static void beside_the_stack_of_a_thread(long round)
{
	static struct coroutine lower, upper;
	pthread_attr_t attributes;

	stack_up(&lower, &upper);
	run_thread(tell_stacks_apart, &lower, NULL);
	pthread_attr_init(&attributes);
	CHECK(!pthread_attr_setstack(&attributes, upper.stack, STACK_PAGES * PAGE));
	run_thread(tell_stacks_apart, &lower, &attributes);
	CHECK(!pthread_attr_setstack(&attributes, lower.stack, STACK_PAGES * PAGE));
	run_thread(tell_stacks_apart, &upper, &attributes);
}

static void *finish_here(void *coroutine)
{
	finish(coroutine);
	return NULL;
}

static void moved_to_another_thread(long round)
{
	static struct coroutine coroutine;

	start(&coroutine, make_call);
	run_thread(finish_here, &coroutine, NULL);
}

static void check_and_leave(void)
{
	check_outside_a_call();
	setcontext(&scheduler);
}

/* A library whose coroutines never return may put anything there. */
static void false_return_address(long round)
{
	static struct coroutine lower, upper;

	stack_up(&lower, &upper);
	start(&upper, make_call);
	prepare(&lower, check_and_leave);
	*(uint64_t *)lower.context.uc_mcontext.gregs[REG_RSP] = round % 2 ? UINT64_MAX / 3 : 1;
	resume(&lower);
	finish(&upper);
}

/* The library takes even a request that fails to mean that it may ask the kernel nothing more. */
static void unmapped_in_a_sandbox(long round)
{
	static struct coroutine lower, upper;

	prctl(PR_SET_SECCOMP, -1L, 0, 0, 0);
	stack_up(&lower, &upper);
	start(&upper, make_call);
	CHECK(!mprotect(upper.stack, STACK_PAGES * PAGE, PROT_NONE));
	start(&lower, check_outside_a_call);
	start(&lower, make_call);
	finish(&lower);
}

static void defer_much_and_yield(const void *args)
{
	static const char data[1000];

	corelend_defer(digest, data, sizeof(data));
	yield_in_call(args);
}

static void make_large_call(void)
{
	corelend_call(defer_much_and_yield, NULL, 0);
}

static size_t count_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	size_t lines = 0;

	CHECK(maps);
	for (int character; (character = getc(maps)) != EOF;)
		lines += character == '\n';
	fclose(maps);
	return lines;
}

static void abandoned_with_much_deferred(long round)
{
	static struct coroutine waiting, dropped;

	start(&waiting, make_large_call);
	for (int count = 0; count < 2000; count++) {
		start(&dropped, make_large_call);
		if (round % 2)
			unmap_stack(&dropped);
	}
	finish(&waiting);
	CHECK(count_mappings() < 1200);
}

static void crowd_abandoned_at_once(long round)
{
	static struct coroutine crowd[2000];

	for (size_t index = 0; index < 2000; index++)
		start(&crowd[index], make_large_call);
	for (size_t index = 0; index < 2000; index++)
		unmap_stack(&crowd[index]);
	CHECK(count_mappings() < 2200);
}

/* As libraries do that run all their coroutines on one stack. */
static void stack_copied_aside(long round)
{
	static char saved[STACK_PAGES * PAGE];
	static struct coroutine first, second;

	start(&first, make_large_call);
	memcpy(saved, first.stack, sizeof(saved));
	second.stack = first.stack;
	for (int count = 0; count < 2000; count++) {
		start(&second, make_large_call);
		finish(&second);
	}
	memcpy(first.stack, saved, sizeof(saved));
	finish(&first);
}

/* Calls its argument, and has no unwind tables. */
void call_without_tables(void (*function)(void));
__asm__(".text; call_without_tables: push %rax; call *%rdi; pop %rax; ret");

static void check_without_tables(void)
{
	call_without_tables(check_outside_a_call);
}

static void defer_without_tables(const void *args)
{
	call_without_tables(defer_only);
	CHECK(!running->order);
}

static void make_call_without_tables(void)
{
	corelend_call(defer_without_tables, NULL, 0);
}

static void no_unwind_tables(long round)
{
	static struct coroutine lower, upper;

	stack_up(&lower, &upper);
	start(&upper, make_call);
	start(&lower, check_without_tables);
	start(&lower, make_call_without_tables);
	CHECK(lower.order == 5);
	finish(&upper);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "calls that end out of turn", ended_out_of_turn, .commits = SOME },
		{ "a generator resumed by a call", generator_in_a_call, .commits = 0 },
		{ "stacks unmapped under their calls", stacks_unmapped, .commits = SOME },
		{ "a stack reused under its call", stack_reused, .commits = SOME },
		{ "a call abandoned in a thread", abandoned_in_a_thread, .commits = 0 },
		{ "a thread's first call", first_call_of_a_thread, .commits = 0 },
		{ "a stack beside a thread's", beside_the_stack_of_a_thread, .commits = 0 },
		{ "a call moved to another thread", moved_to_another_thread, .commits = 0 },
		{ "a false return address", false_return_address, .commits = 0 },
		{ "calls abandoned with much deferred", abandoned_with_much_deferred,
		  .commits = 0 },
		{ "many calls abandoned at once", crowd_abandoned_at_once, .commits = 0 },
		{ "a stack copied aside", stack_copied_aside, .commits = 0 },
		{ "code with no unwind tables", no_unwind_tables, .commits = 0 },
		{ "a stack taken away in a sandbox", unmapped_in_a_sandbox, .commits = 0 },
	};

	return RUN_SCENARIOS(scenarios);
}

// SPDX-License-Identifier: MIT
/* Processor state that a call can see or change, and memory at the top of the address space. */
#include <asm/hwcap2.h>
#include <asm/prctl.h>
#include <sched.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/programs/speculate/scenario.h"

#define SOME 30

/* The selector of the flat data segment, which any program may load. */
#define USER_DATA 0x2b

static const long tables[2][PAGE / sizeof(long)] = { { 1 }, { 1000 } };

static void read_through_gs(const void *args)
{
	long value;

	__asm__ volatile("mov %%gs:0, %0" : "=r"(value));
	defer_number(work(*(const long *)args) + value);
}

/* Without a system call, where the processor allows that. */
static void set_gs_base(const void *base)
{
	if (getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE)
		__asm__ volatile("wrgsbase %0" : : "r"(base) : "memory");
	else
		CHECK(!syscall(SYS_arch_prctl, ARCH_SET_GS, base));
}

static void gs_base_changed_between_calls(long round)
{
	for (long index = 0; index < ROUND_CALLS; index++) {
		set_gs_base(tables[(round + index / 20) % 2]);
		corelend_call(read_through_gs, &(long){ index }, sizeof(index));
	}
}

static void change_gs_base(const void *args)
{
	read_through_gs(args);
	if (*(const long *)args % 5 == 4)
		set_gs_base(tables[*(const long *)args / 5 % 2]);
}

static void gs_base_changed_by_calls(long round)
{
	set_gs_base(tables[0]);
	call_in_turn(change_gs_base, round);
}

static void load_es(uint32_t selector)
{
	__asm__ volatile("mov %0, %%es" : : "r"(selector));
}

static uint32_t read_es(void)
{
	uint32_t selector;

	__asm__ volatile("mov %%es, %0" : "=r"(selector));
	return selector;
}

static void change_selector(const void *args)
{
	defer_number(work(*(const long *)args) + read_es());
	if (*(const long *)args % 13 == 12)
		load_es(USER_DATA);
}

static void selector_changed_by_calls(long round)
{
	for (long index = 0; index < ROUND_CALLS; index++) {
		corelend_call(change_selector, &(long){ index }, sizeof(index));
		digest_number(read_es());
		load_es(0);
	}
}

/* The call never gets to the instruction, so this needs no processor that has it. */
static __attribute__((aligned(PAGE), section(".text.rdpid"))) void near_rdpid(const void *args)
{
	unsigned long number = *(const long *)args;

	if (number == -1UL)
		__asm__ volatile("rdpid %0; jmp 1f; .p2align 12; 1:" : "=r"(number));
	defer_number(work(number));
}

static void code_with_rdpid(long round)
{
	call_in_turn(near_rdpid, round);
}

static void check_no_commit(void)
{
	CHECK(!corelend_client_counts()->calls_committed);
}

/* A result from a core that the program may not use could name that core, by cpuid. */
static void leave_the_lent_core(long round)
{
	cpu_set_t allowed, narrowed;
	uint64_t committed = 0;

	CHECK(!sched_getaffinity(0, sizeof(allowed), &allowed));
	memcpy(&narrowed, &corelend_client_channel()->decision_page.decision.lent_cpus,
	       sizeof(narrowed));
	CPU_XOR(&narrowed, &narrowed, &allowed);
	await_commits();
	for (long index = 0; index < ROUND_CALLS; index++) {
		if (index == 8 + round % 8 && !sched_setaffinity(0, sizeof(narrowed), &narrowed))
			committed = corelend_client_counts()->calls_committed;
		corelend_call(plain_call, &(long){ index }, sizeof(index));
	}
	CHECK(!committed || corelend_client_counts()->calls_committed == committed);
	CHECK(!sched_setaffinity(0, sizeof(allowed), &allowed));
}

static volatile long *high;

/* With four levels of page tables the address is only a hint, and the page lies lower. */
static void map_high_page(void)
{
	high = mmap((void *)(1UL << 50), PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
		    -1, 0);
	CHECK(high != MAP_FAILED);
}

static void read_high_page(const void *args)
{
	defer_number(work(*(const long *)args) + *high);
}

static void high_page_changes(long round)
{
	*high = round + 1;
	call_in_turn(read_high_page, round);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "the GS base changed between calls", gs_base_changed_between_calls, 4 * SOME,
		  .failure = CORELEND_FAILURE_PROCESSOR_MODE },
		{ "the GS base changed by calls", gs_base_changed_by_calls, .commits = 4 * SOME },
		{ "a selector changed by calls", selector_changed_by_calls, 8,
		  .failure = CORELEND_FAILURE_PROCESSOR_MODE },
		{ "code with rdpid", code_with_rdpid, 0, CORELEND_FAILURE_INSTRUCTION,
		  .finish = check_no_commit },
		{ "the program leaves the lent core", leave_the_lent_core, .commits = 4 * SOME },
		{ "the highest addresses", high_page_changes, 4 * SOME, .set_up = map_high_page },
	};

	return RUN_SCENARIOS(scenarios);
}

// SPDX-License-Identifier: MIT
#include <sys/mman.h>
#include <unistd.h>

#include "lib/loops/worker.h"

/* The linker's names for the bounds of this program, and of its writable part. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char _end[] __attribute__((visibility("hidden")));

struct worker *worker;

static _Noreturn void fail(void)
{
	for (;;)
		SYSCALL(exit_group, 1);
}

static bool map_at(uintptr_t address, size_t size, int flags, int file)
{
	return SYSCALL(mmap, address, size, PROT_READ | PROT_WRITE, flags, file) == (long)address;
}

/* An access there would find the worker's memory in place of the program's. */
static bool is_free_in_program(const struct address_range *range)
{
	struct mapping mapping;

	return !mappings_find(&worker->mappings, range->start, &mapping) &&
	       !mappings_find(&worker->mappings, range->end - 1, &mapping);
}

static bool map_own_pages(void)
{
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
	uintptr_t marker = worker->shared.marker;

	if (!map_at(worker->shared.control, PAGE_BYTES, flags, -1))
		return false;
	if (!marker)
		return true;
	if (!map_at(marker, PAGE_BYTES, flags, -1))
		return false;
	*(bool *)marker = true;
	return !SYSCALL(mprotect, marker, PAGE_BYTES, PROT_READ);
}

static _Noreturn void set_up(void)
{
	const struct address_range kept[] = {
		{ (uintptr_t)worker, (uintptr_t)(worker + 1) },
		{ (uintptr_t)__ehdr_start, round_up((uintptr_t)_end, PAGE_BYTES) },
	};
	const stack_t stack = { .ss_sp = worker->signal_stack,
				.ss_size = sizeof(worker->signal_stack) };

	worker->shared.function_entry = (uintptr_t)function_entry;
	worker->mappings.descriptor = CORELEND_LOOP_MAPS_FILE;
	if (is_free_in_program(&kept[0]) && is_free_in_program(&kept[1]) &&
	    isolate_process(worker->shared.runner) && !isolate_memory(kept, ARRAY_SIZE(kept)) &&
	    !SYSCALL(mprotect, page_of((uintptr_t)&worker), PAGE_BYTES, PROT_READ) &&
	    map_own_pages() && isolate_signals(job_signal, &stack, true) &&
	    isolate_system_calls(worker->shared.program, true))
		worker_trap();
	fail();
}

void worker_main(void)
{
	uintptr_t address = 0;

	SYSCALL(pread64, STDIN_FILENO, &address, sizeof(address),
		offsetof(struct corelend_loop_worker, address));
	if (!map_at(address, sizeof(*worker),
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1) ||
	    !map_at(address, sizeof(worker->shared), MAP_SHARED | MAP_FIXED, STDIN_FILENO))
		fail();
	worker = (struct worker *)address;
	SYSCALL(mprotect, &worker->updates_guard, PAGE_BYTES, PROT_NONE);
	SYSCALL(madvise, worker->before, sizeof(worker->before), MADV_HUGEPAGE);
	arch_switch_stack(worker->stack + sizeof(worker->stack), set_up);
}

// SPDX-License-Identifier: MIT
/* The worker's side of <corelend/loop_overlay.h>. */
#include <linux/futex.h>
#include <sys/mman.h>
#include <time.h>

#include "lib/loops/worker.h"

/* The runner wakes the worker when it has answered. This only bounds the wait for a request. */
#define ANSWER_POLL_NS 100000

static bool is_generated(uintptr_t address)
{
	for (size_t index = 0; index < worker->generated_count; index++)
		if (worker->generated[index] == page_of(address))
			return true;
	return false;
}

static bool has_contents(uintptr_t address, const void *contents)
{
	return pages_equal((void *)address, contents);
}

static bool replace_page(uintptr_t address, size_t number)
{
	const void *contents = worker->shared.overlay.contents[number].worker;
	struct block *block = pages_find_block(address, true);
	size_t index = index_of(address);

	if (!block)
		return false;
	block->before[index] = number;
	if (block->flags[index] & PAGE_REPLACED && has_contents(address, contents))
		return true;
	if (!pages_place(address, contents))
		return false;
	require(!SYSCALL(mprotect, address, PAGE_BYTES, PROT_READ | PROT_EXEC));
	block->flags[index] = PAGE_CACHED | PAGE_OPEN | PAGE_CODE | PAGE_OF_FILE | PAGE_REPLACED;
	return true;
}

static bool generate_page(const struct corelend_overlay_page *page, const void *contents)
{
	if (is_generated(page->address))
		return true;
	if (SYSCALL(mmap, page->address, PAGE_BYTES, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1) < 0)
		return false;
	worker->generated[worker->generated_count++] = page->address;
	if (page->kind == CORELEND_OVERLAY_SCRATCH)
		return true;
	copy_bytes((void *)page->address, contents, PAGE_BYTES);
	require(!SYSCALL(mprotect, page->address, PAGE_BYTES, PROT_READ | PROT_EXEC));
	return true;
}

static bool is_current(uintptr_t address)
{
	const struct corelend_loop_overlay *overlay = &worker->shared.overlay;

	for (size_t index = 0; index < overlay->page_count; index++)
		if (overlay->pages[index].address == address)
			return overlay->pages[index].kind == CORELEND_OVERLAY_CODE &&
			       has_contents(address, overlay->contents[index].worker);
	return false;
}

static void drop_old_pages(void)
{
	for (size_t index = worker->generated_count; index--;) {
		if (is_current(worker->generated[index]))
			continue;
		require(!SYSCALL(munmap, worker->generated[index], PAGE_BYTES));
		worker->generated[index] = worker->generated[--worker->generated_count];
	}
}

/* Within a job, an overlay replaces every page that the one before it did. */
bool overlay_install(void)
{
	const struct corelend_loop_overlay *overlay = &worker->shared.overlay;

	if (overlay->version != worker->overlay_version)
		drop_old_pages();
	worker->overlay_version = 0;
	for (size_t index = 0; index < overlay->page_count; index++) {
		const struct corelend_overlay_page *page = &overlay->pages[index];

		if (page->kind == CORELEND_OVERLAY_REPLACED ?
			    !replace_page(page->address, index) :
			    !generate_page(page, overlay->contents[index].worker))
			return false;
	}
	worker->overlay_version = overlay->version;
	return true;
}

bool overlay_extend(uintptr_t instruction)
{
	struct corelend_loop_worker *shared = &worker->shared;

	__atomic_store_n(&shared->asked, instruction, __ATOMIC_RELEASE);
	SYSCALL(write, CORELEND_LOOP_EVENT_FILE, &(uint64_t){ 1 }, sizeof(uint64_t));
	/* Pairs with the runner's store, after those of the overlay. It answers or requests. */
	while (!is_requested() && __atomic_load_n(&shared->asked, __ATOMIC_ACQUIRE))
		SYSCALL(futex, &shared->asked, FUTEX_WAIT, instruction,
			&(struct timespec){ .tv_nsec = ANSWER_POLL_NS });
	shared->asked = 0;
	if (shared->overlay.version == worker->overlay_version)
		return false;
	worker->is_spoilt |= !overlay_install();
	return !worker->is_spoilt && overlay_entry(instruction) != instruction;
}

const struct corelend_overlay_point *overlay_point(uintptr_t address)
{
	const struct corelend_loop_overlay *overlay = &worker->shared.overlay;
	const struct corelend_overlay_point *point = NULL;

	for (size_t low = 0, high = overlay->point_count; low < high;) {
		size_t middle = (low + high) / 2;

		if (overlay->points[middle].address > address) {
			high = middle;
		} else {
			point = &overlay->points[middle];
			low = middle + 1;
		}
	}
	return point && (point->address == address || is_generated(address)) ? point : NULL;
}

uintptr_t overlay_entry(uintptr_t instruction)
{
	const struct corelend_loop_overlay *overlay = &worker->shared.overlay;

	for (size_t index = 0; index < overlay->point_count; index++)
		if (overlay->points[index].original == instruction)
			return overlay->points[index].address;
	return instruction;
}

bool overlay_leave(ucontext_t *context)
{
	greg_t *registers = context->uc_mcontext.gregs;
	const struct corelend_overlay_point *point = overlay_point(registers[REG_RIP]);

	if (!point)
		return true;
	if (point->kind == CORELEND_POINT_BUSY)
		return false;
	if (point->scratch) {
		/* Its bytes may be marked as written already. */
		if (bytes_origin(registers[point->saved[1]]))
			return false;
		for (size_t index = 0; index < sizeof(point->saved); index++)
			registers[point->saved[index]] = ((greg_t *)point->scratch)[index];
	}
	registers[REG_RIP] = point->original;
	return true;
}

/* An access is taken back rather than stepped through, since a step hides a watchpoint's trap. */
bool overlay_can_leave(const ucontext_t *context)
{
	const greg_t *registers = context->uc_mcontext.gregs;
	const struct corelend_overlay_point *point = overlay_point(registers[REG_RIP]);

	if (point && point->kind == CORELEND_POINT_SAVED &&
	    !bytes_origin(registers[point->saved[1]]))
		return overlay_is_stoppable(point->original);
	return overlay_is_stoppable(registers[REG_RIP]);
}

bool overlay_is_stoppable(uintptr_t address)
{
	const struct corelend_loop_overlay *overlay = &worker->shared.overlay;
	const struct corelend_overlay_point *point = overlay_point(address);

	if (point && point->kind != CORELEND_POINT_START && point->kind != CORELEND_POINT_EXIT)
		return false;
	for (size_t index = 0; index < overlay->unstoppable_count; index++)
		if (overlay->unstoppable[index] == (point ? point->original : address))
			return false;
	return true;
}

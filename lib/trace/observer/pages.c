// SPDX-License-Identifier: MIT
/*
 * Copies in the program's pages as a call faults on them, and finds which bytes were its inputs.
 * It draws the line where a worker does. A page is an input as a whole, unless it has changed
 * lately. Such a page stays inaccessible, and has a second mapping, its shadow: an instruction with
 * a fixed address is pointed there once, and any other is single-stepped, up to a budget.
 */
#include <sys/mman.h>

#include "lib/base/decode.h"
#include "lib/base/frozen_copy.h"
#include "lib/trace/observer/history.h"

/* 64 MiB, as for a worker. */
#define MOST_PAGES 16384

/* For one call. A step takes some 10 microseconds. */
#define MOST_BYTE_TRACKED 16
#define MOST_STEPS_A_PAGE 64
#define MOST_PATCHES 1024

/* Code and frozen copies are fetched in pieces of this size, and kept, up to a total. */
#define KEPT_PIECE_BYTES (1 * MIB)
#define MOST_KEPT_PIECES 4096

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define TRAP_FLAG 0x100
#define FAULT_WAS_FETCH 0x10

/**
 * struct open_page - a page that the present call has touched
 * @address: where it is
 * @shadow: its second mapping, or 0
 * @history: what is known of it
 * @closed: each access still faults
 * @stepping: it is accessible for the one instruction that is being stepped
 * @writable: the program may write to it
 * @steps: how many accesses were stepped
 * @inputs: the bytes that were read before they were written
 * @outputs: those that were written before they were read
 */
struct open_page {
	uintptr_t address;
	uintptr_t shadow;
	struct page_history *history;
	bool closed;
	bool stepping;
	bool writable;
	uint32_t steps;
	struct byte_set inputs;
	struct byte_set outputs;
};

struct patch {
	uintptr_t field;
	int32_t offset;
};

static struct mappings mappings = { .descriptor = OBSERVER_MAPS };
static struct open_page pages[MOST_PAGES], *byte_tracked[MOST_BYTE_TRACKED];
static struct page originals[MOST_PAGES];
static struct patch patches[MOST_PATCHES];
static size_t page_count, byte_tracked_count, patch_count, kept_pieces;

static void keep(uintptr_t address, const struct mapping *mapping)
{
	uintptr_t piece = address & ~(KEPT_PIECE_BYTES - 1), start = larger(piece, mapping->start);
	size_t size = smaller(piece + KEPT_PIECE_BYTES, mapping->end) - start;

	kept_pieces++;
	/* Code stays writable, for the patches. */
	if (!map_zeroes(start, size, (int)mapping->protection | PROT_WRITE) ||
	    fetch((void *)start, start, size) <= address - start)
		abandon(TRACE_NO_RETURN);
	if (mapping->protection & PROT_EXEC)
		stubs_install(start, start + size);
}

static bool is_frozen(const struct mapping *mapping)
{
	size_t bytes = 0;

	return mapping->protection == PROT_READ &&
	       fetch(&bytes, mapping->start + offsetof(struct frozen_copy, bytes), sizeof(bytes)) &&
	       bytes == mapping->end - mapping->start;
}

/* Maps the page twice, the second time within reach of a 32-bit offset, and closes the first. */
static bool map_with_shadow(struct open_page *page)
{
	uintptr_t shadow = page->address + (page->address < USER_SPACE_END - GIB ? GIB : -GIB);
	struct mapping taken;

	if (byte_tracked_count == MOST_BYTE_TRACKED || mappings_find(&mappings, shadow, &taken) ||
	    SYSCALL(mmap, shadow, PAGE_BYTES, READ_WRITE,
		    MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1) < 0)
		return false;
	page->shadow = shadow;
	page->closed = true;
	byte_tracked[byte_tracked_count++] = page;
	copy_bytes((void *)shadow, &originals[page - pages], PAGE_BYTES);
	if (SYSCALL(mremap, shadow, 0, PAGE_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, page->address) <
		    0 ||
	    SYSCALL(mprotect, page->address, PAGE_BYTES, PROT_NONE))
		abandon(TRACE_UNOBSERVED);
	return true;
}

static struct open_page *open_page(uintptr_t address, const struct mapping *mapping)
{
	struct open_page *page = &pages[page_count];
	struct page *original = &originals[page_count];

	if (page_count == MOST_PAGES)
		abandon(TRACE_TOO_LARGE);
	/* The second fails for a store to a read-only page that is open already. */
	if (!fetch(original, address, PAGE_BYTES) || !map_zeroes(address, PAGE_BYTES, READ_WRITE))
		abandon(TRACE_NO_RETURN);
	fill_bytes(page, 0, sizeof(*page));
	page->address = address;
	page->writable = mapping->protection & PROT_WRITE;
	page->history = history_open(address, mapping, original);
	if (!page->history) {
		SYSCALL(munmap, address, PAGE_BYTES);
		abandon(TRACE_UNOBSERVED);
	}
	page_count++;
	if (page->writable && history_changes_often(page->history) && map_with_shadow(page))
		return page;
	copy_bytes((void *)address, original, PAGE_BYTES);
	if (!page->writable)
		SYSCALL(mprotect, address, PAGE_BYTES, PROT_READ);
	return page;
}

static void note_access(struct open_page *page, size_t start, size_t end, bool is_plain_store)
{
	struct byte_set *set = is_plain_store ? &page->outputs : &page->inputs;
	const struct byte_set *other = is_plain_store ? &page->inputs : &page->outputs;
	struct byte_set range = { 0 };

	byte_set_add(&range, start, end);
	for (size_t word = 0; word < PAGE_BYTES / 64; word++)
		set->bits[word] |= range.bits[word] & ~other->bits[word];
}

/* From here on its accesses are not seen, so all that was not overwritten is an input. */
static void open_wide(struct open_page *page)
{
	for (size_t word = 0; word < PAGE_BYTES / 64; word++)
		page->inputs.bits[word] = ~page->outputs.bits[word];
	if (page->closed)
		SYSCALL(mprotect, page->address, PAGE_BYTES, READ_WRITE);
	page->closed = false;
}

/* @field is the instruction's offset from its own end, which an immediate may follow. */
static bool point_at_shadow(const struct open_page *page, uintptr_t field, size_t width)
{
	const size_t longest_immediate = 4;
	int32_t offset = 0;
	uintptr_t target;
	int64_t moved;

	copy_bytes(&offset, (void *)field, sizeof(offset));
	target = field + sizeof(offset) + offset;
	moved = offset + (int64_t)(page->shadow - page->address);
	if (patch_count == MOST_PATCHES || moved != (int32_t)moved ||
	    target - page->address > PAGE_BYTES - width - longest_immediate)
		return false;
	patches[patch_count++] = (struct patch){ field, offset };
	copy_bytes((void *)field, &moved, sizeof(offset));
	return true;
}

static void track_access(struct open_page *page, uintptr_t address, greg_t *registers)
{
	const uint8_t *code = (const uint8_t *)registers[REG_RIP];
	size_t start = address % PAGE_BYTES, fill = decode_fill(code) * registers[REG_RCX];
	struct access access;

	if (fill) {
		uintptr_t first = larger(registers[REG_RDI], page->address);

		note_access(page, first - page->address, registers[REG_RDI] + fill - page->address,
			    true);
	}
	if (fill || !page->closed || !decode_access(code, &access)) {
		open_wide(page);
		return;
	}
	note_access(page, access.exact ? start : start - smaller(start, access.width - 1),
		    start + access.width, access.move == MOVE_STORE);
	if (access.displacement &&
	    point_at_shadow(page, (uintptr_t)code + access.displacement, access.width))
		return;
	if (++page->steps > MOST_STEPS_A_PAGE) {
		open_wide(page);
		return;
	}
	page->stepping = true;
	registers[REG_EFL] |= TRAP_FLAG;
	SYSCALL(mprotect, page->address, PAGE_BYTES, READ_WRITE);
}

void pages_fault(uintptr_t address, ucontext_t *context)
{
	greg_t *registers = context->uc_mcontext.gregs;
	bool is_fetch = registers[REG_ERR] & FAULT_WAS_FETCH;
	struct mapping mapping;

	for (size_t index = 0; !is_fetch && index < byte_tracked_count; index++) {
		if (byte_tracked[index]->address == page_of(address)) {
			track_access(byte_tracked[index], address, registers);
			return;
		}
	}
	if (!mappings_find(&mappings, address, &mapping) || !(mapping.protection & PROT_READ) ||
	    (is_fetch && !(mapping.protection & PROT_EXEC)))
		abandon(TRACE_NO_RETURN);
	if (mapping.start == question.vdso)
		abandon(TRACE_CLOCK);
	if ((mapping.protection & MAPPING_SHARED) || mapping.protection == (READ_WRITE | PROT_EXEC))
		abandon(TRACE_SHARED_MEMORY);
	if ((mapping.protection & PROT_EXEC) || is_frozen(&mapping))
		keep(address, &mapping);
	else
		track_access(open_page(page_of(address), &mapping), address, registers);
}

bool pages_end_step(ucontext_t *context)
{
	bool was_stepping = context->uc_mcontext.gregs[REG_EFL] & TRAP_FLAG;

	for (size_t index = 0; index < byte_tracked_count; index++) {
		if (byte_tracked[index]->stepping && byte_tracked[index]->closed)
			SYSCALL(mprotect, byte_tracked[index]->address, PAGE_BYTES, PROT_NONE);
		byte_tracked[index]->stepping = false;
	}
	context->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
	return was_stepping;
}

/* The writes of a call that was cut short are left to be found, with the gap's, before the next. */
static void close_page(const struct open_page *page, struct footprint *footprint)
{
	const struct page *contents = (const struct page *)(page->shadow ?: page->address);

	history_read(page->history, &page->inputs, footprint);
	if (page->writable && !pages_equal(contents, &originals[page - pages])) {
		footprint->written_pages++;
		if (!footprint->obstacle)
			history_write(page->history, &originals[page - pages], contents);
	}
	SYSCALL(munmap, page->address, PAGE_BYTES);
	if (page->shadow)
		SYSCALL(munmap, page->shadow, PAGE_BYTES);
}

void pages_finish(struct footprint *footprint)
{
	for (size_t index = 0; index < page_count; index++)
		close_page(&pages[index], footprint);
	while (patch_count--)
		copy_bytes((void *)patches[patch_count].field, &patches[patch_count].offset,
			   sizeof(patches->offset));
	page_count = byte_tracked_count = patch_count = mappings.count = 0;
	/* A crash may come of code that the program has since replaced. */
	if (footprint->obstacle == TRACE_NO_RETURN || kept_pieces > MOST_KEPT_PIECES) {
		unmap_outside();
		kept_pieces = 0;
	}
}

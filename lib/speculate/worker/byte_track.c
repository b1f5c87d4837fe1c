// SPDX-License-Identifier: MIT
/*
 * Watched pages start from the contents that the program predicted, and can be tracked by the
 * byte, so that a call may read one variable while the program changes its neighbour.
 *
 * Such a page stays inaccessible. Each access faults, is recorded, and is emulated or
 * single-stepped. An instruction with a fixed address, as for a global or the GOT, is instead
 * pointed once at a second mapping of the page, its shadow. Its bytes then count for every job.
 *
 * Invariant: the call can reach no byte of a watched page that is not in the page's mask.
 */
#include <sys/mman.h>

#include "lib/base/decode.h"
#include "lib/speculate/worker/internal.h"

#define TRAP_FLAG 0x100

/* A page that used up its steps is left open for this many jobs, so that few pay for trying. */
#define COARSE_JOBS 32

/* In emulated moves. */
#define SINGLE_STEP_COST 6

#define READ_WRITE (PROT_READ | PROT_WRITE)

int byte_track_index(uintptr_t address)
{
	for (int index = 0; index < WATCHED_PAGES; index++)
		if (worker->state.watched[index].address == page_of(address) && page_of(address))
			return index;
	return -1;
}

static bool map_copies(uintptr_t address, int first, int count, int protection, int placement)
{
	return SYSCALL(mmap, address, count * PAGE_BYTES, protection, MAP_SHARED | placement,
		       worker_origin.mailbox_file,
		       offsetof(struct mailbox, watched) + first * PAGE_BYTES) >= 0;
}

static struct page *shadow_of(int index)
{
	return (struct page *)process_info.shadows[0] + index;
}

static void protect(const struct watched_page *page, int protection)
{
	if (SYSCALL(mprotect, page->address, PAGE_BYTES, protection))
		worker_end();
}

static void set_open(struct watched_page *page, bool open)
{
	if (page->open != open)
		protect(page, open ? READ_WRITE : PROT_NONE);
	page->open = open;
}

static bool is_empty(const struct byte_mask *mask)
{
	const memory_word *words = (const memory_word *)mask;
	uint64_t any = 0;

	for (size_t word = 0; word < sizeof(*mask) / sizeof(*words); word++)
		any |= words[word];
	return !any;
}

static bool map_shadows(void)
{
	for (int area = 0; area < SHADOW_AREAS; area++)
		if (process_info.shadows[area] && !map_copies(process_info.shadows[area], 0,
							      WATCHED_PAGES, READ_WRITE, MAP_FIXED))
			return false;
	worker->state.has_shadows = true;
	return true;
}

/* All the old pages go before any new one comes, since one may have moved to another place. */
static bool rearrange(const struct job *job)
{
	struct watched_page *watched = worker->state.watched;
	uint32_t changed = 0;

	for (int index = 0; index < WATCHED_PAGES; index++) {
		struct watched_page *page = &watched[index];

		if (page->epoch == job->watched_epochs[index])
			continue;
		changed |= 1U << index;
		if (!is_empty(&page->patched))
			pages_close_patched();
		if (page->address && SYSCALL(munmap, page->address, PAGE_BYTES))
			return false;
		fill_bytes(page, 0, sizeof(*page));
		page->epoch = job->watched_epochs[index];
	}
	for (int index = 0; index < WATCHED_PAGES; index++) {
		if (!(changed & 1U << index) || !job->watched[index])
			continue;
		pages_close_range(job->watched[index], PAGE_BYTES);
		if (map_copies(job->watched[index], index, 1, PROT_NONE, MAP_FIXED_NOREPLACE))
			watched[index].address = job->watched[index];
	}
	return true;
}

static void end_step(void)
{
	for (int index = 0; index < WATCHED_PAGES; index++)
		if ((worker->state.stepping & 1U << index) && !worker->state.watched[index].open)
			protect(&worker->state.watched[index], PROT_NONE);
}

bool byte_track_prepare(void)
{
	struct worker_state *state = &worker->state;

	/* The last call may have ended in the middle of a step. */
	if (state->failure)
		end_step();
	state->stepping = 0;
	if (!(state->has_shadows || map_shadows()) || !rearrange(state->job))
		return false;
	for (int index = 0; index < WATCHED_PAGES; index++) {
		struct watched_page *page = &state->watched[index];

		if (!page->address)
			continue;
		copy_bytes(shadow_of(index), &state->job->images[index], PAGE_BYTES);
		copy_bytes(&state->report->masks[index], &page->patched, sizeof(page->patched));
		set_open(page,
			 !(state->job->byte_tracked & 1U << index) || page->coarse_jobs ||
				 (page->pointed_at && !(state->job->changes_often & 1U << index)));
		page->coarse_jobs -= page->coarse_jobs > 0;
		fill_bytes(&state->report->blanks[index], 0, sizeof(struct byte_mask));
	}
	worker->scratch.steps = 0;
	return true;
}

/* Does what the program is expected to do before the job's next call. */
void byte_track_advance(void)
{
	struct call_scratch *scratch = &worker->scratch;
	const struct job *job = worker->state.job;

	if (!scratch->call)
		return;
	for (uint32_t at = job->calls[scratch->call - 1].patches_end;
	     at < job->calls[scratch->call].patches_end; at++) {
		const struct patch *patch = &job->patches[at];

		if (!scratch->has_latest[patch->page])
			copy_bytes(&scratch->latest[patch->page], &job->images[patch->page],
				   PAGE_BYTES);
		scratch->has_latest[patch->page] = true;
		apply_patch(patch, scratch->latest);
		apply_patch(patch, shadow_of(0));
	}
}

static void mark(struct byte_mask *mask, size_t start, size_t end)
{
	for (size_t byte = start; byte < smaller(end, PAGE_BYTES); byte++)
		mask->bits[byte / 8] |= 1U << byte % 8;
}

static bool is_marked(const struct byte_mask *mask, size_t byte)
{
	return mask->bits[byte / 8] & 1U << byte % 8;
}

/* For bytes of a closed page that are about to be overwritten. */
static void mark_blank(int index, size_t start, size_t end)
{
	struct report *report = worker->state.report;

	if (!output_is_empty())
		return;
	for (size_t byte = start; byte < end; byte++)
		if (!is_marked(&report->masks[index], byte))
			mark(&report->blanks[index], byte, byte + 1);
}

/* The range may be used heavily from now on, so its pages are opened. */
bool byte_track_blank(uintptr_t start, uintptr_t end, uintptr_t faulted)
{
	bool opened = false;
	for (int index = 0; index < WATCHED_PAGES; index++) {
		struct watched_page *page = &worker->state.watched[index];
		uintptr_t first = larger(start, page->address);
		uintptr_t last = smaller(end, page->address + PAGE_BYTES);

		if (!page->address || page->open || first >= last)
			continue;
		mark_blank(index, first - page->address, last - page->address);
		set_open(page, true);
		opened |= page->address == page_of(faulted);
	}
	return opened;
}

/*
 * An operand that straddles two pages has no one shadow. One that faults at a page's first byte may
 * have begun before it, unless its offset at @field says otherwise even with no immediate after it.
 */
static bool starts_in_page(const struct watched_page *page, uintptr_t field, size_t start)
{
	int32_t offset = 0;

	copy_bytes(&offset, (void *)field, sizeof(offset));
	return start || field + sizeof(offset) + offset >= page->address;
}

/* Points the 32-bit offset at @field to the shadow of watched page @index, if one is in reach. */
static bool point_at_shadow(int index, uintptr_t field)
{
	int32_t offset = 0;

	copy_bytes(&offset, (void *)field, sizeof(offset));
	for (int area = 0; area < SHADOW_AREAS; area++) {
		int64_t moved = offset + (int64_t)(process_info.shadows[area] + index * PAGE_BYTES -
						   worker->state.watched[index].address);

		if (process_info.shadows[area] && moved == (int32_t)moved)
			return pages_patch(field, &moved, sizeof(offset));
	}
	return false;
}

/* A debug trap costs several times a fault, and far more in a virtual machine. */
static void emulate_move(const struct access *access, char *place, greg_t *registers)
{
	static const uint8_t by_number[] = { REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
					     REG_RSI, REG_RDI, REG_R8,	REG_R9,	 REG_R10, REG_R11,
					     REG_R12, REG_R13, REG_R14, REG_R15 };
	greg_t *general = &registers[by_number[access->general]];

	if (access->move == MOVE_LOAD) {
		*general = 0;
		copy_bytes(general, place, access->width);
	} else {
		copy_bytes(place, general, access->width);
	}
	registers[REG_RIP] += access->length;
}

static bool may_step(int index)
{
	const struct job *job = worker->state.job;

	return (job->changes_often & 1U << index) && worker->scratch.steps < job->step_budget;
}

/* Adds @bits, which cover two words from @word on, to a mask in the sealed report. */
static bool add_to_mask(const struct byte_mask *mask, size_t word, unsigned int bits)
{
	const uint8_t *old = &mask->bits[word];
	const uint8_t merged[2] = { old[0] | bits, bits >> 8 ? old[1] | bits >> 8 : 0 };

	return output_write(old, merged, bits >> 8 ? 2 : 1);
}

/* Emulates a plain move through a pointer, and so saves unsealing the state. Returns whether so. */
bool byte_track_emulate(int index, uintptr_t address, ucontext_t *context)
{
	const struct report *report = worker->state.report;
	greg_t *registers = context->uc_mcontext.gregs;
	size_t start = address % PAGE_BYTES;
	unsigned int unmarked = 0;
	struct access access;

	if ((registers[REG_ERR] & FAULT_WAS_FETCH) || !start || !may_step(index) ||
	    !decode_access((const uint8_t *)registers[REG_RIP], &access) || !access.move ||
	    access.displacement || start + access.width > PAGE_BYTES)
		return false;
	for (size_t byte = start; byte < start + access.width; byte++)
		unmarked |= !is_marked(&report->masks[index], byte) << (byte - start / 8 * 8);
	if (unmarked && !add_to_mask(&report->masks[index], start / 8, unmarked))
		return false;
	if (unmarked && access.move == MOVE_STORE && output_is_empty())
		add_to_mask(&report->blanks[index], start / 8, unmarked);
	worker->scratch.steps++;
	emulate_move(&access, (char *)shadow_of(index) + start, registers);
	return true;
}

enum corelend_failure byte_track_fault(int index, uintptr_t address, ucontext_t *context)
{
	struct worker_state *state = &worker->state;
	struct watched_page *page = &state->watched[index];
	greg_t *registers = context->uc_mcontext.gregs;
	size_t start = address % PAGE_BYTES, end;
	struct access access;

	if (page->open || (registers[REG_ERR] & FAULT_WAS_FETCH))
		return CORELEND_FAILURE_FAULT;
	/* On a stack of the program's, an instruction could touch the page in a second place. */
	if (!stack_holds(registers[REG_RSP]) ||
	    !decode_access((const uint8_t *)registers[REG_RIP], &access)) {
		set_open(page, true);
		return CORELEND_FAILURE_NONE;
	}
	end = start + access.width;
	if (!access.exact)
		start -= smaller(start, access.width - 1);
	if (access.move == MOVE_STORE && start && end <= PAGE_BYTES)
		mark_blank(index, start, end);
	mark(&state->report->masks[index], start, end);

	if (access.displacement && end <= PAGE_BYTES &&
	    starts_in_page(page, registers[REG_RIP] + access.displacement, start) &&
	    point_at_shadow(index, registers[REG_RIP] + access.displacement)) {
		mark(&page->patched, start, end);
	} else if (!may_step(index)) {
		page->pointed_at = true;
		page->coarse_jobs = state->job->changes_often & 1U << index ? COARSE_JOBS : 0;
		set_open(page, true);
	} else {
		worker->scratch.steps += SINGLE_STEP_COST;
		if (!(registers[REG_EFL] & TRAP_FLAG))
			state->stepping = 0;
		state->stepping |= 1U << index;
		registers[REG_EFL] |= TRAP_FLAG;
		protect(page, READ_WRITE);
	}
	return CORELEND_FAILURE_NONE;
}

bool byte_track_step_done(ucontext_t *context)
{
	end_step();
	context->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
	return worker->state.stepping;
}

void byte_track_output(struct change_log *log)
{
	for (int index = 0; index < WATCHED_PAGES; index++)
		if (worker->state.watched[index].address)
			output_changes(log, index, worker->state.watched[index].address,
				       shadow_of(index), &worker->state.job->images[index]);
}

void byte_track_report(void)
{
	struct worker_state *state = &worker->state;
	struct report *report = state->report;

	report->touched = 0;
	report->free_to_track = 0;
	for (int index = 0; index < WATCHED_PAGES; index++) {
		if (!state->watched[index].address)
			continue;
		if (state->watched[index].open)
			fill_bytes(&report->masks[index], 0xff, sizeof(struct byte_mask));
		if (is_empty(&report->masks[index]))
			continue;
		report->touched |= 1U << index;
		if (!state->watched[index].open && !worker->scratch.steps)
			report->free_to_track |= 1U << index;
	}
}

// SPDX-License-Identifier: MIT
/*
 * Reports each basic block of code that was built with Clang's SanitizerCoverage. The recorder cuts
 * the blocks into paths.
 *
 * Clang links weak callbacks of its own into the executable, where no library can stand in front
 * of them. So that the flag alone is enough, they are overwritten, in memory, with jumps to ours.
 */
#include <dlfcn.h>
#include <sys/mman.h>

#include "lib/trace/writer.h"
#include "lib/base/units.h"

#define FUNCTION_ALIGNMENT 16

/* A row of the compiler's table. The rows match the guards, one for one. */
struct table_row {
	uintptr_t address;
	uintptr_t flags;
};

#define ROW_STARTS_FUNCTION 1

/* The dynamic linker runs one file's constructors at a time. */
static uint32_t *pending_guards;
static uint32_t places;

static uintptr_t last_frame;

/* A guard holds its block's number plus one, or 0 if the block is not recorded. */
static void reach_block(uint32_t *guard)
{
	uintptr_t frame = (uintptr_t)__builtin_frame_address(0);

	if (!*guard) {
		if (pending_guards)
			writer_note(OMITTED_TABLE);
	} else if (writer_is_recorded(SUBJECT_PATHS)) {
		writer_emit(frame > last_frame ? EVENT_RETURN_TO : EVENT_REACH, *guard - 1);
		last_frame = frame;
	} else {
		writer_omit(SUBJECT_PATHS);
	}
}

static void take_guards(uint32_t *start, uint32_t *end)
{
	pending_guards = start < end && !*start ? start : NULL;
}

static void take_table(const struct table_row *row, const struct table_row *end)
{
	uint32_t *guard = pending_guards;
	uintptr_t bias;

	pending_guards = NULL;
	if (!guard)
		return;
	if (!writer_claim(SUBJECT_PATHS)) {
		writer_omit(SUBJECT_PATHS);
		return;
	}
	for (bias = writer_name_file(guard, true); row < end; row++) {
		writer_emit(row->flags & ROW_STARTS_FUNCTION ? EVENT_DEFINE_ENTRY :
							       EVENT_DEFINE_BLOCK,
			    row->address - bias);
		*guard++ = ++places;
	}
}

#define CALLBACK(name, ours) \
	extern typeof(ours)(name) __attribute__((alias(#ours), visibility("default")))

CALLBACK(__sanitizer_cov_trace_pc_guard, reach_block);
CALLBACK(__sanitizer_cov_trace_pc_guard_init, take_guards);
CALLBACK(__sanitizer_cov_pcs_init, take_table);

/* A callback that is not weak is the program's own, such as a fuzzer's, and must keep running. */
static bool is_default_callback(void *callback)
{
	const ElfW(Sym) *symbol = NULL;
	Dl_info place;

	return dladdr1(callback, &place, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
	       ELF64_ST_BIND(symbol->st_info) == STB_WEAK &&
	       !((uintptr_t)callback % FUNCTION_ALIGNMENT);
}

void take_over_coverage(void)
{
	/* The dynamic linker prefers the executable's definition of each exported name. */
	void *const theirs[] = { __sanitizer_cov_trace_pc_guard,
				 __sanitizer_cov_trace_pc_guard_init, __sanitizer_cov_pcs_init };
	void *const ours[] = { reach_block, take_guards, take_table };
	const size_t count = ARRAY_SIZE(ours);

	if (!(recording->wanted & SUBJECT_PATHS))
		return;
	for (size_t index = 0; index < count; index++)
		if (!is_default_callback(theirs[index]))
			return;
	for (size_t index = 0; index < count; index++) {
		uintptr_t page = page_of((uintptr_t)theirs[index]);

		if (SYSCALL(mprotect, page, PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC))
			return;
		write_jump((uintptr_t)theirs[index], (uintptr_t)ours[index]);
		SYSCALL(mprotect, page, PAGE_BYTES, PROT_READ | PROT_EXEC);
	}
}

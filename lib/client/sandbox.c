// SPDX-License-Identifier: MIT
/*
 * A seccomp filter may kill the program for any system call that it would not have made itself, and
 * asking the kernel whether there is one is such a call. So both questions are settled at load:
 * whether there is a filter, and whether there could ever be one.
 *
 * To install a filter a program needs prctl(), syscall() or a system call instruction, or a way to
 * get more code. Its read-only segments show each of those. A false alarm costs only speed.
 */
#include "lib/client/sandbox.h"

#include <emmintrin.h>
#include <link.h>
#include <stdint.h>

#include "lib/base/syscall_opcode.h"
#include "lib/base/units.h"
#include "lib/client/text.h"

/* Searching this much takes a few milliseconds. A larger program is taken to have the means. */
#define MOST_BYTES_SEARCHED (4 << 20)

/* Every sanitizer has this. They make system calls of their own, and would object to the search. */
extern void __sanitizer_set_report_path(const char *path) __attribute__((weak));

/* These make system calls, but install no filter unless the program asks them to by name. */
static const char *const system_libraries[] = {
	"ld-linux-x86-64.so.",
	"linux-vdso.so.",
	"libc.so.",
	"libm.so.",
	"libgcc_s.so.",
	"libstdc++.so.",
	"libgomp.so.",
	"libitm.so.",
	"libcorelend.so.",
	"libcorelend-tm.so",
	"libcorelend-pools.so",
};

static const char *const functions[] = { "prctl", "syscall", "dlopen", "dlmopen", "mprotect" };

static bool is_system_library(const char *path)
{
	const char *name = text_file_name(path);

	for (size_t index = 0; index < ARRAY_SIZE(system_libraries); index++)
		if (text_after(name, system_libraries[index]))
			return true;
	return false;
}

/* Returns where the first two bytes of @pair next occur, or NULL. */
static const uint8_t *find_pair(const uint8_t *start, const uint8_t *end, const char *pair)
{
	const __m128i first = _mm_set1_epi8(pair[0]), second = _mm_set1_epi8(pair[1]);

	for (; end - start > (ptrdiff_t)sizeof(first); start += sizeof(first)) {
		int found = _mm_movemask_epi8(
			_mm_cmpeq_epi8(_mm_loadu_si128((const void *)start), first) &
			_mm_cmpeq_epi8(_mm_loadu_si128((const void *)(start + 1)), second));

		if (found)
			return start + __builtin_ctz(found);
	}
	for (; end - start >= 2; start++)
		if (start[0] == (uint8_t)pair[0] && start[1] == (uint8_t)pair[1])
			return start;
	return NULL;
}

static bool has_string(const uint8_t *start, const uint8_t *end, const char *string)
{
	for (; (start = find_pair(start, end, string)); start++)
		for (size_t index = 0;
		     start + index < end && start[index] == (uint8_t)string[index]; index++)
			if (!string[index])
				return true;
	return false;
}

static bool names_a_function(const uint8_t *start, size_t size)
{
	for (size_t index = 0; index < ARRAY_SIZE(functions); index++)
		if (has_string(start, start + size, functions[index]))
			return true;
	return false;
}

static bool has_system_call(const uint8_t *start, size_t size)
{
	const uint8_t *end = start + size;

	for (; (start = find_pair(start, end, SYSCALL_OPCODE)); start++)
		if (may_be_system_call(start, end - start))
			return true;
	return false;
}

static int search_object(struct dl_phdr_info *object, size_t size, void *context)
{
	size_t *searched = context;

	if (is_system_library(object->dlpi_name))
		return false;
	for (const ElfW(Phdr) *segment = object->dlpi_phdr;
	     segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
		const uint8_t *start = (const uint8_t *)(object->dlpi_addr + segment->p_vaddr);
		bool is_code = segment->p_flags & PF_X;

		if (segment->p_type != PT_LOAD)
			continue;
		*searched += segment->p_filesz;
		if (*searched > MOST_BYTES_SEARCHED || !(segment->p_flags & PF_R) ||
		    names_a_function(start, segment->p_filesz) ||
		    (is_code && has_system_call(start, segment->p_filesz)))
			return true;
	}
	return false;
}

bool sandbox_is_possible(void)
{
	size_t searched = 0;

	return __sanitizer_set_report_path || dl_iterate_phdr(search_object, &searched);
}

static bool needs_corelend(const ElfW(Dyn) * entries, uintptr_t base)
{
	uintptr_t strings = 0;

	for (const ElfW(Dyn) *entry = entries; entry->d_tag; entry++)
		if (entry->d_tag == DT_STRTAB)
			strings = entry->d_un.d_ptr;
	/* The loader relocates the entry only where it can write. */
	if (strings < base)
		strings += base;
	for (const ElfW(Dyn) *entry = entries; entry->d_tag; entry++)
		if (entry->d_tag == DT_NEEDED &&
		    text_after((const char *)(strings + entry->d_un.d_val), "libcorelend.so"))
			return true;
	return false;
}

static int links_corelend(struct dl_phdr_info *object, size_t size, void *unused)
{
	for (size_t index = 0; index < object->dlpi_phnum; index++)
		if (object->dlpi_phdr[index].p_type == PT_DYNAMIC)
			return !is_system_library(object->dlpi_name) &&
			       needs_corelend((const ElfW(Dyn) *)(object->dlpi_addr +
								  object->dlpi_phdr[index].p_vaddr),
					      object->dlpi_addr);
	return false;
}

bool sandbox_knows_corelend(void)
{
	return dl_iterate_phdr(links_corelend, NULL);
}

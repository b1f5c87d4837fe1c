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

#include <corelend/seccomp.h>
#include <link.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Searching this much takes a few milliseconds. A larger program is taken to have the means. */
#define MOST_BYTES_SEARCHED (4 << 20)

#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))

/* Every sanitizer has this. They make system calls of their own, and would object to the search. */
extern void __sanitizer_set_report_path(const char *path) __attribute__((weak));

/* These make system calls, but install no filter unless the program asks them to by name. */
static const char *const system_libraries[] = {
	"ld-linux-x86-64.so.", "linux-vdso.so.",    "libc.so.",	   "libm.so.",
	"libgcc_s.so.",	       "libstdc++.so.",	    "libgomp.so.", "libitm.so.",
	"libcorelend.so.",     "libcorelend-tm.so",
};

static const char *const functions[] = { "prctl", "syscall", "dlopen", "dlmopen", "mprotect" };

bool sandbox_is_present(void)
{
	int filters = corelend_seccomp_filters();

	return filters && filters != strtol(getenv(CORELEND_ENV_FILTERS) ?: "0", NULL, 10);
}

static bool is_system_library(const char *path)
{
	const char *name = basename(path);

	for (size_t index = 0; index < COUNT_OF(system_libraries); index++)
		if (!strncmp(name, system_libraries[index], strlen(system_libraries[index])))
			return true;
	return false;
}

static bool names_a_function(const uint8_t *start, size_t size)
{
	for (size_t index = 0; index < COUNT_OF(functions); index++)
		if (memmem(start, size, functions[index], strlen(functions[index]) + 1))
			return true;
	return false;
}

/*
 * The opcode's bytes mostly occur inside a displacement, whose high bytes then follow. As
 * instructions those would be an addition to a byte in memory, or invalid.
 */
static bool has_system_call(const uint8_t *start, size_t size)
{
	static const uint8_t opcode[] = { 0x0f, 0x05 };
	const uint8_t *end = start + size;

	while ((start = memmem(start, end - start, opcode, sizeof(opcode)))) {
		start += sizeof(opcode);
		if (end - start < 2 || (start[0] && (start[0] & start[1]) != 0xff))
			return true;
	}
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

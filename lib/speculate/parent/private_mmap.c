// SPDX-License-Identifier: MIT
#include "lib/speculate/parent/private_mmap.h"

#include <sys/mman.h>

#include "lib/base/arch_x86_64.h"
#include "lib/speculate/parent/syscall_detect.h"

/*
 * The kernel hands out addresses far above this range, and a program may count on getting back
 * one that it has just unmapped. The range is only a hint, so nothing in it is ever replaced.
 */
#define PRIVATE_START 0x310000000000UL
#define PRIVATE_BYTES 0x080000000000UL

static void *map(size_t size, int protection, int flags)
{
	static size_t used;
	/* The library's own address carries the layout's randomness over. */
	size_t offset = page_of((uintptr_t)&used) +
			__atomic_fetch_add(&used, round_up(size, MIB) + MIB, __ATOMIC_RELAXED);
	long address = SYSCALL(mmap, PRIVATE_START + offset % PRIVATE_BYTES, size, protection,
			       MAP_PRIVATE | MAP_ANONYMOUS | flags, -1);

	return address < 0 ? NULL : (void *)address;
}

void *private_mmap(size_t size, int protection)
{
	return map(size, protection, MAP_NORESERVE);
}

void *private_mmap_reserved(size_t size)
{
	return map(size, PROT_READ | PROT_WRITE, 0);
}

/* A wrong guess may have looked at it, and a later check must not take it to be still there. */
void private_munmap(const void *memory, size_t size)
{
	syscall_detect_make_call(SYS_munmap, (long)memory, (long)size);
}

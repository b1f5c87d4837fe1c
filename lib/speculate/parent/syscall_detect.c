// SPDX-License-Identifier: MIT
/*
 * Under syscall user dispatch, the kernel reads a selector byte before each system call that is
 * made outside one exempt range, here arch_syscall(). Ours is always zero, which lets the call
 * through, and lies in a page that is not mapped in. So the first such call faults the page in,
 * and mincore() tells of that. No signal is ever raised.
 *
 * Source: Documentation/admin-guide/syscall-user-dispatch.rst in Linux.
 */
#include "lib/speculate/parent/syscall_detect.h"

#include <sys/mman.h>
#include <sys/prctl.h>

#include "lib/speculate/parent/private_mmap.h"
#include "lib/speculate/parent/process_info.h"

/* Never unmapped, since the kernel kills a thread whose selector it cannot read. */
static const volatile char *selector;

static bool installed;

static bool selector_is_absent(void)
{
	unsigned char resident = 1;

	return !SYSCALL(mincore, selector, PAGE_BYTES, &resident) && !(resident & 1);
}

static void drop_selector(void)
{
	SYSCALL(madvise, selector, PAGE_BYTES, MADV_DONTNEED);
}

void syscall_detect_make_call(long number, long first, long second)
{
	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(first), "S"(second)
			 : "rcx", "r11", "memory");
}

static bool catches_system_call(void)
{
	drop_selector();
	syscall_detect_make_call(SYS_getpid, 0, 0);
	return !selector_is_absent();
}

static bool install(void)
{
	selector = selector ?: private_mmap(PAGE_BYTES, PROT_READ);
	return selector &&
	       !SYSCALL(prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON,
			arch_syscall_return, 1, selector) &&
	       catches_system_call();
}

void syscall_detect_arm(void)
{
	if (!process_info.allows_syscall_detect)
		return;
	installed = installed ? catches_system_call() : install();
	process_info.allows_syscall_detect = installed;
	if (installed)
		drop_selector();
}

bool syscall_detect_none_made(void)
{
	return installed && selector_is_absent();
}

void syscall_detect_remove(void)
{
	if (installed)
		SYSCALL(prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF);
	installed = false;
}

void syscall_detect_trigger(void)
{
	if (selector)
		(void)*selector;
}

// SPDX-License-Identifier: MIT
#include "lib/tm/rtm.h"

#include <cpuid.h>
#include <immintrin.h>

#include "lib/tm/system.h"

/* CPUID leaf 7, EDX: microcode has turned RTM off, and XBEGIN always aborts. */
#define RTM_ALWAYS_ABORT (1 << 11)

/* Empty transactions tried. They abort only on an interrupt, unless RTM is forced to abort. */
#define PROBES 64

__attribute__((target("rtm"))) uint32_t tm_rtm_begin(const uint32_t *lock)
{
	uint32_t status = _xbegin();

	if (status == _XBEGIN_STARTED && load_relaxed(lock))
		_xabort(0xff);
	return status;
}

__attribute__((target("rtm"))) void tm_rtm_commit(void)
{
	_xend();
}

static bool probe(void)
{
	unsigned int eax, ebx, ecx, edx;
	const uint32_t lock = 0;

	if (!__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) || !(ebx & bit_RTM) ||
	    edx & RTM_ALWAYS_ABORT)
		return false;
	for (int attempt = 0; attempt < PROBES; attempt++) {
		if (tm_rtm_begin(&lock) == TM_RTM_STARTED) {
			tm_rtm_commit();
			return true;
		}
	}
	return false;
}

bool tm_rtm_usable(void)
{
	static enum {
		UNKNOWN,
		USABLE,
		UNUSABLE
	} verdict;

	if (load_relaxed(&verdict) == UNKNOWN)
		compare_and_swap(&verdict, UNKNOWN, probe() ? USABLE : UNUSABLE);
	return load_relaxed(&verdict) == USABLE;
}

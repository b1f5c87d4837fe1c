/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/* Intel's Restricted Transactional Memory, as the runtime uses it and the agent checks it. */
#ifndef _UAPI_CORELEND_RTM_H
#define _UAPI_CORELEND_RTM_H

#include <cpuid.h>
#include <immintrin.h>
#include <stdbool.h>
#include <stdint.h>

/* CPUID leaf 7, EDX: microcode has turned RTM off, and XBEGIN always aborts. */
#define CORELEND_RTM_ALWAYS_ABORT (1 << 11)

/*
 * Takes CPUID leaf 1's EAX. An erratum breaks RTM on Haswell, but for the Xeon E7 v3, and nothing
 * shows whether microcode has dealt with it. GCC's libitm refuses the same parts.
 */
static inline bool corelend_rtm_has_erratum(uint32_t signature)
{
	uint32_t family = signature >> 8 & 0xf, stepping = signature & 0xf;
	uint32_t model = (signature >> 12 & 0xf0) | (signature >> 4 & 0xf);

	return family == 6 &&
	       (model == 0x3c || model == 0x45 || model == 0x46 || (model == 0x3f && stepping < 4));
}

static inline bool corelend_cpu_has_rtm_erratum(void)
{
	unsigned int eax, ebx, ecx, edx;

	return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && corelend_rtm_has_erratum(eax);
}

/* Unless this holds, the instructions may fault, or an emulator may ignore them. */
static inline bool corelend_cpu_has_rtm(void)
{
	unsigned int eax, ebx, ecx, edx;

	return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && ebx & bit_RTM &&
	       !(edx & CORELEND_RTM_ALWAYS_ABORT) && !corelend_cpu_has_rtm_erratum();
}

/* As _xbegin(), for a transaction that has found *@lock to be 0. If it is not, that aborts. */
__attribute__((target("rtm"))) static inline uint32_t corelend_rtm_begin(const uint32_t *lock)
{
	uint32_t status = _xbegin();

	if (status == _XBEGIN_STARTED && __atomic_load_n(lock, __ATOMIC_RELAXED))
		_xabort(0xff);
	return status;
}

__attribute__((target("rtm"))) static inline void corelend_rtm_commit(void)
{
	_xend();
}

#endif

// SPDX-License-Identifier: MIT
/* Source: the Intel 64 and IA-32 Software Developer's Manual, vol. 1, ch. 13, and vol. 2. */
#include "lib/speculate/shared/processor.h"

#include <asm/hwcap2.h>
#include <asm/prctl.h>
#include <asm/processor-flags.h>
#include <cpuid.h>

/*
 * A mode holds what matters of x87 (0), SSE (1) and the keys (9). Any call may clobber the
 * registers of AVX (2), AVX-512 (5 to 7) and APX (19). That leaves MPX, AMX and whatever comes
 * later.
 */
#define HANDLED_COMPONENTS 0x802e7ULL

/* In EAX of CPUID leaf 13, subleaf 1. */
#define REPORTS_COMPONENTS_IN_USE 0x4

#define SYSTEM_FLAGS (X86_EFLAGS_TF | X86_EFLAGS_DF | X86_EFLAGS_NT | X86_EFLAGS_AC | X86_EFLAGS_ID)

/* The exception flags, the stack fault and their summary; not the condition codes. */
#define X87_FLAGS 0xff

enum extended_register {
	COMPONENTS_ENABLED,
	COMPONENTS_IN_USE
};

static uint64_t read_extended_register(enum extended_register number)
{
	uint32_t low, high;

	__asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(number));
	return (uint64_t)high << 32 | low;
}

struct processor processor_detect(unsigned long capabilities)
{
	struct processor processor = { .has_base_instructions = capabilities & HWCAP2_FSGSBASE };
	unsigned int eax, ebx, ecx, edx;

	processor.has_keys = __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ecx & bit_OSPKE);
	/* Every processor with a component beyond the handled ones reports which are in use. */
	if (__get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_OSXSAVE) &&
	    __get_cpuid_count(13, 1, &eax, &ebx, &ecx, &edx) && (eax & REPORTS_COMPONENTS_IN_USE))
		processor.uncopied_components = read_extended_register(COMPONENTS_ENABLED) &
						~HANDLED_COMPONENTS;
	return processor;
}

bool processor_has_uncopied_state(const struct processor *processor)
{
	uint32_t ds, es, fs, gs;

	__asm__ volatile("mov %%ds, %0; mov %%es, %1; mov %%fs, %2; mov %%gs, %3"
			 : "=r"(ds), "=r"(es), "=r"(fs), "=r"(gs));
	return (ds | es | fs | gs) || (__builtin_ia32_readeflags_u64() & SYSTEM_FLAGS) ||
	       (processor->uncopied_components &&
		(read_extended_register(COMPONENTS_IN_USE) & processor->uncopied_components));
}

struct processor_mode processor_read_mode(const struct processor *processor)
{
	struct processor_mode mode = { .uncopied = processor_has_uncopied_state(processor) };

	__asm__ volatile("stmxcsr %0; fnstcw %1; fnstsw %2"
			 : "=m"(mode.mxcsr), "=m"(mode.x87_control), "=m"(mode.x87_flags));
	mode.x87_flags &= X87_FLAGS;
	if (processor->has_keys)
		__asm__ volatile("rdpkru" : "=a"(mode.key_rights) : "c"(0) : "rdx");
	if (processor->has_base_instructions) {
		__asm__ volatile("rdfsbase %0; rdgsbase %1"
				 : "=r"(mode.fs_base), "=r"(mode.gs_base));
	} else {
		SYSCALL(arch_prctl, ARCH_GET_FS, &mode.fs_base);
		SYSCALL(arch_prctl, ARCH_GET_GS, &mode.gs_base);
	}
	return mode;
}

void processor_write_mode(const struct processor *processor, const struct processor_mode *mode)
{
	uint32_t environment[7] = { mode->x87_control, mode->x87_flags, 0xffff };

	__asm__ volatile("fnclex; fldenv %0; ldmxcsr %1" : : "m"(environment), "m"(mode->mxcsr));
	if (processor->has_base_instructions) {
		__asm__ volatile("wrfsbase %0; wrgsbase %1"
				 :
				 : "r"(mode->fs_base), "r"(mode->gs_base)
				 : "memory");
	} else {
		SYSCALL(arch_prctl, ARCH_SET_FS, mode->fs_base);
		SYSCALL(arch_prctl, ARCH_SET_GS, mode->gs_base);
	}
	if (processor->has_keys)
		processor_write_key_rights(mode->key_rights);
}

/* It is F3, perhaps a REX prefix, 0F C7, and a byte from F8 up. */
bool processor_may_name_cpu(const uint8_t code[PAGE_BYTES])
{
	if (code[0] == 0xc7 && code[1] >= 0xf8)
		return true;
	for (size_t at = 0; at + 1 < PAGE_BYTES; at++)
		if (code[at] == 0x0f && code[at + 1] == 0xc7 &&
		    (at + 2 == PAGE_BYTES || code[at + 2] >= 0xf8) &&
		    (at < 2 || code[at - 1] == 0xf3 || code[at - 2] == 0xf3))
			return true;
	return false;
}

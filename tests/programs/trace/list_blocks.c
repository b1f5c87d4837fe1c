// SPDX-License-Identifier: MIT
/* Coverage callbacks of a program's own, which list each block's offset in its function. */
#include <stdint.h>
#include <stdio.h>

void __sanitizer_cov_trace_pc_guard_init(uint32_t *start, uint32_t *end);
void __sanitizer_cov_pcs_init(const uintptr_t *row, const uintptr_t *end);
void __sanitizer_cov_trace_pc_guard(const uint32_t *guard);

static uint32_t *guards;

void __sanitizer_cov_trace_pc_guard_init(uint32_t *start, uint32_t *end)
{
	guards = start;
}

void __sanitizer_cov_pcs_init(const uintptr_t *row, const uintptr_t *end)
{
	for (uintptr_t entry = 0; row < end; row += 2) {
		entry = row[1] ? row[0] : entry;
		*guards++ = row[0] - entry;
	}
}

void __sanitizer_cov_trace_pc_guard(const uint32_t *guard)
{
	fprintf(stderr, "%+d\n", (int32_t)*guard);
}

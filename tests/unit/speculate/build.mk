# SPDX-License-Identifier: MIT

# This test supplies the system calls.
$(BUILD)/tests/unit/speculate/affinity: $(call objects,lib/speculate/parent/affinity.c)
$(BUILD)/tests/sanitized/speculate/affinity: $(call sanitized_objects,lib/speculate/parent/affinity.c)

PROCESSOR_SOURCES := lib/base/arch_x86_64.S lib/speculate/api/direct_requests.c lib/speculate/shared/processor.c
$(BUILD)/tests/unit/speculate/processor: $(call objects,$(PROCESSOR_SOURCES))
$(BUILD)/tests/sanitized/speculate/processor: $(call sanitized_objects,$(PROCESSOR_SOURCES))

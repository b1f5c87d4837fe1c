# SPDX-License-Identifier: MIT

# This test supplies the system calls.
$(BUILD)/tests/unit/speculate/affinity: $(call objects,lib/speculate/affinity.c)
$(BUILD)/tests/sanitized/speculate/affinity: $(call sanitized_objects,lib/speculate/affinity.c)

PROCESSOR_SOURCES := $(addprefix lib/speculate/,direct_requests.c machine.S processor.c)
$(BUILD)/tests/unit/speculate/processor: $(call objects,$(PROCESSOR_SOURCES))
$(BUILD)/tests/sanitized/speculate/processor: $(call sanitized_objects,$(PROCESSOR_SOURCES))

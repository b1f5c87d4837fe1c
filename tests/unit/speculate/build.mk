# SPDX-License-Identifier: MIT

# This test supplies the system calls.
$(BUILD)/tests/unit/speculate/affinity: $(call objects,lib/speculate/affinity.c)
$(BUILD)/tests/sanitized/speculate/affinity: $(call sanitized_objects,lib/speculate/affinity.c)

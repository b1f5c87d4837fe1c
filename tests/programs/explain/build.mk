# SPDX-License-Identifier: MIT

TEST_NEEDS += $(BUILD)/tests/explain/mixed

$(BUILD)/tests/explain/mixed: private PART_LIBS = $(LINK_CORELEND)
$(BUILD)/tests/explain/mixed: $(call objects,tests/programs/explain/mixed.c) $(LIBCORELEND)
	$(link)

TEST_NEEDS += $(BUILD)/tests/explain/renumber

$(BUILD)/tests/explain/renumber: $(call objects,tests/programs/explain/renumber.c)
	$(link)

# SPDX-License-Identifier: MIT
# Programs that test the transactional-memory runtime. Like users' programs, they link libitm.

TM_TESTS := $(BUILD)/tests/tm
TM_TEST_PROGRAMS := $(addprefix $(TM_TESTS)/,actions backends cancel clones fork handlers_host \
		      handoff host huge mixed privatization sandbox sandbox-raw threads \
		      torture waiting widths)
TEST_NEEDS += $(TM_TEST_PROGRAMS) $(addprefix $(TM_TESTS)/,early.so exceptions exceptions.so handlers.so \
	      plugin.so sandbox-linked sandbox-openmp steer.so wrappers.so)

$(BUILD)/obj/tests/programs/tm/%.o: PART_CFLAGS += $(TM_FLAGS) -fPIC -fno-lto -Wno-clobbered

$(TM_TESTS)/backends $(TM_TESTS)/steer.so: private PART_LIBS = $(LINK_CORELEND)

$(TM_TEST_PROGRAMS): $(TM_TESTS)/%: $(call objects,tests/programs/tm/%.c) | $(LIBCORELEND)
	$(call link,$(TM_FLAGS))

$(call objects,tests/programs/tm/sandbox-raw.c): tests/programs/tm/sandbox.c
	$(call compile,-DRAW_CALLS)

$(call objects,tests/programs/tm/sandbox-openmp.c): tests/programs/tm/sandbox.c
	$(call compile,-fopenmp)

$(TM_TESTS)/sandbox-openmp: $(call objects,tests/programs/tm/sandbox-openmp.c)
	$(call link,-fopenmp)

$(TM_TESTS)/sandbox-linked: private PART_LIBS = -Wl,--no-as-needed $(LINK_CORELEND)
$(TM_TESTS)/sandbox-linked: $(call objects,tests/programs/tm/sandbox-openmp.c) | $(LIBCORELEND)
	$(call link,-fopenmp)

$(TM_TESTS)/early.so: private PART_LIBS = -z initfirst
$(TM_TESTS)/%.so: $(call objects,tests/programs/tm/%.c) | $(LIBCORELEND)
	$(call link,-shared $(TM_FLAGS))

$(TM_TESTS)/exceptions.so: private PART_CFLAGS = -shared -fPIC
$(TM_TESTS)/exceptions $(TM_TESTS)/exceptions.so: tests/programs/tm/exceptions.cc \
						  tests/programs/tm/check.h
	$(call announce,CXX)
	$(Q)$(CXX) -std=gnu++17 -I. $(filter-out %-prototypes,$(WARNINGS)) -Wno-clobbered -O2 -g \
		$(TM_FLAGS) $(PART_CFLAGS) -pthread -o $@ $<

$(BUILD)/lint/tests/programs/tm/exceptions.cc.tidy: PART_TIDY_FLAGS = -std=gnu++17

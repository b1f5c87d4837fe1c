# SPDX-License-Identifier: MIT
# make bench [BENCH='--rounds 3 headlines'] [PEER=path/to/another/libitm.so]

BENCH_COMMON := $(addprefix tools/bench/,measure.c headline.c) tools/eval/support.c
BENCH_SECTIONS := $(addprefix tools/bench/,bench.c handoffs.c overheads.c speculation.c \
		    applications.c transactions.c tuning.c)
TEST_NEEDS += $(BUILD)/bench/demo $(BUILD)/bench/bench

$(BUILD)/bench/demo $(BUILD)/bench/bench: private PART_LIBS = -ljansson -lm

$(BUILD)/bench/demo: $(call objects,tools/bench/demo.c $(BENCH_COMMON))
	$(link)

$(BUILD)/bench/bench: $(call objects,$(BENCH_SECTIONS) $(BENCH_COMMON))
	$(link)

.PHONY: demo bench
demo: all workloads $(BUILD)/bench/demo
	@$(BUILD)/bench/demo $(BUILD)

bench: all workloads $(BUILD)/bench/bench
	@$(BUILD)/bench/bench $(BUILD) $(if $(PEER),--peer '$(PEER)') $(BENCH)

UNCOUNTED := $(BUILD)/bench/uncounted/libitm.so.1
bench: $(UNCOUNTED) $(BUILD)/bench/decision
TEST_NEEDS += $(UNCOUNTED) $(BUILD)/bench/decision

$(BUILD)/obj/uncounted/%.o: %.c
	$(call compile,$(LIBRARY_CFLAGS) -include tools/bench/uncounted.h)

$(UNCOUNTED): private PART_LIBS = $(LINK_CORELEND)
$(UNCOUNTED): $(call objects,$(addprefix uncounted/,$(filter %.c,$(TM_SOURCES))) $(filter %.S,$(TM_SOURCES))) \
	      lib/tm/libitm.map | $(LIBCORELEND)
	$(call link,$(SHARED) -Xlinker --version-script=lib/tm/libitm.map)

OPENMP_BENCH := $(addprefix $(BUILD)/bench/,counting neighbour openmp-job sweeps)
bench: $(OPENMP_BENCH)
TEST_NEEDS += $(OPENMP_BENCH)
$(BUILD)/bench/bench: $(call objects,tools/bench/openmp.c tools/bench/quota.c)

$(BUILD)/bench/counting: private PART_LIBS = $(LINK_CORELEND) -lm
$(BUILD)/bench/counting: $(call objects,tools/bench/counting.c) $(LIBCORELEND)
	$(link)

$(call objects,tools/bench/neighbour.c): PART_CFLAGS += -fopenmp
$(BUILD)/bench/neighbour: private PART_LIBS = -lm
$(BUILD)/bench/neighbour: $(call objects,tools/bench/neighbour.c)
	$(call link,-fopenmp)

$(call objects,tools/bench/sweeps.c): PART_CFLAGS += -fopenmp
$(BUILD)/bench/sweeps: $(call objects,tools/bench/sweeps.c)
	$(call link,-fopenmp)

$(BUILD)/bench/openmp-job: tools/bench/openmp-job
	$(Q)install -D $< $@

FIXED_RULE := $(BUILD)/bench/fixed-rule
$(FIXED_RULE): private PART_LIBS = $(LOOP_CODE_LIBS) $(COMMON_LIBS)
$(FIXED_RULE): $(call objects,$(RUNNER_SOURCES) tools/bench/fixed_rule.c) $(COMMON_ARCHIVE)
	$(call link,-Xlinker --wrap=loop_choose -Xlinker --wrap=loop_prefers_inner)
TEST_NEEDS += $(FIXED_RULE)

bench: loop-jobs $(FIXED_RULE)
$(BUILD)/bench/bench: $(call objects,tools/bench/loops.c)

bench: pool-jobs
$(BUILD)/bench/bench: $(call objects,tools/bench/pools.c tools/bench/copies.c)

MODULE_BENCH := $(addprefix $(BUILD)/bench/,switches counting-guest)
bench: $(MODULE_BENCH)
TEST_NEEDS += $(MODULE_BENCH)
$(BUILD)/bench/bench: $(call objects,tools/bench/module.c)

$(BUILD)/bench/switches: private PART_LIBS = $(LINK_CORELEND)
$(BUILD)/bench/switches: $(call objects,tools/bench/switches.c tools/corelend/watch/tsx.c) $(COMMON_ARCHIVE) $(LIBCORELEND)
	$(link)

# counting-guest KERNEL CPUS MEASUREMENT. Slab debugging would double what the agent costs.
$(BUILD)/bench/counting-guest: tools/bench/build.mk
	$(call announce,GEN)
	$(Q)printf '#!/bin/sh\nexec %s --kernel $$1 --cpus $$2 --count-instructions %s -- %s $$3\n' \
		'$(CURDIR)/tools/guest' '--append slub_debug=-' \
		'$(CURDIR)/tools/bench/module-guest' >$@ && chmod +x $@

bench: $(BUILD)/bench/observing-guest $(BUILD)/tests/selftests/load
$(BUILD)/bench/bench: $(call objects,tools/bench/observing.c tools/bench/guest_figures.c)

# observing-guest 'GUEST_OPTION...' MEASUREMENT ARGUMENT...
$(BUILD)/bench/observing-guest: tools/bench/build.mk
	$(call announce,GEN)
	$(Q)printf '#!/bin/sh\noptions=$$1; shift\nexec %s --cpus 6 $$options -- %s "$$@"\n' \
		'$(CURDIR)/tools/guest' '$(CURDIR)/tools/bench/observe-guest' >$@ && chmod +x $@

bench: $(BUILD)/bench/many_clients $(BUILD)/bench/regions
TEST_NEEDS += $(BUILD)/bench/many_clients $(BUILD)/bench/regions
$(BUILD)/bench/bench: $(call objects,tools/bench/agent.c)

$(call objects,tools/bench/regions.c): PART_CFLAGS += -fopenmp
$(BUILD)/bench/regions: $(call objects,tools/bench/regions.c)
	$(call link,-fopenmp)

$(BUILD)/bench/many_clients: private PART_LIBS = $(LINK_CORELEND) -ljansson
$(BUILD)/bench/many_clients: $(call objects,tools/bench/many_clients.c common/process.c common/escape.c) $(LIBCORELEND)
	$(link)

bench: $(BUILD)/bench/spinner $(BUILD)/bench/named-guest
TEST_NEEDS += $(BUILD)/bench/spinner
$(BUILD)/bench/bench: $(call objects,tools/bench/named.c)

$(BUILD)/bench/spinner: $(call objects,tools/bench/spinner.c)
	$(link)

# named-guest KERNEL MEASUREMENT
$(BUILD)/bench/named-guest: tools/bench/build.mk
	$(call announce,GEN)
	$(Q)printf '#!/bin/sh\nexec %s --kernel $$1 --cpus 6 --count-instructions -- %s $$2\n' \
		'$(CURDIR)/tools/guest' '$(CURDIR)/tools/bench/named-guest' >$@ && chmod +x $@

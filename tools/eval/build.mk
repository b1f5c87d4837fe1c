# SPDX-License-Identifier: MIT
# The recommender's offline half. The agent links none of it.

EVAL_SOURCES := $(wildcard tools/eval/*.c tools/matrix/*.c) \
	$(addprefix common/learn/recommend/,hedge.c mixture.c)
EVAL_LIBS := -lcsv -llapacke -lm

# At -O2, GCC vectorises only loops of a known length, and none that may set errno.
$(call objects,$(EVAL_SOURCES)): PART_CFLAGS += -ftree-vectorize -fno-math-errno

# With common/lapack.c, so that it times the agent's BLAS whatever the system's default is.
$(BUILD)/bench/decision: private PART_LIBS = $(EVAL_LIBS)
$(BUILD)/bench/decision: $(call objects,tools/bench/decision.c $(EVAL_SOURCES) common/knobs.c common/spelling.c \
		common/lapack.c $(addprefix common/learn/recommend/,prior.c search.c space.c))
	$(link)

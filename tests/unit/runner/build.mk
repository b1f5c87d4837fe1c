# SPDX-License-Identifier: MIT

UNIT_SOURCES_runner := agent/loops/runner/machine.c agent/loops/runner/reals.c agent/controllers/loops/calls.c \
	$(wildcard common/learn/dispatch/*.c) $(PREDICT_SOURCES)

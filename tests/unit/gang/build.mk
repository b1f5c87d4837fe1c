# SPDX-License-Identifier: MIT

UNIT_SOURCES_gang := $(wildcard common/learn/gang/*.c) agent/gang/tracer/spin.c \
		     $(addprefix common/,cpus.c escape.c process.c transfer.c)
UNIT_LIBS_gang := -lZydis $(COMMON_LIBS)

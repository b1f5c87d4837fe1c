# SPDX-License-Identifier: MIT
# What the runner knows of a program's code. It also needs $(COMMON_ARCHIVE).

LOOP_CODE_SOURCES := $(wildcard agent/loops/runner/code/*.c)
LOOP_CODE_LIBS := -ldw -lelf -lZydis -liberty

# SPDX-License-Identifier: MIT
UNIT_SOURCES_engine := $(addprefix lib/engine/,apply.c arena.c changes.c check.c heap.c)

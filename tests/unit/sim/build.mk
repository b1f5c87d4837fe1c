# SPDX-License-Identifier: MIT

UNIT_SOURCES_sim = $(SIM_NEEDS) tools/sim/calls/values/programs.c
UNIT_LIBS_sim = $(TRACE_LIBS)

# SPDX-License-Identifier: MIT

UNIT_SOURCES_sim = $(SIM_NEEDS)
UNIT_LIBS_sim = $(TRACE_LIBS)

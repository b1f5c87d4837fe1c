# SPDX-License-Identifier: MIT

UNIT_SOURCES_matrix := $(wildcard tools/matrix/*.c)
UNIT_LIBS_matrix := -lcsv

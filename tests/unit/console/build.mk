# SPDX-License-Identifier: MIT

UNIT_SOURCES_console := $(addprefix tools/corelend/,canvas.c doctor_checks.c summary.c top_draw.c \
			top_model.c words.c) \
			$(addprefix agent/,cgroup.c cpu_numbering.c cpus.c escape.c nearest.c process.c)
UNIT_LIBS_console := -lhwloc -ljansson -lz

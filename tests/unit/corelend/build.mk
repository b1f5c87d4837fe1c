# SPDX-License-Identifier: MIT

UNIT_SOURCES_corelend := $(addprefix tools/corelend/,doctor/checks.c run/loop_summary.c \
			 run/pool_summary.c run/summary.c top/canvas.c \
			 top/draw.c top/model.c util/busy.c util/format.c util/style.c watch/tsx.c) \
			 $(addprefix common/,cgroup.c cpu_numbering.c cpus.c escape.c failures.c \
			 proc_stat.c process.c spelling.c)
UNIT_LIBS_corelend := -lhwloc -ljansson -lz

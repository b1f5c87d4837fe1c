# SPDX-License-Identifier: MIT

UNIT_SOURCES_watch := tools/corelend/tsx.c agent/process.c agent/escape.c

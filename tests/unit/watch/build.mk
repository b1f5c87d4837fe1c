# SPDX-License-Identifier: MIT

UNIT_SOURCES_watch := tools/corelend/watch/tsx.c common/process.c common/escape.c

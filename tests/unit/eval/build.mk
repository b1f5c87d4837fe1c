# SPDX-License-Identifier: MIT

UNIT_SOURCES_eval := $(EVAL_SOURCES)
UNIT_LIBS_eval := $(EVAL_LIBS)

# SPDX-License-Identifier: MIT

UNIT_SOURCES_recommend := $(EVAL_SOURCES)
UNIT_LIBS_recommend := $(EVAL_LIBS)

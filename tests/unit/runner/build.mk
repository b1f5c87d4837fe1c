# SPDX-License-Identifier: MIT

UNIT_SOURCES_runner := agent/loops/runner/machine.c common/learn/dispatch/loop_policy.c \
	common/learn/dispatch/q_learning.c common/learn/dispatch/initial_values.c

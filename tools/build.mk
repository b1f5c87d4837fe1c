# SPDX-License-Identifier: MIT

include $(wildcard tools/*/build.mk tools/workloads/*/build.mk)

/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_TESTS_FUZZ_TRACE_H
#define CORELEND_TESTS_FUZZ_TRACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Reads @data with its header put right, and uses the trace. Returns whether there was one. */
bool try_as_trace(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif

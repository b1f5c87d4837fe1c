/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_TESTS_FUZZ_LOOPS_H
#define CORELEND_TESTS_FUZZ_LOOPS_H

#include <stddef.h>
#include <stdint.h>

/* Takes @data as a module in a program's memory. Returns how many sites it has. */
size_t check_module(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif

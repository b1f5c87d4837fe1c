/* SPDX-License-Identifier: MIT */
/* The functions of the program's C and C++ libraries that workers take over, or that a commit calls. */
#ifndef CORELEND_AGENT_LOOPS_RUNNER_LIBC_H
#define CORELEND_AGENT_LOOPS_RUNNER_LIBC_H

#include "agent/loops/runner/rewrite.h"

#define MOST_FUNCTIONS 64
#define MOST_BUFFER_TESTS 8

/**
 * struct libc - where they are
 * @addresses: for a job
 * @function_count: how many of @functions are in use
 * @context_count: so many at their start save or load registers, which matters to totals
 * @functions: those that are taken over
 * @buffer_test_count: how many of @buffer_tests are in use
 * @buffer_tests: those of std::ostream
 * @generators: those that draw from its random generators
 */
struct libc {
	struct corelend_loop_libc addresses;
	size_t function_count, context_count;
	struct function_entry functions[MOST_FUNCTIONS];
	size_t buffer_test_count;
	uintptr_t buffer_tests[MOST_BUFFER_TESTS];
	uintptr_t generators[3];
};

/* NULL unless the program has one copy of glibc, 2.34 or later, which has no allocator hooks. */
const struct libc *libc_find(void);

/* Whether that instruction is in either library. */
bool libc_has(uintptr_t instruction);

/* Whether that instruction is in one of its random generators. */
bool libc_is_generator(uintptr_t instruction);

#endif

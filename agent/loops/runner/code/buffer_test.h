/* SPDX-License-Identifier: MIT */
/* Recognises the test with which an inlined putc_unlocked() or std::streambuf::sputc() begins. */
#ifndef CORELEND_AGENT_LOOPS_RUNNER_CODE_BUFFER_TEST_H
#define CORELEND_AGENT_LOOPS_RUNNER_CODE_BUFFER_TEST_H

#include "agent/loops/runner/code/function.h"

#define LONGEST_OVERFLOW_PATH 8

/**
 * struct buffer_test - a load of a stream's write pointer, which only asks whether there is room
 * @stream: the register that points to the stream
 * @pointer: and the one that is loaded
 * @path_length: how many of @path are in use
 * @path: the instructions that run if the buffer is full, up to the call that passes the byte on
 * @is_virtual: that call is of a C++ stream, and writes out the buffer even if it is not full
 */
struct buffer_test {
	ZydisRegister stream, pointer;
	size_t path_length;
	uintptr_t path[LONGEST_OVERFLOW_PATH];
	bool is_virtual;
};

/* False unless one starts at @address. */
bool buffer_test_at(struct module *module, uintptr_t address, struct buffer_test *test);

#endif

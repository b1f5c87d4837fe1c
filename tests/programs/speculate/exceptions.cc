// SPDX-License-Identifier: MIT
/* C++ in calls: containers, and exceptions that stay inside a call or leave it. */
#include <fstream>
#include <map>
#include <stdexcept>
#include <string>
#include <ucontext.h>

#include "tests/programs/speculate/scenario.h"

static void throw_sometimes(const void *args)
{
	plain_call(args);
	if (*static_cast<const long *>(args) % 9 == 8)
		throw std::runtime_error("nine");
}

static void exceptions_out_of_calls(long round)
{
	static bool ran;

	for (long index = 0; index < ROUND_CALLS; index++) {
		long number = round * ROUND_CALLS + index;

		try {
			corelend_call(throw_sometimes, &number, sizeof(number));
			CHECK(number % 9 != 8);
		} catch (const std::runtime_error &) {
			ran = false;
			corelend_defer([](const void *, size_t) { ran = true; }, nullptr, 0);
			CHECK(ran);
		}
	}
}

static void use_containers(const void *args)
{
	std::map<uint64_t, std::string> names;
	uint64_t value = work(*static_cast<const long *>(args));

	for (uint64_t key = 0; key < 50; key++)
		names[(value + key * key) % 64] += std::to_string(value + key);
	try {
		corelend_defer(digest, names.at(7).data(), names.at(7).size());
	} catch (const std::out_of_range &) {
		defer_number(names.size());
	}
}

static void containers(long round)
{
	call_in_turn(use_containers, round);
}

static void defer_and_throw(const void *args)
{
	static const char page[PAGE] = {};

	corelend_defer(digest, page, sizeof(page));
	if (args)
		corelend_call(defer_and_throw, nullptr, 0);
	throw 0;
}

static size_t mapped_pages()
{
	size_t pages = 0;

	std::ifstream("/proc/self/statm") >> pages;
	return pages;
}

static void throw_through_two_calls()
{
	size_t pages = 0;

	for (int turn = 0; turn < ROUND_CALLS; turn++) {
		try {
			corelend_call(defer_and_throw, &turn, sizeof(turn));
		} catch (int) {
			pages = turn ? pages : mapped_pages();
		}
	}
	CHECK(pages && mapped_pages() == pages);
}

static void nested_in_a_coroutine(long)
{
	static char stack[32 * PAGE];
	ucontext_t coroutine, scheduler;

	getcontext(&coroutine);
	coroutine.uc_stack = { stack, 0, sizeof(stack) };
	coroutine.uc_link = &scheduler;
	makecontext(&coroutine, throw_through_two_calls, 0);
	swapcontext(&scheduler, &coroutine);
}

int main(int, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "exceptions out of calls", exceptions_out_of_calls, 30, CORELEND_FAILURE_NONE,
		  nullptr, nullptr },
		{ "containers, and exceptions caught inside", containers, 100,
		  CORELEND_FAILURE_NONE, nullptr, nullptr },
		{ "out of nested calls in a coroutine", nested_in_a_coroutine, 0,
		  CORELEND_FAILURE_NONE, nullptr, nullptr },
	};

	return RUN_SCENARIOS(scenarios);
}

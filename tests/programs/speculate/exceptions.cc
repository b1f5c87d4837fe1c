// SPDX-License-Identifier: MIT
/* C++ in calls: containers, and exceptions that stay inside a call or leave it. */
#include <map>
#include <stdexcept>
#include <string>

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

int main(int, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "exceptions out of calls", exceptions_out_of_calls, 30, CORELEND_FAILURE_NONE,
		  nullptr, nullptr },
		{ "containers, and exceptions caught inside", containers, 100,
		  CORELEND_FAILURE_NONE, nullptr, nullptr },
	};

	return RUN_SCENARIOS(scenarios);
}

// SPDX-License-Identifier: MIT
/* Exceptions and C++'s allocation in transactions that commit, cancel and conflict. */
#include <exception>
#include <malloc.h>
#include <new>
#include <stdexcept>
#include <string>

#include "tests/programs/tm/check.h"

/* GCC leaves the clone of an inline function uninstrumented if that is opaque. */
#define member __attribute__((transaction_safe, noinline))

#define THREADS 3
#define ROUNDS 500

long counter, alive;
bool yes = true;
size_t too_much = SIZE_MAX / 4;

class failure
{
	long *detail;

public:
	long value() const
	{
		return *detail;
	}

	member explicit failure(long value) : detail(new long(value))
	{
		alive++;
	}

	member failure(const failure &other) noexcept : detail(nullptr)
	{
		alive++;
	}

	member ~failure()
	{
		delete detail;
		alive--;
	}
};

struct unconstructible {
	member unconstructible()
	{
		if (yes)
			throw 5;
	}
};

static void leaving_commits()
{
	counter = 0;
	try {
		__transaction_atomic
		{
			counter++;
			if (yes)
				throw failure(counter + 1);
			counter++;
		}
	} catch (const failure &caught) {
		check(caught.value() == 2 && alive == 1);
	}
	check(counter == 1 && alive == 0);
}

opaque static void throw_and_catch()
{
	try {
		throw failure(3);
	} catch (...) {
		counter += alive;
	}
	check(alive == 0);
}

__attribute__((noipa)) static void caught_inside(bool cancel)
{
	counter = 0;
	__transaction_atomic
	{
		throw_and_catch();
		if (cancel)
			__transaction_cancel;
	}
	check(counter == !cancel && alive == 0);
}

static void cancel_in_handler()
{
	counter = 0;
	__transaction_atomic
	{
		try {
			throw failure(4);
		} catch (...) {
			counter++;
			if (yes)
				__transaction_cancel;
		}
	}
	check(counter == 0 && alive == 0);
}

__attribute__((noipa)) static void constructor_throws(bool cancel)
{
	counter = 0;
	__transaction_atomic
	{
		try {
			throw unconstructible();
		} catch (...) {
			counter++;
		}
		if (cancel)
			__transaction_cancel;
	}
	check(counter == !cancel);
}

static void standard_exception()
{
	try {
		__transaction_atomic
		{
			if (yes)
				throw std::runtime_error("from a transaction");
			__transaction_cancel;
		}
		check(false);
	} catch (const std::runtime_error &caught) {
		check(std::string(caught.what()) == "from a transaction");
	}
}

char *block;

/* operator new throws behind the runtime's back, so the commit that follows may still fail. */
static void *run_out_of_memory(void *unused)
{
	for (int round = 0; round < ROUNDS; round++) {
		try {
			__transaction_atomic
			{
				counter++;
				block = new char[too_much];
			}
			check(false);
		} catch (const std::bad_alloc &) {
			check(!std::uncaught_exceptions());
		}
	}
	return nullptr;
}

int main()
{
	size_t in_use = 0;

	for (int round = 0; round < ROUNDS; round++) {
		leaving_commits();
		caught_inside(round % 2);
		cancel_in_handler();
		constructor_throws(round % 2);
		standard_exception();
		check(!std::uncaught_exceptions() && !std::current_exception());
		in_use = in_use ? in_use : mallinfo2().uordblks;
	}
	/* The logs may have grown since, but not by a block each round. */
	check(mallinfo2().uordblks < in_use + ROUNDS * 24);

	counter = 0;
	run_threads(run_out_of_memory, THREADS);
	check(counter == THREADS * ROUNDS);
	return 0;
}

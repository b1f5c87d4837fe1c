// SPDX-License-Identifier: MIT
/* corelend::call() and corelend::defer(), with callables of every sort. */
#include <corelend/corelend.hpp>
#include <functional>
#include <string>

#include "tests/programs/speculate/scenario.h"

#define SOME 30

template <class Body> static void in_turn(long round, Body body)
{
	for (long index = 0; index < ROUND_CALLS; index++)
		body(round * ROUND_CALLS + index);
}

static void defer_work(uint64_t seed)
{
	uint64_t value = work(seed);

	corelend::defer([value] { digest_number(value); });
}

static void by_value(long round)
{
	in_turn(round, [](long number) { corelend::call([number] { defer_work(number); }); });
}

static void by_reference(long round)
{
	uint64_t results[ROUND_CALLS];

	for (long index = 0; index < ROUND_CALLS; index++)
		corelend::call([&, index] { results[index] = work(round + index); });
	digest(results, sizeof(results));
}

/* Its padding holds other bytes in every call, as that of a temporary may. */
static void padded(long round)
{
	in_turn(round, [](long number) {
		struct {
			char small; /* NOLINT(misc-non-private-member-*) */
			long number; /* NOLINT(misc-non-private-member-*) */

			void operator()() const
			{
#ifndef __clang__
				CHECK(!reinterpret_cast<const char *>(this)[1]);
#endif
				defer_work(small + number);
			}
		} body;

		std::memset(&body, int(work(number) | 1), sizeof(body));
		body.small = 1;
		body.number = number;
		corelend::call(static_cast<decltype(body) &&>(body));
	});
}

static void owning_captures(long round)
{
	in_turn(round, [](long number) {
		corelend::call([number, name = std::string("short")] {
			std::string line = name + std::to_string(work(number));

			corelend::defer([line, name] {
				digest(line.data(), line.size());
				CHECK(name == "short");
			});
			corelend::defer([owned = std::make_unique<long>(number)] {
				digest_number(*owned);
			});
		});
	});
}

static void mutable_lambdas(long round)
{
	long first = round * ROUND_CALLS;
	auto next = [number = first]() mutable {
		defer_work(number);
		corelend::defer([copy = number]() mutable { digest_number(++copy); });
		return number++;
	};

	for (long index = 0; index < ROUND_CALLS; index++)
		corelend::call(next);
	CHECK(next() == first + ROUND_CALLS);
}

static int runs;

static void count_run()
{
	runs++;
}

struct immovable {
	immovable() = default;
	immovable(immovable &&) = delete;
	~immovable() = default;
	void operator&() const = delete;

	void operator()() const
	{
		runs++;
	}
};

struct alignas(256) aligned {
	long value; /* NOLINT(misc-non-private-member-*) */

	void operator()() const
	{
		const void *volatile address = this;

		CHECK(uintptr_t(address) % alignof(aligned) == 0 && value == 7);
		runs++;
	}
};

static void other_callables(long)
{
	const std::function<void()> function = count_run;
	immovable fixed;

	runs = 0;
	corelend::call(count_run);
	corelend::call(&count_run);
	corelend::call(function);
	corelend::call(fixed);
	corelend::call(immovable());
	corelend::call(aligned{ 7 });
	corelend::call([owned = std::make_unique<int>(1)] { return runs += *owned; });
	CHECK(runs == 7);
	corelend::call([&] {
		corelend::defer(count_run);
		corelend::defer(function);
		corelend::defer(std::ref(fixed));
		corelend::defer(aligned{ 7 });
		corelend::defer([] { runs *= 2; });
		CHECK(runs == 7);
	});
	CHECK(runs == 22);
	corelend::defer(function);
	CHECK(runs == 23);
}

/* Throws from the call, an action or a nested call. Each capture must be destroyed just once. */
static void exceptions(long round)
{
	in_turn(round, [](long number) {
		const long way = number % 16;
		std::weak_ptr<long> watched;
		bool thrown = false;

		runs = 0;
		try {
			corelend::call([number, way, &watched] {
				auto shared = std::make_shared<long>(work(number));
				auto action = [shared, way] {
					digest_number(*shared);
					if (++runs == 2 && way == 1)
						throw 1;
				};

				if (way < 3)
					watched = shared;
				for (int count = 0; count < 3; count++)
					corelend::defer(action);
				if (way == 0)
					throw 0;
				if (way == 2)
					corelend::call([&action] {
						corelend::defer(action);
						throw 2;
					});
			});
		} catch (int) {
			thrown = true;
		}
		CHECK(thrown == (way < 3) && watched.expired());
		CHECK(runs == (way == 1 ? 2 : thrown ? 0 : 3));
	});
}

static void caught_in_the_outer_call(long)
{
	auto shared = std::make_shared<int>(1);

	runs = 0;
	corelend::call([&] {
		corelend::defer([shared] { runs += *shared; });
		try {
			corelend::call([&] {
				corelend::defer([shared] { runs += 10; });
				throw 0;
			});
		} catch (int) {
			CHECK(shared.use_count() == 2);
		}
	});
	CHECK(runs == 1 && shared.use_count() == 1);
}

static constexpr scenario named(const char *name, void (*round)(long), uint64_t commits)
{
	return { name, round, commits, CORELEND_FAILURE_NONE, nullptr, nullptr };
}

int main(int, char **argv)
{
	static const scenario scenarios[] = {
		named("captures by value", by_value, SOME),
		named("captures by reference", by_reference, SOME),
		named("padding between captures", padded, SOME),
		named("captures that own memory", owning_captures, SOME),
		named("mutable lambdas", mutable_lambdas, SOME),
		named("other callables", other_callables, 0),
		named("exceptions", exceptions, SOME),
		named("an exception caught in the outer call", caught_in_the_outer_call, 0),
	};

	return RUN_SCENARIOS(scenarios);
}

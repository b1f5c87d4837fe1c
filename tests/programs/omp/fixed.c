// SPDX-License-Identifier: MIT
/* Four habits that are right only with a fixed team. Prints those that went wrong, or "right". */
#include <omp.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>

#define ITEMS 1200
#define TEAM 3
#define ROUNDS 50

/* How long a hand-made barrier waits before it calls itself hung, once its team is known short. */
#define PATIENCE 100

static int kept;
#pragma omp threadprivate(kept)

static bool splits_by_max_threads(void)
{
	int parts = omp_get_max_threads(), done = 0;

#pragma omp parallel reduction(+ : done)
	for (int item = omp_get_thread_num(); item < ITEMS; item += parts)
		done++;
	return done == ITEMS;
}

static bool trusts_num_threads(void)
{
	int done = 0;

#pragma omp parallel num_threads(TEAM) reduction(+ : done)
	done += ITEMS / TEAM;
	return done == ITEMS;
}

static bool makes_its_own_barrier(void)
{
	int arrived = 0;

#pragma omp parallel num_threads(TEAM)
	{
		__atomic_fetch_add(&arrived, 1, __ATOMIC_SEQ_CST);
		for (int turn = 0; __atomic_load_n(&arrived, __ATOMIC_SEQ_CST) < TEAM &&
				   (omp_get_num_threads() == TEAM || turn < PATIENCE);
		     turn++)
			sched_yield();
	}
	return arrived == TEAM;
}

static bool keeps_threadprivate(void)
{
	int total = 0;

#pragma omp parallel num_threads(TEAM)
	kept = omp_get_thread_num() + 1;
#pragma omp parallel num_threads(TEAM) reduction(+ : total)
	total += kept;
	return total == TEAM * (TEAM + 1) / 2;
}

int main(void)
{
	static const struct {
		const char *name;
		bool (*holds)(void);
	} habits[] = {
		{ "max_threads", splits_by_max_threads },
		{ "num_threads", trusts_num_threads },
		{ "barrier", makes_its_own_barrier },
		{ "threadprivate", keeps_threadprivate },
	};
	bool right = true;

	for (size_t habit = 0; habit < sizeof(habits) / sizeof(*habits); habit++) {
		bool holds = true;

		for (int round = 0; holds && round < ROUNDS; round++)
			holds = habits[habit].holds();
		if (!holds)
			printf("%s ", habits[habit].name);
		right &= holds;
	}
	puts(right ? "right" : "wrong");
	return 0;
}

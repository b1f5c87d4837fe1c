// SPDX-License-Identifier: MIT
/*
 * Checks serializability and opacity. Threads run random transactions on a few cells and record
 * what every attempt read, restarted and cancelled ones too. The history is then replayed: there
 * must be one serial order, true to each thread's own, in which every read is right.
 *
 * Usage: torture SEED TRANSACTIONS_PER_THREAD
 */
#include <sched.h>
#include <unistd.h>

#include "tests/programs/tm/check.h"

#define THREADS 6
#define CELLS 24
#define TOUCHED 4

/* In words. Some cells share a stripe or a cache line, and some do not. */
#define CELL_SPACING 3

/* A cell holds its number of writes, and above that the serial number of its last writer. */
#define VERSION_BITS 32
#define GARBAGE UINT64_MAX

enum twist {
	PLAIN,
	CANCEL,
	NESTED_CANCEL,
	IRREVOCABLE,
	YIELD,
	TWISTS
};

/* It reads @cells, and increments those whose bit is set in @writes. */
struct plan {
	unsigned int cells[TOUCHED];
	unsigned int writes;
	enum twist twist;
};

struct attempt {
	struct plan plan;
	uint64_t serial;
	uint64_t seen[TOUCHED];
	unsigned int reads;
	bool committed;
};

struct history {
	struct attempt *attempts;
	size_t count, room, replayed;
} __attribute__((aligned(64)));

uint64_t memory[CELLS * CELL_SPACING];
static struct history histories[THREADS];
static unsigned long first_seed, transactions;
static pthread_barrier_t start_line;

static uint32_t version_of(uint64_t value)
{
	return value;
}

static uint64_t next_value(uint64_t value, uint64_t serial)
{
	return serial << VERSION_BITS | (version_of(value) + 1);
}

pure static struct attempt *open_attempt(struct history *history, struct plan plan)
{
	if (history->count == history->room) {
		history->room = 2 * history->room + 1024;
		history->attempts = reallocarray(history->attempts, history->room,
						 sizeof(struct attempt));
		if (!history->attempts)
			abort();
	}
	history->attempts[history->count] = (struct attempt){
		.plan = plan,
		.serial = history->count * THREADS + (history - histories),
	};
	return &history->attempts[history->count++];
}

/* Returns the value to write, should the plan write this cell. */
pure static uint64_t record_read(struct attempt *attempt, uint64_t value)
{
	attempt->seen[attempt->reads++] = value;
	if (attempt->plan.twist == YIELD)
		sched_yield();
	return next_value(value, attempt->serial);
}

opaque static void scribble_and_cancel(uint64_t *cell)
{
	__transaction_atomic
	{
		*cell = GARBAGE;
		if (*cell)
			__transaction_cancel;
	}
}

opaque static void follow_plan(struct history *history, struct plan plan)
{
	struct attempt *attempt = open_attempt(history, plan);

	for (unsigned int step = 0; step < TOUCHED; step++) {
		uint64_t *cell = &memory[plan.cells[step] * CELL_SPACING];
		uint64_t value = record_read(attempt, *cell);

		if (plan.writes & 1U << step)
			*cell = value;
		if (plan.twist == NESTED_CANCEL)
			scribble_and_cancel(cell);
	}
}

__attribute__((noipa)) static void transact(struct history *history, struct plan plan)
{
	if (plan.twist == CANCEL) {
		__transaction_atomic
		{
			follow_plan(history, plan);
			__transaction_cancel;
		}
		return;
	}
	__transaction_relaxed
	{
		follow_plan(history, plan);
		if (plan.twist == IRREVOCABLE)
			getppid();
	}
	history->attempts[history->count - 1].committed = true;
}

static struct plan draw_plan(unsigned int *seed)
{
	struct plan plan = { .writes = rand_r(seed) % (1U << TOUCHED) };
	unsigned int twist = rand_r(seed) % 64, taken = 0;

	plan.writes &= rand_r(seed);
	plan.twist = twist < TWISTS ? twist : PLAIN;
	for (unsigned int step = 0; step < TOUCHED;) {
		plan.cells[step] = rand_r(seed) % CELLS;
		if (!(taken & 1U << plan.cells[step]))
			taken |= 1U << plan.cells[step++];
	}
	return plan;
}

static void *run(void *number)
{
	unsigned int seed = first_seed * THREADS + (uintptr_t)number;

	pthread_barrier_wait(&start_line);
	for (unsigned long done = 0; done < transactions; done++)
		transact(&histories[(uintptr_t)number], draw_plan(&seed));
	return NULL;
}

/* The replay's cells, and for each version of each, how many reads have yet to be replayed. */
static uint64_t cells[CELLS];
static uint32_t *readers[CELLS];

static void count_readers(const struct attempt *attempt)
{
	for (unsigned int step = 0; step < attempt->reads; step++) {
		unsigned int cell = attempt->plan.cells[step];

		check(version_of(attempt->seen[step]) <= version_of(memory[cell * CELL_SPACING]));
		readers[cell][version_of(attempt->seen[step])]++;
	}
}

/* An attempt can go next when its reads are right and it overwrites nothing that is still due. */
static bool try_replay(const struct attempt *attempt)
{
	unsigned int writes = attempt->committed ? attempt->plan.writes : 0;

	for (unsigned int step = 0; step < attempt->reads; step++) {
		unsigned int cell = attempt->plan.cells[step];

		if (cells[cell] != attempt->seen[step] ||
		    (writes & 1U << step && readers[cell][version_of(cells[cell])] > 1))
			return false;
	}
	for (unsigned int step = 0; step < attempt->reads; step++) {
		unsigned int cell = attempt->plan.cells[step];

		readers[cell][version_of(cells[cell])]--;
		if (writes & 1U << step)
			cells[cell] = next_value(cells[cell], attempt->serial);
	}
	return true;
}

static bool has_serial_order(void)
{
	bool progress = true, complete = false;

	while (progress) {
		progress = false;
		complete = true;
		for (struct history *history = histories; history < histories + THREADS;
		     history++) {
			for (; history->replayed < history->count; history->replayed++) {
				if (!try_replay(&history->attempts[history->replayed]))
					break;
				progress = true;
			}
			complete &= history->replayed == history->count;
		}
	}
	return complete;
}

int main(int count, char **arguments)
{
	size_t attempts = 0;

	check(count == 3);
	first_seed = strtoul(arguments[1], NULL, 10);
	transactions = strtoul(arguments[2], NULL, 10);
	pthread_barrier_init(&start_line, NULL, THREADS);
	run_threads(run, THREADS);

	for (int cell = 0; cell < CELLS; cell++) {
		check(memory[cell * CELL_SPACING] != GARBAGE);
		readers[cell] = calloc(version_of(memory[cell * CELL_SPACING]) + 1,
				       sizeof(uint32_t));
		check(readers[cell]);
	}
	for (const struct history *history = histories; history < histories + THREADS; history++) {
		for (size_t index = 0; index < history->count; index++)
			count_readers(&history->attempts[index]);
		attempts += history->count;
	}
	check(has_serial_order());
	for (int cell = 0; cell < CELLS; cell++)
		check(cells[cell] == memory[cell * CELL_SPACING]);
	printf("%zu attempts at %lu transactions\n", attempts, THREADS * transactions);
	return 0;
}

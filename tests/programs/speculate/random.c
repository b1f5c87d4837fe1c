// SPDX-License-Identifier: MIT
/*
 * Seeded random programs, whose calls mix reads and writes of every width over a few shared pages
 * with allocation, nesting and system calls, while the program changes and remaps those pages.
 * CORELEND_TEST_COMMITS sets how many commits each seed must reach.
 */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/programs/speculate/scenario.h"

#define PAGES 6
#define SLOTS 16

struct step {
	uint64_t seed;
	long index;
	long end;
	uint8_t *frame;
	unsigned int write_odds;
};

static uint64_t program_seed;
static uint8_t *pages;
static uint8_t *slots[SLOTS];
static volatile uint8_t small_global;
static volatile uint32_t medium_global;
static volatile uint64_t large_global;

static uint64_t draw(uint64_t *state, uint64_t bound)
{
	*state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
	return (*state >> 33) % bound;
}

/* Accesses gather round the pages' edges, where they straddle and collide. */
static uint8_t *pick_place(const struct step *step, uint64_t *state)
{
	if (!draw(state, 4))
		return step->frame + draw(state, 128);
	return pages + (1 + draw(state, PAGES - 1)) * PAGE - 160 + draw(state, 256);
}

static void move_bytes(void *to, const void *from, uint64_t kind)
{
	switch (kind) {
	case 0:
		memcpy(to, from, 1);
		break;
	case 1:
		memcpy(to, from, 2);
		break;
	case 2:
		memcpy(to, from, 4);
		break;
	case 3:
		memcpy(to, from, 8);
		break;
	case 4:
		memcpy(to, from, 16);
		break;
	default:
		memcpy(to, from, kind * 8);
	}
}

static void random_call(const void *args);

static uint64_t random_write(const struct step *step, uint64_t *state, uint64_t value)
{
	uint64_t bytes[8] = { value, ~value, value * 3 };
	uint8_t **slot = &slots[draw(state, SLOTS)];
	struct step inner = *step;

	switch (draw(state, 10)) {
	case 0:
		free(*slot);
		*slot = memset(malloc(1 + draw(state, 3000)), (int)value, 1);
		break;
	case 1:
		small_global = value;
		break;
	case 2:
		medium_global += value;
		break;
	case 3:
		errno = (int)(value % 100);
		break;
	case 4:
		return value + (access("", F_OK) != 0);
	case 5:
		inner.seed = value;
		inner.write_odds *= 2;
		corelend_call(random_call, &inner, sizeof(inner));
		break;
	default:
		move_bytes(pick_place(step, state), bytes, draw(state, 8));
	}
	return value;
}

static void random_call(const void *args)
{
	const struct step *step = args;
	uint64_t state = (step->seed + step->index) * 0x9e3779b97f4a7c15ULL, value = work(state);

	while (step->index >= step->end)
		*(volatile uint8_t *)(pages +
				      draw(&state, step->end % 2 ? PAGES * PAGE : 1UL << 30)) = 1;
	for (uint64_t left = draw(&state, 6); left; left--) {
		uint8_t *const *slot = &slots[draw(&state, SLOTS)];
		uint64_t bytes[8] = { 0 };

		move_bytes(bytes, pick_place(step, &state), draw(&state, 8));
		for (int word = 0; word < 8; word++)
			value = value * 31 + bytes[word];
		if (!draw(&state, 4))
			value += small_global + medium_global + errno + (*slot ? **slot : 0);
		if (!draw(&state, step->write_odds))
			value = random_write(step, &state, value);
	}
	defer_number(value);
}

static void disturb(const struct step *step, uint64_t *state)
{
	uint8_t *page = pages + draw(state, PAGES) * PAGE;

	large_global = large_global * 3 + 1;
	if (!draw(state, 4))
		*pick_place(step, state) = draw(state, 256);
	if (!draw(state, 200))
		CHECK(mmap(page, PAGE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == page);
	if (!draw(state, 3000) && first_worker())
		kill(first_worker(), SIGKILL);
}

static void random_round(long round)
{
	uint64_t state = work(program_seed << 32 | round);
	struct step step = { .seed = state };
	uint8_t frame[256] = { 0 };

	step.frame = frame;
	step.end = (long)(8 + draw(&state, 4 * ROUND_CALLS));
	step.write_odds = 2U << draw(&state, 6);
	errno = 0;
	for (; step.index < step.end; step.index++) {
		int error;

		corelend_call(random_call, &step, sizeof(step));
		error = errno;
		digest_number(error);
		disturb(&step, &state);
		errno = error;
	}
	digest(pages, PAGES * PAGE);
	digest(frame, sizeof(frame));
	digest_number(small_global + medium_global + large_global);
}

static void start_program(uint64_t seed, unsigned int cores)
{
	program_seed = seed;
	pages = map_pages(PAGES, PROT_READ | PROT_WRITE, MAP_PRIVATE);
	lend(cores, CORELEND_DISPATCH_ALWAYS);
}

static void with_one_worker(void)
{
	start_program(1, 1);
}

static void with_many_workers(void)
{
	start_program(2, 8);
}

int main(int argc, char **argv)
{
	uint64_t commits = strtoull(getenv("CORELEND_TEST_COMMITS") ?: "600", NULL, 10);
	const struct scenario scenarios[] = {
		{ "one worker", random_round, commits, CORELEND_FAILURE_CONFLICT,
		  .set_up = with_one_worker },
		{ "many workers", random_round, commits, CORELEND_FAILURE_CONFLICT,
		  .set_up = with_many_workers },
	};

	return RUN_SCENARIOS(scenarios);
}

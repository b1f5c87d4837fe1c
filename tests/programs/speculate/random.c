// SPDX-License-Identifier: MIT
/*
 * Seeded random programs, whose calls mix reads and writes of every width over a few shared pages
 * with streams of rows, allocation, nesting, hints, output and system calls. Between calls the
 * program changes and remaps those pages, takes signals and kills its workers. Guesses past a
 * loop's end crash or hang.
 *
 * CORELEND_TEST_SEED picks the programs, CORELEND_TEST_COMMITS sets how many commits each must
 * reach, and CORELEND_TEST_WORKERS how many workers must have run at once.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include "tests/programs/speculate/scenario.h"

#define PAGES 6
#define SLOTS 16
#define SCRATCH_BYTES (3 * PAGE)
#define MOST_STEPS (8 + 12 * ROUND_CALLS)
#define LONGEST_ROW (3 * PAGE)
#define STREAM_BYTES ((MOST_STEPS + 1) * LONGEST_ROW)
#define FROZEN_BYTES (32 * PAGE)

struct step {
	uint64_t seed;
	long index;
	long end;
	uint8_t *frame;
	unsigned int write_odds;
	unsigned int reach; /* how many places in memory a call may look at, plus one */
	size_t row_bytes; /* how much of the two streams is each call's; may be 0 */
};

static uint64_t program_seed;
static uint8_t *pages;
static uint8_t *slots[SLOTS];
static uint8_t *scratch;
static uint8_t *source_stream, *result_stream;
static const uint8_t *frozen;
static FILE *output;
static uint32_t most_workers;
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

static void print_number(const void *data, size_t size)
{
	fprintf(output, "%lx\n", *(const uint64_t *)data);
}

/* Some of what it reads and writes lies outside the range that it gave up. */
static uint64_t use_scratch(uint64_t *state, uint64_t value)
{
	size_t start = draw(state, 64), size = SCRATCH_BYTES - start - draw(state, 64);

	if (!draw(state, 8))
		value += scratch[draw(state, SCRATCH_BYTES)];
	corelend_scratch(scratch + start, size);
	scratch[start + draw(state, size)] = value;
	return value + scratch[draw(state, 64)] + scratch[SCRATCH_BYTES - 1 - draw(state, 64)];
}

static uint64_t random_write(const struct step *step, uint64_t *state, uint64_t value)
{
	uint64_t bytes[8] = { value, ~value, value * 3 };
	uint8_t **slot = &slots[draw(state, SLOTS)];
	struct step inner = *step;

	switch (draw(state, 13)) {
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
	case 6:
		print_number(&value, sizeof(value));
		break;
	case 7:
	case 8:
		return use_scratch(state, value);
	default:
		move_bytes(pick_place(step, state), bytes, draw(state, 8));
	}
	return value;
}

/* Now and then it also looks at the end of the last row, which makes the overlap a real one. */
static uint64_t convert_row(const struct step *step, uint64_t *state, uint64_t value)
{
	size_t start = step->index * step->row_bytes;

	if (start && !draw(state, step->write_odds))
		value += result_stream[start - 1];
	for (size_t at = start; at < start + step->row_bytes; at += 1 + draw(state, 16))
		result_stream[at] += source_stream[at] + (value >> at % 8);
	return value;
}

static void random_call(const void *args)
{
	const struct step *step = args;
	uint64_t state = (step->seed + step->index) * 0x9e3779b97f4a7c15ULL, value = work(state);

	while (step->index >= step->end)
		*(volatile uint8_t *)(pages +
				      draw(&state, step->end % 2 ? PAGES * PAGE : 1UL << 30)) = 1;
	for (uint64_t left = draw(&state, step->reach); left; left--) {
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
	value = convert_row(step, &state, value);
	value += frozen[value % FROZEN_BYTES];
	corelend_progress(value % 4);
	corelend_defer(value % 8 ? digest : print_number, &value, sizeof(value));
}

static void refreeze(uint8_t value)
{
	static uint8_t source[FROZEN_BYTES];

	corelend_thaw(frozen);
	frozen = corelend_freeze(memset(source, value, sizeof(source)), sizeof(source));
	CHECK(frozen);
}

static void change_memory(int signal)
{
	if (signal == SIGUSR1)
		pages[PAGE]++;
}

static void digest_output(void)
{
	long size = ftell(output);

	rewind(output);
	while (size--)
		digest_number(getc(output));
	rewind(output);
}

static void count_workers(void)
{
	const struct corelend_channel *channel = corelend_client_channel();
	uint32_t workers = 0;

	for (uint32_t slot = 0; slot < channel->header.slots_used; slot++)
		workers += !!(channel->slots[slot].flags & CORELEND_TASK_WORKER);
	most_workers = workers > most_workers ? workers : most_workers;
}

static void disturb(const struct step *step, uint64_t *state)
{
	uint8_t *page = pages + draw(state, PAGES) * PAGE;

	large_global = large_global * 3 + 1;
	if (!draw(state, step->write_odds))
		*pick_place(step, state) = draw(state, 256);
	if (!draw(state, 50))
		source_stream[(step->index + 1) * step->row_bytes]++;
	if (!draw(state, 100))
		raise(SIGUSR1);
	if (!draw(state, 10000))
		refreeze(draw(state, 256));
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
	step.end = (long)(8 + draw(&state, MOST_STEPS - 8));
	step.write_odds = 2U << draw(&state, 9);
	step.reach = 1 + draw(&state, 6);
	step.row_bytes = draw(&state, 3) ? 0 : draw(&state, LONGEST_ROW);
	errno = 0;
	for (; step.index < step.end; step.index++) {
		int error;

		corelend_call(random_call, &step, sizeof(step));
		error = errno;
		digest_number(error);
		disturb(&step, &state);
		/* Under emulation one round can outlast the lease. */
		if (speculating)
			renew();
		count_workers();
		errno = error;
	}
	digest(pages, PAGES * PAGE);
	digest(result_stream, step.end * step.row_bytes);
	digest(frame, sizeof(frame));
	digest(scratch, SCRATCH_BYTES);
	digest_number(corelend_client_counts()->progress);
	digest_output();
	digest_number(small_global + medium_global + large_global);
}

static uint64_t setting(const char *name, const char *otherwise)
{
	return strtoull(getenv(name) ?: otherwise, NULL, 10);
}

static void start_program(uint64_t variant, unsigned int cores)
{
	const struct itimerval often = { { .tv_usec = 3000 }, { .tv_usec = 3000 } };
	const struct sigaction action = { .sa_handler = change_memory, .sa_flags = SA_RESTART };

	program_seed = 2 * setting("CORELEND_TEST_SEED", "0") + variant;
	pages = map_pages(PAGES, PROT_READ | PROT_WRITE, MAP_PRIVATE);
	scratch = (uint8_t *)map_pages(4, PROT_READ | PROT_WRITE, MAP_PRIVATE) + PAGE / 2;
	source_stream = map_pages(STREAM_BYTES / PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE);
	result_stream = map_pages(STREAM_BYTES / PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE);
	output = tmpfile();
	CHECK(output);
	refreeze(1);
	sigaction(SIGUSR1, &action, NULL);
	sigaction(SIGALRM, &action, NULL);
	setitimer(ITIMER_REAL, &often, NULL);
	lend(cores, CORELEND_DISPATCH_ALWAYS);
}

static void with_one_worker(void)
{
	start_program(1, 1);
}

static bool saw_enough_workers(void)
{
	return most_workers >= setting("CORELEND_TEST_WORKERS", "1");
}

static void with_many_workers(void)
{
	further_condition = saw_enough_workers;
	start_program(2, 8);
}

static void show_workers(void)
{
	printf("# up to %u workers at once\n", most_workers);
	fflush(stdout);
}

static void last_call(const void *args)
{
	uint64_t value = work(*(const long *)args + pages[PAGE] + medium_global);

	if (value % 64 == 0 && program_seed % 2)
		exit((int)(value >> 32 & 0x7f));
	if (value % 64 == 0)
		*(volatile uint8_t *)frozen = 1;
}

/* The program ends inside a call, by a crash or with a status that depends on its memory. */
static void end_in_a_call(void)
{
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	for (long round = 0;; round++)
		call_in_turn(last_call, round);
}

int main(int argc, char **argv)
{
	uint64_t commits = setting("CORELEND_TEST_COMMITS", "1500");
	const struct scenario scenarios[] = {
		{ "one worker", random_round, commits, CORELEND_FAILURE_CONFLICT, with_one_worker,
		  NULL },
		{ "many workers", random_round, commits, CORELEND_FAILURE_CONFLICT,
		  with_many_workers, show_workers },
	};

	end_run = end_in_a_call;
	return RUN_SCENARIOS(scenarios);
}

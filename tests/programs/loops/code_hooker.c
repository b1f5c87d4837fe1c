// SPDX-License-Identifier: MIT
/*
 * code_hooker count|rotate|plain|stop PID NAME [FILE]: works on the code_nests that has that PID
 * and file name, as a runner would. FILE is deleted once its symbols have been read.
 *
 *	count	hooks its nest, and prints each level with its iterations in one round
 *	rotate	the same, one level at a time; then prints how many can be hooked at once
 *	plain	prints whether its stack is plain
 *	stop	samples it many times
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "agent/loops/runner/code/process.h"
#include "agent/loops/runner/patch.h"

/* The loop over the rounds, and four inside it. */
#define DEPTH 5
#define ENTRY_BYTES 1024
#define STOPS 3000

static pid_t pid;
static int memory;
static uintptr_t entries, dead, last_round, rounds;

static uint64_t read_word(uintptr_t address)
{
	uint64_t word;

	if (!memory_read(memory, address, &word, sizeof(word)))
		errx(1, "the program has ended");
	return word;
}

static void wait_for_whole_round(void)
{
	for (uint64_t first = read_word(rounds); read_word(rounds) < first + 3;)
		usleep(500);
}

static int sample(struct program *program, struct loop **nest)
{
	int count = program_sample(program, nest, DEPTH + 1);

	if (count < 0 && count != -EAGAIN)
		errx(1, "cannot sample: %s", strerror(-count));
	usleep(50);
	return count;
}

static bool yes(void)
{
	return true;
}

static bool no(void)
{
	return false;
}

/* Has that counter spoil what is said to be dead. */
static struct patch make_patch(struct loop *loop, int slot)
{
	uint64_t word = loop->dead_registers | (uint64_t)(uint16_t)loop->dead_vectors << 32 |
			(uint64_t)loop->dead_red_zone << 48;

	if (slot >= 0 && pwrite(memory, &word, sizeof(word), dead + slot * sizeof(word)) < 0)
		err(1, "cannot write");
	return (struct patch){ loop, slot, entries + slot * ENTRY_BYTES };
}

static void apply(struct program *program, struct loop **nest, int first_slot, bool (*may)(void))
{
	struct patch patches[DEPTH];
	int error;

	for (int level = 0; level < DEPTH; level++)
		patches[level] = make_patch(nest[level], first_slot < 0 ? -1 : first_slot + level);
	while ((error = patch_apply(program, patches, DEPTH, may)) == -EAGAIN || error == -EXDEV)
		usleep(100);
	for (int level = 0; level < DEPTH; level++)
		if (error || nest[level]->slot != patches[level].slot)
			errx(1, "level %d was not changed: %s", level, strerror(-error));
	wait_for_whole_round();
}

static struct program *hook_nest(struct loop **nest, int first_slot)
{
	struct program *program = program_open(pid, memory);

	while (sample(program, nest) != DEPTH)
		;
	apply(program, nest, first_slot, yes);
	return program;
}

static void expect_no_counts(int slots)
{
	for (int slot = 0; slot < slots; slot++)
		if (read_word(last_round + slot * sizeof(uint64_t)))
			errx(1, "slot %d still counts", slot);
}

/* A first runner leaves its hooks behind, as if it had been killed. */
static void count(void)
{
	struct loop *nest[DEPTH + 1], *again[DEPTH + 1], old[DEPTH];
	struct program *program = hook_nest(nest, 0);
	char function[64], source[64];

	for (int level = 0; level < DEPTH; level++)
		old[level] = *nest[level];
	program_close(program);
	program = hook_nest(nest, DEPTH);
	expect_no_counts(DEPTH);
	for (int level = 0; level < DEPTH; level++) {
		if (nest[level]->key != old[level].key || nest[level]->site != old[level].site)
			errx(1, "level %d looks different with a hook", level);
		loop_describe(program, nest[level], SIZE_MAX, function, source, sizeof(source));
		printf("%s %" PRIu64 " %s\n", function,
		       read_word(last_round + (DEPTH + level) * sizeof(uint64_t)), source);
	}
	while (sample(program, again) != DEPTH)
		;
	if (memcmp(nest, again, DEPTH * sizeof(struct loop *)))
		errx(1, "the hooked nest is another");
	apply(program, nest, -1, no);
	expect_no_counts(2 * DEPTH);
	apply(program, nest, -1, yes);
	for (int level = 0; level < DEPTH; level++) {
		uintptr_t site = nest[level]->site;

		if (memcmp(&(uint64_t){ read_word(site) },
			   module_bytes(module_at(program, site), site, 8), 8))
			errx(1, "level %d was not restored", level);
	}
	program_close(program);
}

static void apply_one(struct program *program, struct loop *loop, int slot)
{
	struct patch patch = make_patch(loop, slot);

	while (patch_apply(program, &patch, 1, yes) == -EAGAIN)
		usleep(100);
}

static void rotate(struct program *program)
{
	struct loop *nest[DEPTH + 1];
	int hooked = 0;

	while (sample(program, nest) != DEPTH)
		;
	for (int level = 0; level < DEPTH; level++) {
		apply_one(program, nest[level], 0);
		wait_for_whole_round();
		printf("%" PRIu64 " ", read_word(last_round));
		apply_one(program, nest[level], -1);
		wait_for_whole_round();
	}
	for (int level = 0; level < DEPTH; level++) {
		apply_one(program, nest[level], level);
		hooked += nest[level]->site != 0;
	}
	printf("and %d\n", hooked);
}

static bool is_plain(struct program *program)
{
	struct user_regs_struct stopped;
	gregset_t registers;
	bool plain;

	while (thread_stop(pid, &stopped))
		read_word(rounds);
	registers_from_ptrace(&stopped, registers);
	plain = program_stack_is_plain(program, registers);
	thread_resume(pid);
	return plain;
}

int main(int argc, char **argv)
{
	struct loop *nest[DEPTH + 1];
	struct program *program;
	char path[32];

	pid = strtol(argv[2], NULL, 10);
	snprintf(path, sizeof(path), "/proc/%d/mem", pid);
	memory = open(path, O_RDWR);
	if (memory < 0)
		err(1, "%s", path);
	program = program_open(pid, memory);
	entries = program_find_symbol(program, argv[3], "entries");
	dead = program_find_symbol(program, argv[3], "dead");
	last_round = program_find_symbol(program, argv[3], "last_round");
	rounds = program_find_symbol(program, argv[3], "rounds");
	if (argc > 4)
		unlink(argv[4]);
	wait_for_whole_round();
	if (!strcmp(argv[1], "count"))
		count();
	else if (!strcmp(argv[1], "rotate"))
		rotate(program);
	else if (!strcmp(argv[1], "plain"))
		puts(is_plain(program) ? "plain" : "not plain");
	else
		for (int stops = 0; stops < STOPS; stops++)
			sample(program, nest);
	wait_for_whole_round();
	program_close(program);
	return 0;
}

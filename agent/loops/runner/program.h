/* SPDX-License-Identifier: MIT */
/*
 * The program's code, as seen from outside: its modules, its stack and its loops. Nothing in its
 * files or its memory is trusted. Registers are in the order of <sys/ucontext.h>.
 */
#ifndef CORELEND_AGENT_LOOPS_RUNNER_PROGRAM_H
#define CORELEND_AGENT_LOOPS_RUNNER_PROGRAM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/ucontext.h>

struct program;

/**
 * struct loop - a natural loop; it stays where it is until program_close()
 * @key: the same in every run of the same build of its module, and never 0
 * @header: the address at which each iteration starts
 * @site: an address that every iteration passes once, and that can be hooked; or 0
 * @dead_registers: bit n is set if the code from @site on writes register n before it reads it,
 *                  whichever way it goes; REG_EFL stands for the arithmetic flags
 * @dead_vectors: the same for the whole of each vector register, xmm0 to zmm31
 * @dead_red_zone: nothing below the stack pointer is in use at @site
 * @slot: for patch.h: the counter that it is hooked to, or -1
 * @state: for the caller; NULL at first
 */
struct loop {
	uint64_t key;
	uintptr_t header, site;
	uint32_t dead_registers, dead_vectors;
	bool dead_red_zone;
	int slot;
	void *state;
};

/* @memory is /proc/PID/mem, open for reading and writing, which stays with this one exec. */
struct program *program_open(pid_t pid, int memory);
void program_close(struct program *program);

/* Returns the address of a dynamic symbol in the module whose file has that base name, or 0. */
uintptr_t program_find_symbol(struct program *program, const char *module, const char *symbol);

/*
 * The same for the default versions of exported @symbols, from the program's memory. False unless
 * just one module's file has a base name that starts with @name.
 */
bool program_find_exports(struct program *program, const char *name, const char *const *symbols,
			  uintptr_t *addresses, size_t count);

/* Where the module that has @code finds that variable, which the executable may have copied; or 0. */
uintptr_t program_find_variable(struct program *program, uintptr_t code, const char *symbol);

/* Whether both addresses are in the code of one. */
bool program_has_one_module(struct program *program, uintptr_t first, uintptr_t second);

bool program_maps_file(struct program *program, uint64_t inode);

/*
 * Stops the main thread for some microseconds, unnoticeably, if it is running. Fills @nest with the
 * loops that it was in, over all its frames, outermost first; with more than @most, the innermost
 * ones. Unwinding and decoding are done on a copy of the stack, after the thread has gone on.
 * Returns how many, or a negative errno: -EAGAIN if it was asleep or in a system call.
 */
int program_sample(struct program *program, struct loop **nest, size_t most);

/*
 * For a main thread that stays at those @registers meanwhile. Whether its frames rise through the
 * main stack to the program's entry, with no signal frame, so that nothing below them is in use.
 */
bool program_stack_is_plain(struct program *program, const greg_t *registers);

/*
 * For a main thread that stays at the loop's site with those @registers. Sets *@distance to the
 * difference between the two values that its exit test compares. Only a hint; false if unknown.
 */
bool loop_distance(struct program *program, const struct loop *loop, const greg_t *registers,
		   int64_t *distance);

/*
 * As struct loop_record has them. Each buffer has @size bytes. Returns false, with only a symbol
 * found, if the source line is in a compilation unit or a debug file of more than @most_bytes.
 */
bool loop_describe(struct program *program, const struct loop *loop, size_t most_bytes,
		   char *function, char *source, size_t size);

/* Names the variable at @address by its symbol, or else says what mapping that is in. */
void program_describe_address(struct program *program, uintptr_t address, char *text, size_t size);

#endif

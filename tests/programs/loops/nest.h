/* SPDX-License-Identifier: MIT */
/* Between a loop nest from generate.awk and harness.c, which runs it. */
#ifndef CORELEND_TESTS_LOOPS_NEST_H
#define CORELEND_TESTS_LOOPS_NEST_H

#define INPUT_WORDS (1L << 19)

/**
 * struct shape - what the harness must provide
 * @rows: the iterations of one pass; each has a row, which starts with the last pass to reach it
 * @width: the words in a row
 * @backward: whether the last row comes first
 * @timer_us: the period of a timer signal, or 0
 * @threads: how many sleep beside the loop
 * @alternate_stack: whether signal handlers have a stack of their own
 */
struct shape {
	long rows, width, backward, timer_us, threads, alternate_stack;
};

extern const struct shape shape;

/* Runs once, before any output. */
void prepare(void);

/* Runs one pass, leaving out the first @skipped iterations. Returns what it carried along. */
unsigned long nest(unsigned long pass, long skipped);

extern unsigned long *input, *output;
/* How many iterations of this pass have marked their rows. */
extern volatile long started;
/* Touching the first, or dividing by the second, abandons the iteration. */
extern volatile unsigned long *forbidden, zero;

/* What an iteration may do now and then. @value chooses the word, page or mode. */
void say(unsigned long value);
void leave(unsigned long value);
void change_rounding(unsigned long value);
void change_input(unsigned long value);
void change_input_in_thread(unsigned long value);
void change_input_in_kernel(unsigned long value);
void remap_input(unsigned long value);
void protect_input(unsigned long value);
void discard_input(unsigned long value);
void protect_output(unsigned long value);

/* The rest is for the kinds of kinds.awk. */

/* Prints every bit of an integer or a floating-point number. */
void say_total(long double total);
/* Does nothing, but the compiler cannot know that. */
void escape(void *variable);

/* Returns @block, whose first word then holds @words. */
unsigned long *fill_block(unsigned long *block, unsigned long words, unsigned long value);
/* Takes what fill_block() returned, or NULL. */
unsigned long hash_block(const unsigned long *block);

/* A few files in the working directory. Any @value chooses one. */
void make_files(void);
const char *file_name(unsigned long value);
void rewrite_file(unsigned long value);
void remove_file(unsigned long value);

/* Each opens, reads and closes a file. If it is missing, they return errno. */
unsigned long hash_by_fread(const char *name);
unsigned long hash_by_getc(const char *name);
unsigned long hash_by_read(const char *name);
unsigned long hash_by_pread(const char *name);

#endif

/* SPDX-License-Identifier: MIT */
/* The loop of every scene: about 70 ms of independent rows. */
#ifndef CORELEND_TESTS_LOOPS_ROWS_H
#define CORELEND_TESTS_LOOPS_ROWS_H

#define ROWS 3000
#define WIDTH 256

/* Each row is computed from the WIDTH words of @input. @event, if set, follows every @period. */
struct rows {
	unsigned long (*output)[WIDTH], *input;
	void (*event)(long row);
	long period;
};

void run_rows(const struct rows *rows);

#endif

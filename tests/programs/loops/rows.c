// SPDX-License-Identifier: MIT
#include "tests/programs/loops/rows.h"

/* The two libraries differ in this alone, so that their loops have the same addresses. */
#ifndef SHIFT
#define SHIFT 29
#endif

void run_rows(const struct rows *rows)
{
	for (long row = 0; row < ROWS; row++) {
		for (long column = 0; column < WIDTH; column++) {
			unsigned long value = rows->input[column] + row * WIDTH + column;

			for (int round = 0; round < 64; round++)
				value = (value ^ value >> SHIFT) * 0x9e3779b97f4a7c15UL;
			rows->output[row][column] = value;
		}
		if (rows->event && (row + 1) % rows->period == 0)
			rows->event(row);
	}
}

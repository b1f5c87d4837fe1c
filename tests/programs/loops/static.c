// SPDX-License-Identifier: MIT
/* The scenes' loop, in a program that cannot load the hook. */
#include "tests/programs/loops/rows.h"
#include "tools/workloads/loops/digest.h"

int main(void)
{
	static unsigned long output[ROWS][WIDTH], input[WIDTH];

	run_rows(&(struct rows){ .output = output, .input = input });
	print_digest(output, sizeof(output));
	return 0;
}

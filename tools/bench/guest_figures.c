// SPDX-License-Identifier: MIT
#include "tools/bench/guest_figures.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

struct guest_figures guest_figures(const char *name)
{
	struct guest_figures figures = { 0 };
	FILE *output = fopen("stdout", "r");
	char line[512];

	while (output && fgets(line, sizeof(line), output)) {
		char *rest = line;

		if (strcmp(strsep(&rest, " "), name))
			continue;
		while (rest && figures.count < MOST_ROUNDS)
			figures.values[figures.count++] = strtod(strsep(&rest, " "), NULL);
	}
	if (output)
		fclose(output);
	if (!figures.count)
		errx(EXIT_FAILURE, "the guest gave no figure for '%s'", name);
	return figures;
}

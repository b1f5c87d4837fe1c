// SPDX-License-Identifier: MIT
/*
 * Turns the runner's learner into one rule, by the linker's --wrap. The file "rule" beside it has
 * "outer" or "inner", and a length of job in milliseconds. A level that fails is still left alone.
 */
#include <err.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/learn/dispatch/loop_policy.h"

typeof(loop_choose) __wrap_loop_choose;
typeof(loop_prefers_inner) __wrap_loop_prefers_inner;

static bool prefers_outer;
static unsigned int option;

__attribute__((constructor)) static void read_rule(void)
{
	char own[PATH_MAX] = "", path[PATH_MAX + sizeof("/rule")], rule[32];
	FILE *file;

	if (readlink("/proc/self/exe", own, sizeof(own) - 1) < 0)
		err(EXIT_FAILURE, "/proc/self/exe");
	snprintf(path, sizeof(path), "%s/rule", dirname(own));
	file = fopen(path, "re");
	if (!file || !fgets(rule, sizeof(rule), file))
		err(EXIT_FAILURE, "%s", path);
	fclose(file);
	prefers_outer = !strncmp(rule, "outer", strlen("outer"));
	while (option + 1 < LOOP_LENGTHS &&
	       loop_option_ns(option) < strtoul(rule + strcspn(rule, " "), NULL, 10) * MILLISECOND)
		option++;
}

unsigned int __wrap_loop_choose(const struct loop_values *values,
				const struct loop_prediction predictions[LOOP_OPTIONS])
{
	return option;
}

bool __wrap_loop_prefers_inner(const struct loop_values *outer, const struct loop_values *inner,
			       double outer_iteration_ns)
{
	return !prefers_outer;
}

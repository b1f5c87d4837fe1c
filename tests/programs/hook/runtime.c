// SPDX-License-Identifier: MIT
/* In place of the pools runtime: names each library, and adds 100 to its omp_get_max_threads(). */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "lib/hook/library.h"

static int (*original)(void);

static int add_a_hundred(void)
{
	return original() + 100;
}

void corelend_pools_add(struct hook_library *library, char **environment)
{
	struct hook_redirect *redirect = &library->redirects[HOOK_omp_get_max_threads];

	dprintf(1, "[%d %s] ", library->kind, basename(library->map->l_name));
	original = library->find(library, "omp_get_max_threads");
	redirect->target = add_a_hundred;
	errno = EDOM;
}

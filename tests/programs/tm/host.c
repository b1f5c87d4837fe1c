// SPDX-License-Identifier: MIT
/* A C program with the runtime loaded from the start, and libstdc++ only through a plugin. */
#include <dlfcn.h>

#include "tests/programs/tm/check.h"

long word;

int main(int count, char **arguments)
{
	void *plugin;
	int (*run)(void);

	__transaction_atomic
	{
		word++;
	}
	check(!dlopen("libstdc++.so.6", RTLD_NOW | RTLD_NOLOAD));
	plugin = dlopen("$ORIGIN/exceptions.so", RTLD_NOW | (count > 1 ? RTLD_GLOBAL : RTLD_LOCAL));
	run = plugin ? dlsym(plugin, "main") : NULL;
	check(run);
	return run();
}

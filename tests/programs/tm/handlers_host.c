// SPDX-License-Identifier: MIT
/* Registers handlers.c's fork handlers before dlopen() brings that file, and the runtime with it. */
#include <dlfcn.h>

#include "tests/programs/tm/check.h"

static void *plugin;

static void call(const char *name)
{
	((void (*)(void))dlsym(plugin, name))();
}

static void prepare(void)
{
	call("before_fork");
}

static void in_parent(void)
{
	call("in_parent");
}

static void in_child(void)
{
	call("in_child");
}

int main(int count, char **arguments)
{
	int (*run)(int, char **);

	pthread_atfork(prepare, in_parent, in_child);
	plugin = dlopen("$ORIGIN/handlers.so", RTLD_NOW);
	run = plugin ? dlsym(plugin, "main") : NULL;
	check(run);
	return run(count, arguments);
}

// SPDX-License-Identifier: MIT
/* Has no OpenMP of its own, and loads a library that does, as Python would. */
#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	void *plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
	void (*run)(void) = plugin ? dlsym(plugin, "plugin_run") : NULL;

	if (!run)
		errx(EXIT_FAILURE, "%s", dlerror());
	run();
	puts(dlsym(RTLD_DEFAULT, "omp_get_max_threads") ? "global" : "local");
	return EXIT_SUCCESS;
}

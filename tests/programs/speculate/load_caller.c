// SPDX-License-Identifier: MIT
/* Runs the main() of a library, so that libcorelend comes by dlopen(). */
#include <dlfcn.h>

int main(int argc, char **argv)
{
	void *library = dlopen(argv[1], RTLD_LAZY);

	return library ? ((int (*)(void))dlsym(library, "main"))() : 127;
}

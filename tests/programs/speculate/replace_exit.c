// SPDX-License-Identifier: MIT
/* Loads a library, and succeeds if a pointer that once held an interposed function is intact. */
#include <dlfcn.h>
#include <unistd.h>

static void (*volatile fail)(int status) = _exit;

static void ignore(int status)
{
}

int main(int argc, char **argv)
{
	fail = ignore;
	return !dlopen(argv[1], RTLD_LAZY) || fail != ignore;
}

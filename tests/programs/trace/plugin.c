// SPDX-License-Identifier: MIT
/* A library whose only code runs as it is loaded. */
#include <stdio.h>

__attribute__((constructor)) static void greet(void)
{
	puts("plug-in");
}

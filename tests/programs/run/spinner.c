// SPDX-License-Identifier: MIT
/*
 * A library that makes the agent spin, as OpenBLAS does without room for its buffer: as soon as it
 * is loaded under a BLAS's name, or if preloaded, in the loop's first round.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static _Noreturn void spin(void)
{
	close(creat(getenv("SPINNING") ?: "", 0600));
	for (;;)
		;
}

__attribute__((constructor)) static void spin_as_blas(void)
{
	Dl_info self;

	if (dladdr(spin_as_blas, &self) && !strstr(self.dli_fname, "spinner.so"))
		spin();
}

int sched_getcpu(void)
{
	spin();
}

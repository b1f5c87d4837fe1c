corelend_threads(3)

; SPDX-License-Identifier: MIT

# NAME

corelend_threads, corelend_progress - let corelend size a program's own thread pool

# SYNOPSIS

```
#include <corelend/corelend.h>

void corelend_progress(uint64_t units);
unsigned int corelend_threads(unsigned int max);
```

Compile and link with *pkg-config --cflags --libs corelend*.

# DESCRIPTION

A pool reports the work that it does, and asks how many of its workers should run. The agent tries
several numbers, keeps the one with the most work a second, and tries again when the work or the
load changes. No initialisation is needed. Any thread may call either function.

*corelend_progress*() adds _units_ to the work done. Any unit will do, if the program keeps to it
and equal counts take about equal effort. Report finished work only, never polling or waiting. Each
thread has a counter of its own, so a call takes no lock and makes no system call, except for a
thread's first call. Call it from every worker, a few hundred times a second or more.

*corelend_threads*() says how many of _max_ workers should run now. The answer may change every few
milliseconds, so ask between tasks. It is advice: corelend stops no thread of a pool.

# RETURN VALUE

*corelend_threads*() returns from 1 to _max_, or 0 if _max_ is 0. With no agent it returns _max_,
and it does so again within 2 seconds if the agent dies.

Neither function fails or changes _errno_.

# NOTES

A worker that is told not to run must hold no lock and no task, and must ask again from time to
time. The pool must get all its work done with any number of workers, down to one.

The answer is for the process as a whole. Two pools in one process get the same limit, and their
units are added up. The child of a *fork*(2) is tuned by itself. Neither function may be called from
a signal handler.

# EXAMPLES

```
static void *work(void *rank)
{
	while (!finished()) {
		if ((uintptr_t)rank >= corelend_threads(workers)) {
			usleep(2000);
			continue;
		}
		corelend_progress(run_next_task());
	}
	return NULL;
}
```

Run the program with *corelend run -- ./program*. _Documentation/examples/pool.c_ in corelend's
source is a complete program.

# SEE ALSO

*corelend*(1), *corelend_call*(3)

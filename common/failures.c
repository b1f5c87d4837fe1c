// SPDX-License-Identifier: MIT
#include "common/failures.h"

#include <string.h>

/* clang-format off */
const struct failure_text failure_texts[CORELEND_FAILURE_COUNT] = {
	[CORELEND_FAILURE_MISPREDICTED] = {
		"mispredicted", "the program made another call than the one predicted",
		"pass an index or a pointer that moves by steps, and look the rest up inside the call" },
	[CORELEND_FAILURE_CONFLICT] = {
		"conflict", "other memory had changed", NULL },
	[CORELEND_FAILURE_REMAPPED] = {
		"remapped", "the program mapped, unmapped or protected memory that the call used",
		NULL },
	[CORELEND_FAILURE_PROCESSOR_MODE] = {
		"processor_mode", "floating-point modes or flags had changed", NULL },
	[CORELEND_FAILURE_LATE] = {
		"late", "the worker did not finish in time", NULL },
	[CORELEND_FAILURE_CANCELLED] = {
		"cancelled", "they were queued behind a failed attempt, or were no longer needed",
		NULL },
	[CORELEND_FAILURE_WORKER_LOST] = {
		"worker_lost", "the worker ended, or its core was taken back", NULL },
	[CORELEND_FAILURE_THREADS] = {
		"threads", "the program had another thread", "join other threads before the loop" },
	[CORELEND_FAILURE_NO_WORKER] = {
		"no_worker", "no worker could be started", NULL },
	[CORELEND_FAILURE_SYSTEM_CALL] = {
		"system_call", "the call made the system call",
		"if it writes output, move it into a function passed to corelend_defer(); "
		"if it reads input, move it before the loop" },
	[CORELEND_FAILURE_CLOCK] = {
		"clock", "the call read a clock",
		"read it outside the call, or in a function passed to corelend_defer()" },
	[CORELEND_FAILURE_INSTRUCTION] = {
		"instruction", "the call ran an instruction such as rdtsc",
		"move that out of the call" },
	[CORELEND_FAILURE_FAULT] = {
		"fault", "the call crashed on a wrong prediction, which does not affect the program",
		NULL },
	[CORELEND_FAILURE_SHARED_MEMORY] = {
		"shared_memory", "the call touched a shared mapping",
		"map the file with MAP_PRIVATE, or read a copy from corelend_freeze()" },
	[CORELEND_FAILURE_TOO_LARGE] = {
		"too_large", "the call touched, allocated or deferred more than a worker can hold",
		"if much of what it reads never changes, let it read a copy from corelend_freeze()" },
	[CORELEND_FAILURE_KEPT_ALLOCATION] = {
		"kept_allocation", "the call kept more memory than had been reserved for it", NULL },
	[CORELEND_FAILURE_JUMP] = {
		"jump", "the call threw, jumped or took a backtrace past a corelend_call()", NULL },
	[CORELEND_FAILURE_HEAP_STATISTICS] = {
		"heap_statistics", "the call asked for malloc's statistics",
		"ask for them outside the call" },
};
/* clang-format on */

enum corelend_failure failure_from_name(const char *name)
{
	for (enum corelend_failure failure = 1; failure < CORELEND_FAILURE_COUNT; failure++)
		if (!strcmp(name, failure_texts[failure].name))
			return failure;
	return CORELEND_FAILURE_NONE;
}

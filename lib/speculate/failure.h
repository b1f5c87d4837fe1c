/* SPDX-License-Identifier: MIT */
/* How an attempt to run a call ahead can end. */
#ifndef CORELEND_SPECULATE_FAILURE_H
#define CORELEND_SPECULATE_FAILURE_H

#include <stdint.h>

enum failure {
	FAILURE_NONE,
	/* Found by the program. */
	FAILURE_MISPREDICTED, /* the program made another call */
	FAILURE_CONFLICT, /* memory that the call touched has changed */
	FAILURE_REMAPPED, /* or its mapping has */
	FAILURE_PROCESSOR_MODE, /* floating-point modes or flags, or protection keys, differ */
	FAILURE_LATE, /* the worker did not finish in time */
	FAILURE_CANCELLED, /* an earlier failure made it pointless */
	FAILURE_WORKER_LOST, /* the worker ended, or lost its core */
	FAILURE_THREADS, /* the program has another thread */
	FAILURE_NO_WORKER, /* the system does not let a worker start */
	/* Found by the worker. */
	FAILURE_SYSTEM_CALL,
	FAILURE_CLOCK, /* the call entered the vDSO */
	FAILURE_INSTRUCTION, /* it ran one that traps, such as rdtsc */
	FAILURE_FAULT, /* it crashed */
	FAILURE_SHARED_MEMORY, /* it touched a shared mapping, or writable code */
	FAILURE_TOO_LARGE, /* it touched, allocated or deferred more than a worker can hold */
	FAILURE_KEPT_ALLOCATION, /* it kept more memory than the program had set aside */
	FAILURE_JUMP, /* it left a nested call without returning */
	FAILURE_COUNT
};

/* How many attempts in this process have ended in each way, indexed by enum failure. */
__attribute__((visibility("default"))) const uint64_t *corelend_client_failures(void);

#endif

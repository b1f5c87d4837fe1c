/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/* What became of each function's calls, for people to read. No decision rests on it. */
#ifndef _UAPI_CORELEND_FUNCTIONS_H
#define _UAPI_CORELEND_FUNCTIONS_H

#include <linux/types.h>

/* Any further functions appear only in the totals, and places in further modules have no name. */
#define CORELEND_FUNCTIONS 32
#define CORELEND_MODULES 8
#define CORELEND_MODULE_PATH_SIZE 512

/* How many different conflicts are kept for a function. */
#define CORELEND_CONFLICTS 4

/* How an attempt to run a call ahead can end. */
enum corelend_failure {
	CORELEND_FAILURE_NONE,
	/* Found by the program. */
	CORELEND_FAILURE_MISPREDICTED, /* the program made another call */
	CORELEND_FAILURE_CONFLICT, /* memory that the call touched has changed */
	CORELEND_FAILURE_REMAPPED, /* or its mapping has */
	CORELEND_FAILURE_PROCESSOR_MODE, /* floating-point modes or protection keys differ */
	CORELEND_FAILURE_LATE, /* the worker did not finish in time */
	CORELEND_FAILURE_CANCELLED, /* an earlier failure made it pointless */
	CORELEND_FAILURE_WORKER_LOST, /* the worker ended, or lost its core */
	CORELEND_FAILURE_THREADS, /* the program has another thread */
	CORELEND_FAILURE_NO_WORKER, /* the system does not let a worker start */
	/* Found by the worker. */
	CORELEND_FAILURE_SYSTEM_CALL,
	CORELEND_FAILURE_CLOCK, /* the call entered the vDSO */
	CORELEND_FAILURE_INSTRUCTION, /* it ran one that traps, such as rdtsc */
	CORELEND_FAILURE_FAULT, /* it crashed */
	CORELEND_FAILURE_SHARED_MEMORY, /* it touched a shared mapping, or writable code */
	CORELEND_FAILURE_TOO_LARGE, /* it touched, allocated or deferred more than a worker holds */
	CORELEND_FAILURE_KEPT_ALLOCATION, /* it kept more memory than the program had set aside */
	CORELEND_FAILURE_JUMP, /* it left a call without returning, or walked the stack past one */
	CORELEND_FAILURE_HEAP_STATISTICS, /* it called mallinfo() or the like */
	CORELEND_FAILURE_COUNT
};

/* Why no call of the process is speculated at all. */
enum corelend_obstacle {
	CORELEND_OBSTACLE_NONE,
	CORELEND_OBSTACLE_SANITIZER,
	CORELEND_OBSTACLE_RESOURCE_LIMIT, /* on address space, data or file size */
	CORELEND_OBSTACLE_LOCKED_MEMORY,
	CORELEND_OBSTACLE_SECCOMP,
	CORELEND_OBSTACLE_NO_ACCESS, /* a worker may not read the program's memory */
	CORELEND_OBSTACLE_THREADS, /* there are other threads, or the calls come from one */
	CORELEND_OBSTACLE_OTHER_STACK, /* the calls come from a coroutine's stack */
	CORELEND_OBSTACLE_SYSTEM, /* a worker's set-up failed, for none of the causes here */
	CORELEND_OBSTACLE_LIBC, /* its allocator is not glibc's as the runtime knows it */
	CORELEND_OBSTACLE_OLD_KERNEL,
	CORELEND_OBSTACLE_NO_PROC,
	CORELEND_OBSTACLE_PID_NAMESPACE, /* its children would be in another */
	CORELEND_OBSTACLE_NO_DESCRIPTOR,
	CORELEND_OBSTACLE_NO_PROCESS, /* clone() failed */
	CORELEND_OBSTACLE_SEALED_MAPPING,
	CORELEND_OBSTACLE_NO_EXECUTE, /* memory may not be made executable */
	CORELEND_OBSTACLE_PROCESSOR_STATE, /* AMX tiles or the like are in use */
	CORELEND_OBSTACLE_WAITS_FOR_CLONES, /* with __WALL or __WCLONE, which would find a worker */
	CORELEND_OBSTACLE_OWN_SYSTEM_CALLS, /* it could restrict itself without the runtime's knowing */
	CORELEND_OBSTACLE_COUNT
};

enum corelend_region {
	CORELEND_REGION_NONE,
	CORELEND_REGION_MODULE, /* the code or the static data of the program or a library */
	CORELEND_REGION_STACK,
	CORELEND_REGION_THREAD_LOCAL,
	CORELEND_REGION_HEAP, /* or any other mapping */
	CORELEND_REGION_COUNT
};

/**
 * struct corelend_place - an address, in a form that still means something once the process ends
 * @region: an enum corelend_region
 * @module: in a module, its index in struct corelend_functions
 * @address: in a module, the address less the load bias, as its symbols have it; else as it was
 */
struct corelend_place {
	__u32 region;
	__u32 module;
	__u64 address;
};

/**
 * struct corelend_conflict - memory that a call touched, and that had changed by its commit
 * @place: the first byte that differed, among those that the call is known to have touched
 * @attempts: how many it cost
 * @written: how many of those had written there too
 */
struct corelend_conflict {
	struct corelend_place place;
	__u64 attempts;
	__u64 written;
};

/**
 * struct corelend_function - one function that was given to corelend_call()
 * @place: where it is; a record in CORELEND_REGION_NONE is unused
 * @calls: its calls, less those that the runtime did not look at while it was backing off
 * @dispatched: predicted calls of it that were handed to a worker
 * @committed: calls whose result was taken from a worker
 * @saved_ns: the time saved, measured, less that lost to failures and to the runtime
 * @call_ns: the mean time of the calls that the program ran itself
 * @failures: attempts, by enum corelend_failure
 * @system_call: the number of the last one that ended an attempt
 * @pages_read: the most pages that an attempt has read and not written
 * @conflicts: the commonest
 */
struct corelend_function {
	struct corelend_place place;
	__u64 calls;
	__u64 dispatched;
	__u64 committed;
	__s64 saved_ns;
	__u64 call_ns;
	__u64 failures[CORELEND_FAILURE_COUNT];
	__u32 system_call;
	__u32 pages_read;
	struct corelend_conflict conflicts[CORELEND_CONFLICTS];
};

/**
 * struct corelend_functions - written by the program
 * @obstacle: an enum corelend_obstacle: the last that was met
 * @reserved: zero
 * @functions: in order of first call
 * @modules: absolute paths, terminated
 */
struct corelend_functions {
	__u32 obstacle;
	__u32 reserved;
	struct corelend_function functions[CORELEND_FUNCTIONS];
	char modules[CORELEND_MODULES][CORELEND_MODULE_PATH_SIZE];
};

#endif

/* SPDX-License-Identifier: MIT */
/*
 * The memory that "corelend trace record" shares with the program and with the observer. All three
 * come from one build. It is a System V segment: the program needs no descriptor for it, no limit
 * on file sizes applies, and what the program wrote outlives its crash.
 */
#ifndef CORELEND_TRACE_RECORDING_H
#define CORELEND_TRACE_RECORDING_H

#include <linux/futex.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* The segment's number and its @token, in hexadecimal, with a colon between. */
#define RECORDING_VARIABLE "CORELEND_TRACE"

/* 4 MiB: what a program's paths fill in the few milliseconds for which the recorder may sleep. */
#define RING_EVENTS (1U << 19)

/* An event is one word: its type above this many bits of payload. */
#define PAYLOAD_BITS 56
#define PAYLOAD_MASK ((1ULL << PAYLOAD_BITS) - 1)

/* A place is a basic block, or the function of a call. Places are numbered as they are defined. */
enum event {
	EVENT_NONE, /* a vacant slot: the position of the event that it awaits */
	EVENT_TEXT, /* seven more bytes of a file's name */
	EVENT_FILE, /* the places that follow are in that file: 1 for the executable, or 0 */
	EVENT_DEFINE_ENTRY, /* the start of a function: its address in the file */
	EVENT_DEFINE_BLOCK, /* a further block of that function: the same */
	EVENT_REACH, /* the program is at a place: its number */
	EVENT_RETURN_TO, /* the same, in a frame above the last place's */
	EVENT_KEY, /* of the call that is about to start */
	EVENT_CALL, /* the gap before it, in nanoseconds */
	EVENT_RETURN, /* its duration */
	EVENT_EXIT, /* the time since the last call */
};

enum subject {
	SUBJECT_PATHS = 1 << 0,
	SUBJECT_CALLS = 1 << 1,
};

/* What the program did that is not in the trace. */
enum omission {
	OMITTED_THREAD = 1 << 0,
	OMITTED_PROCESS = 1 << 1,
	OMITTED_CALLS = 1 << 2,
	OMITTED_TABLE = 1 << 3, /* code that was built without pc-table */
};

/* The functions that the observer stands in for, as a worker does. */
enum stub {
	STUB_CALL,
	STUB_DEFER,
	STUB_PROGRESS,
	STUB_MALLOC,
	STUB_CALLOC,
	STUB_REALLOC,
	STUB_MEMALIGN,
	STUB_POSIX_MEMALIGN,
	STUB_FREE,
	STUBS
};

struct byte_range {
	uintptr_t start;
	uintptr_t end;
};

/* Bytes whose changes are no conflict for any call. */
enum exemption {
	EXEMPT_ARGUMENT, /* if it is where it was the time before, and so is predicted */
	EXEMPT_STACK, /* below the caller's frame */
	EXEMPT_RSEQ, /* where the kernel notes the core */
	EXEMPTIONS
};

/**
 * struct question - a call that the program is about to make, for the observer to try first
 * @number: how many calls were recorded before it
 * @function: its function
 * @args: its argument
 * @thread_pointer: the base of its thread-local storage
 * @vdso: where the code of its clocks is
 * @token_address: where the program has the recording's token
 * @exempt: see enum exemption
 * @replaced: see enum stub
 * @usable_size: the program's malloc_usable_size()
 */
struct question {
	uint32_t number;
	void (*function)(const void *args);
	const void *args;
	uintptr_t thread_pointer;
	uintptr_t vdso;
	uintptr_t token_address;
	struct byte_range exempt[EXEMPTIONS];
	uintptr_t replaced[STUBS];
	size_t (*usable_size)(void *block);
};

/**
 * struct recording - the segment
 * @token: tells it from one with the same number in another IPC namespace
 * @listening: robust, and held by the recorder for as long as it reads events
 * @wanted: the subjects that may be recorded
 * @subject: the one that is
 * @owner: the first process that had one to record
 * @omissions: see enum omission
 * @unobserved: set when the observer has gone, or is no longer waited for
 * @asked: counts questions; a futex
 * @answered: follows it; a futex
 * @question: the latest
 * @consumed: how many events the recorder has read
 * @ring: the event at each position, modulo its size
 */
struct recording {
	uint64_t token;
	pthread_mutex_t listening;
	uint32_t wanted;
	uint32_t subject;
	int32_t owner;
	uint32_t omissions;
	uint32_t unobserved;
	uint32_t asked;
	uint32_t answered;
	struct question question;
	uint64_t consumed;
	uint64_t ring[RING_EVENTS];
};

/* The kernel clears the holder of a robust mutex when it dies. */
static inline bool recorder_listens(const struct recording *shared)
{
	return __atomic_load_n(&shared->listening.__data.__lock, __ATOMIC_RELAXED) & FUTEX_TID_MASK;
}

/* Makes keys. Every bit of either argument reaches every bit of the result. */
static inline uint64_t key_mix(uint64_t key, uint64_t value)
{
	key = (key ^ key >> 32) * 0xbf58476d1ce4e5b9ULL + value + 0x9e3779b97f4a7c15ULL;
	key = (key ^ key >> 30) * 0x94d049bb133111ebULL;
	return key ^ key >> 31;
}

/* The key of a file of code, given an empty @path for the executable, which may be renamed. */
static inline uint64_t key_of_file(const char *path)
{
	uint64_t key = 0;

	for (; *path; path++)
		key = *path == '/' ? 0 : key_mix(key, (unsigned char)*path);
	return key;
}

#endif

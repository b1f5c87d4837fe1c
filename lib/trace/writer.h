/* SPDX-License-Identifier: MIT */
/* The program's end of a recording. Nothing here allocates or changes errno. */
#ifndef CORELEND_TRACE_WRITER_H
#define CORELEND_TRACE_WRITER_H

#include <link.h>

#include "lib/trace/nolibc.h"
#include "lib/trace/recording.h"

/* NULL in a process that cannot reach the recorder. */
extern struct recording *recording;

/* When this program was loaded, by CLOCK_MONOTONIC. */
extern uint64_t loaded_ns;

/* Makes this thread the recorded one, if none is yet. Returns whether this process has it. */
bool writer_claim(enum subject subject);

/* Whether this is the thread whose @subject is recorded. */
bool writer_is_recorded(enum subject subject);

/* Tells the recorder that this thread, which is not the recorded one, has some of @subject. */
void writer_omit(enum subject subject);

void writer_note(enum omission omission);

/* Waits while the ring is full. A signal handler may interrupt it, call it, and never return. */
void writer_emit(enum event event, uint64_t payload);

/*
 * Says that the next places are in the file that holds @code, and returns the file's load bias.
 * Only while it @is_loading is a relative name sure to start from the working directory.
 */
uintptr_t writer_name_file(const void *code, bool is_loading);

/* Sleeps while @word holds @value, for @time_ns at most. Returns whether the recorder listens. */
bool writer_wait(const void *word, uint32_t value, long time_ns);

/* In paths.c. */
void take_over_coverage(void);

#endif

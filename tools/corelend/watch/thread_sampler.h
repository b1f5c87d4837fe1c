/* SPDX-License-Identifier: MIT */
/* A process seen from outside, thread by thread: by /proc, by perf and by its channel, if any. */
#ifndef CORELEND_COMMAND_WATCH_THREAD_SAMPLER_H
#define CORELEND_COMMAND_WATCH_THREAD_SAMPLER_H

#include <jansson.h>
#include <sys/types.h>

struct watched;

/* Starts counting. Returns NULL if memory is out. */
struct watched *watched_open(pid_t pid);
void watched_close(struct watched *watched);

/* Returns what was counted since the last call, in the form that Documentation/kernel.md gives. */
json_t *watched_interval(struct watched *watched);

#endif

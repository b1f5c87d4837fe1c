/* SPDX-License-Identifier: MIT */
/* A process seen from outside, thread by thread: by /proc, by perf and by its channel, if any. */
#ifndef CORELEND_COMMAND_WATCH_THREAD_SAMPLER_H
#define CORELEND_COMMAND_WATCH_THREAD_SAMPLER_H

#include <jansson.h>
#include <sys/types.h>

struct thread_sampler;

/* Starts counting. Returns NULL if memory is out. */
struct thread_sampler *thread_sampler_open(pid_t pid);
void thread_sampler_close(struct thread_sampler *sampler);

/* Returns what was counted since the last call, in the form of Documentation/commands.md. */
json_t *thread_sampler_interval(struct thread_sampler *sampler);

#endif

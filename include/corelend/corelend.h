/* SPDX-License-Identifier: MIT */
/* corelend's interface for programs, as pkg-config's "corelend". There is no init call. */
#ifndef CORELEND_CORELEND_H
#define CORELEND_CORELEND_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/**
 * corelend_call() - make a call that an idle core may already have run
 * @fn: the function
 * @args: its argument
 * @size: the size of what @args points to, from which later calls are predicted
 *
 * Means exactly fn(args), followed by the actions that @fn deferred, in order.
 */
void corelend_call(void (*fn)(const void *args), const void *args, size_t size);

/**
 * corelend_defer() - put off an effect, such as output, until the present call has returned
 * @action: the effect
 * @data: its argument, which is copied
 * @size: the size of @data
 *
 * Outside a call, @action runs at once.
 */
void corelend_defer(void (*action)(const void *data, size_t size), const void *data, size_t size);

/**
 * corelend_scratch() - zero a buffer, so that its old contents are no input to the present call
 * @memory: the buffer
 * @size: its size in bytes
 *
 * Means exactly memset(memory, 0, size), inside a call or outside.
 */
void corelend_scratch(void *memory, size_t size);

/**
 * corelend_freeze() - make an immutable copy, which calls read at no cost to speculation
 * @data: what to copy
 * @size: its size in bytes, which may be 0
 *
 * The copy is read-only and aligned to 64 bytes. Release it with corelend_thaw().
 *
 * Return: the copy, or NULL with errno set to ENOMEM.
 */
const void *corelend_freeze(const void *data, size_t size);

/**
 * corelend_thaw() - release a frozen copy
 * @data: what corelend_freeze() returned, or NULL
 */
void corelend_thaw(const void *data);

/**
 * corelend_progress() - report work done, which becomes the figure that the tuner maximises
 * @units: how much, in any unit that the program keeps to
 */
void corelend_progress(uint64_t units);

/**
 * corelend_threads() - ask how many of a pool's workers should run
 * @max: how many there are
 *
 * Return: @max or fewer, and 0 only when @max is. With no agent, @max.
 */
unsigned int corelend_threads(unsigned int max);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif

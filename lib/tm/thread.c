// SPDX-License-Identifier: MIT
/* A descriptor's life: a thread's first transaction and its exit. */
#include "lib/tm/thread.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "lib/tm/admission.h"
#include "lib/tm/exceptions.h"
#include "lib/tm/fence.h"
#include "lib/tm/mutex.h"
#include "lib/tm/orec.h"
#include "lib/tm/sampling.h"
#include "lib/tm/transaction.h"
#include "lib/base/units.h"

#define LARGEST_KEPT_LOG (16 << 10)

extern void *__libc_stack_end;

__thread struct tm_thread *tm_self;

static pthread_key_t exit_key;
static bool have_exit_key;

static struct tm_mutex spares_lock;
static struct tm_thread *spares;

static struct tm_thread *obtain_descriptor(void)
{
	int saved_errno = errno;
	struct tm_thread *self;

	tm_mutex_lock(&spares_lock);
	self = spares;
	if (self)
		spares = self->admission.next;
	tm_mutex_unlock(&spares_lock);
	if (self)
		return self;

	self = aligned_alloc(_Alignof(struct tm_thread), sizeof(*self));
	if (!self)
		tm_fatal("out of memory for a thread's first transaction");
	memset(self, 0, sizeof(*self));
	self->random = (uintptr_t)self * 0x9e3779b97f4a7c15 | 1;
	errno = saved_errno;
	return self;
}

/* glibc puts a thread's control block just above its stack. The first thread's is far below. */
static uintptr_t find_stack_end(void)
{
	uintptr_t block = (uintptr_t)pthread_self();

	return block > (uintptr_t)__builtin_frame_address(0) ? block : (uintptr_t)__libc_stack_end;
}

struct tm_thread *tm_thread_attach(void)
{
	struct tm_thread *self = tm_self;

	if (!self) {
		tm_orecs_place();
		self = obtain_descriptor();
		self->stack_end = find_stack_end();
		tm_exceptions_attach(self);
		if (have_exit_key)
			pthread_setspecific(exit_key, self);
		tm_self = self;
	}
	tm_sampler_attach(self);
	return self;
}

/*
 * Where there may be a seccomp filter, small logs stay for the descriptor's next thread. Freeing them
 * could make glibc trim its heap, and open a file to do so, which it does not under libitm.
 */
static void free_logs(struct tm_thread *self)
{
	struct tm_vector *const logs[] = { &self->version_reads, &self->value_reads,
					   &self->checkpoints,	 &self->undo,
					   &self->actions,	 &self->orec_locks,
					   &self->write_locks,	 &self->exceptions };
	ptrdiff_t kept = tm_unrestricted ? 0 : LARGEST_KEPT_LOG;

	for (size_t index = 0; index < ARRAY_SIZE(logs); index++)
		if (logs[index]->end - logs[index]->start > kept)
			tm_vector_free(logs[index]);
	if (self->writes.log.end - self->writes.log.start > kept)
		tm_write_set_free(&self->writes);
}

static void thread_ended(void *descriptor)
{
	struct tm_thread *self = descriptor;

	if (self->access != TM_DIRECT)
		tm_fatal("a thread ended inside a transaction_pure function");
	/* pthread_exit() in an irrevocable transaction: what it did stands, and others go on. */
	while (self->depth)
		_ITM_commitTransaction();
	tm_admission_depart(self);
	tm_self = NULL;

	free_logs(self);

	tm_mutex_lock(&spares_lock);
	self->admission.next = spares;
	spares = self;
	tm_mutex_unlock(&spares_lock);
}

void tm_threads_reset(void)
{
	spares_lock = (struct tm_mutex){ 0 };
	spares = NULL;
}

/*
 * The library is linked with -z initfirst, so this runs before the program can install a filter.
 * Libraries that wrap libc's functions are not ready either, so it must call none of those.
 */
__attribute__((constructor(102))) static void start_runtime(int count, char **arguments,
							    char **environment)
{
	tm_unrestricted = corelend_client_start(environment);
	tm_fence_register();
	tm_orecs_init();
	store_relaxed(&corelend_client_channel()->phases.loaded, 1);
	have_exit_key = !__pthread_key_create(&exit_key, thread_ended);
}

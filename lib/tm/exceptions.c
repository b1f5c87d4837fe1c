// SPDX-License-Identifier: MIT
/*
 * C++ exceptions in transactions.
 *
 * The unwinder reads an exception without barriers, so a transaction that makes one runs
 * TM_DIRECT. Only a cancel can then roll it back. While that is possible the transaction keeps a
 * reference to each exception that it catches, because the undo log points into the object.
 */
#include "lib/tm/exceptions.h"

#include <unwind.h>

#include "lib/tm/clones.h"
#include "lib/tm/cxx.h"
#include "lib/tm/transaction.h"

/* What precedes a thrown object: libstdc++'s reference count, and the Itanium ABI's header. */
struct exception_header {
	int references;
	void *type __attribute__((aligned(16)));
	void (*destructor)(void *object);
	void *handler_state[8];
	struct _Unwind_Exception unwind;
};

_Static_assert(sizeof(struct exception_header) == 128, "the layout of libstdc++ on x86-64");

struct exception_globals {
	void *caught;
	uint32_t uncaught;
};

/* An entry of the thread's log. @kept: the transaction holds a reference. */
struct own_exception {
	struct exception_header *header;
	bool kept;
};

void *__cxa_allocate_exception(size_t size) TM_OPTIONAL;
void __cxa_free_exception(void *object) TM_OPTIONAL;
void __cxa_throw(void *object, void *type, void (*destructor)(void *)) TM_OPTIONAL;
void *__cxa_begin_catch(void *exception) TM_OPTIONAL;
void __cxa_end_catch(void) TM_OPTIONAL;
void __cxa_tm_cleanup(void *unthrown, void *in_flight, unsigned int catches) TM_OPTIONAL;
struct exception_globals *__cxa_get_globals(void) TM_OPTIONAL;

void tm_exceptions_attach(struct tm_thread *self)
{
	static uint32_t none;

	self->uncaught = __cxa_get_globals ? &__cxa_get_globals()->uncaught : &none;
}

void *_ITM_cxa_allocate_exception(size_t size)
{
	struct tm_thread *self = tm_self;
	struct exception_header *object;

	tm_require_direct(self);
	if (!__cxa_get_globals)
		self->uncaught = &tm_cxx(__cxa_get_globals)()->uncaught;
	object = tm_cxx(__cxa_allocate_exception)(size);
	if (tm_revocable(self)) {
		struct own_exception *own = tm_vector_push(&self->exceptions, sizeof(*own));

		*own = (struct own_exception){ .header = object - 1 };
	}
	return object;
}

/* The object's constructor has thrown. */
void _ITM_cxa_free_exception(void *object)
{
	struct own_exception *own;

	tm_vector_for_each(own, &tm_self->exceptions) {
		if (own->header + 1 == object) {
			own->kept = true;
			return;
		}
	}
	tm_cxx(__cxa_free_exception)(object);
}

void _ITM_cxa_throw(void *object, void *type, void (*destructor)(void *))
{
	tm_cxx(__cxa_throw)(object, type, destructor);
}

void *_ITM_cxa_begin_catch(void *exception)
{
	struct tm_thread *self = tm_self;
	struct own_exception *own;

	tm_vector_for_each(own, &self->exceptions) {
		if (&own->header->unwind == exception && !own->kept) {
			own->kept = true;
			__atomic_fetch_add(&own->header->references, 1, __ATOMIC_RELAXED);
		}
	}
	self->catches++;
	return tm_cxx(__cxa_begin_catch)(exception);
}

/* Returns an exception that only the transaction keeps alive, and that can be destroyed in it. */
static struct exception_header *find_finished(const struct tm_thread *self)
{
	const struct own_exception *own;

	tm_vector_for_each(own, &self->exceptions) {
		struct exception_header *header = own->header;

		if (own->kept && load_relaxed(&header->references) == 1 && header->destructor &&
		    tm_find_clone(header->destructor))
			return header;
	}
	return NULL;
}

void _ITM_cxa_end_catch(void)
{
	struct tm_thread *self = tm_self;
	struct exception_header *finished;

	self->catches--;
	tm_cxx(__cxa_end_catch)();
	finished = find_finished(self);
	if (finished) {
		void (*destructor)(void *) = tm_find_clone(finished->destructor);

		finished->destructor = NULL;
		destructor(finished + 1);
	}
}

void tm_exceptions_commit(struct tm_thread *self)
{
	while (!tm_vector_empty(&self->exceptions)) {
		const struct own_exception *own = tm_vector_pop(&self->exceptions, sizeof(*own));
		struct _Unwind_Exception *unwind = &own->header->unwind;

		if (!own->kept)
			continue;
		/* One that was never thrown has no function to drop a reference with. */
		if (unwind->exception_cleanup)
			unwind->exception_cleanup(_URC_FOREIGN_EXCEPTION_CAUGHT, unwind);
		else
			tm_cxx(__cxa_free_exception)(own->header + 1);
	}
}

void tm_exceptions_roll_back(struct tm_thread *self, const struct tm_checkpoint *checkpoint)
{
	if (self->leaving_exception || self->catches != checkpoint->catches)
		tm_cxx(__cxa_tm_cleanup)(NULL, self->leaving_exception,
					 self->catches - checkpoint->catches);
	self->leaving_exception = NULL;
	self->catches = checkpoint->catches;
	if (*self->uncaught != checkpoint->uncaught)
		*self->uncaught = checkpoint->uncaught;

	while (tm_vector_size(&self->exceptions) > checkpoint->exception_mark) {
		const struct own_exception *own = tm_vector_pop(&self->exceptions, sizeof(*own));

		tm_cxx(__cxa_free_exception)(own->header + 1);
	}
}

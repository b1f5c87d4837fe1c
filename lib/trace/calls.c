// SPDX-License-Identifier: MIT
/*
 * Stands in front of libcorelend's corelend_call(). Before each outermost call it waits while the
 * observer, another process, tries the call on copies of its pages. Then the program makes the call
 * itself, on memory that nothing has protected or shared, and that is the one that is timed.
 */
#include <corelend/corelend.h>
#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/rseq.h>
#include <time.h>

#include "lib/speculate/model/predictor.h"
#include "lib/trace/writer.h"
#include "lib/base/clock.h"

/* Sites that are remembered at once. Beyond them, each call counts as its site's first. */
#define SITES 1024

/* The observer gives up on a call long before this, unless it has been stopped. */
#define ANSWER_WAIT_NS (60 * SECOND)
#define ANSWER_POLL_NS (50 * MILLISECOND)

/* The kernel puts no other mapping this near the top of the first thread's stack. */
#define MAIN_STACK_BYTES (64 * MIB)

extern void *__libc_stack_end;
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);
void _pthread_cleanup_push(struct _pthread_cleanup_buffer *buffer, void (*routine)(void *),
			   void *argument);
void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *buffer, int execute);

/* The latest call of one function from one place, as the predictor tells them apart. */
struct site {
	uintptr_t function;
	uintptr_t caller;
	size_t size;
	uint32_t place;
	uint64_t key;
	uintptr_t address;
	uint64_t words[PREDICTOR_WORDS];
};

/* A call in progress. @seal shows that its frame is still there, which a jump may have left. */
struct timed_call {
	void (*function)(const void *args);
	const void *args;
	uint32_t seal;
};

static typeof(corelend_call) *real_call;
static struct site sites[SITES];
static const struct timed_call *outermost;
static uint32_t places, calls;

/* libcorelend has the outermost call among the cleanups, which a jump out of it takes away. */
static bool has_cleanup;

/* When the present call or gap began. */
static uint64_t began_ns;

static uint64_t now_ns(void)
{
	return read_clock_ns(CLOCK_MONOTONIC);
}

/* A plug-in's libcorelend is not in the global scope, where RTLD_NEXT would look. */
static void *find_real(const char *name)
{
	int error = errno;
	void *found = dlsym(dlopen("libcorelend.so.0", RTLD_LAZY | RTLD_NOLOAD) ?: RTLD_NEXT, name);

	errno = error;
	return found;
}

static void list_replaced(uintptr_t *replaced)
{
	replaced[STUB_CALL] = (uintptr_t)corelend_call;
	replaced[STUB_DEFER] = (uintptr_t)find_real("corelend_defer");
	replaced[STUB_PROGRESS] = (uintptr_t)find_real("corelend_progress");
	replaced[STUB_MALLOC] = (uintptr_t)__libc_malloc;
	replaced[STUB_CALLOC] = (uintptr_t)__libc_calloc;
	replaced[STUB_REALLOC] = (uintptr_t)__libc_realloc;
	replaced[STUB_MEMALIGN] = (uintptr_t)__libc_memalign;
	replaced[STUB_POSIX_MEMALIGN] = (uintptr_t)posix_memalign;
	replaced[STUB_FREE] = (uintptr_t)__libc_free;
}

static uint64_t key_of_code(uintptr_t code)
{
	struct dl_find_object found;

	if (_dl_find_object((void *)code, &found))
		return 0;
	return key_mix(key_of_file(found.dlfo_link_map->l_name),
		       code - found.dlfo_link_map->l_addr);
}

/* Returns the site, or else a vacant or stale one to take. */
static struct site *find_site(uintptr_t function, uintptr_t caller, size_t size, bool *known)
{
	size_t home = key_mix(function + size, caller) % SITES;

	for (size_t step = 0; step < SITES; step++) {
		struct site *site = &sites[(home + step) % SITES];

		*known = site->function == function && site->caller == caller && site->size == size;
		if (*known || !site->function)
			return site;
	}
	return &sites[home];
}

/* Reports the call's symbol. Returns how many bytes of its argument the runtime would predict. */
static size_t report_symbol(uintptr_t function, uintptr_t caller, const void *args, size_t size)
{
	uint64_t words[PREDICTOR_WORDS] = { 0 }, key;
	size_t kept = smaller(size, sizeof(words));
	bool known, in_place;
	struct site *site = find_site(function, caller, kept, &known);

	if (!known) {
		key = key_mix(key_mix(key_of_code(function), key_of_code(caller)), kept);
		*site = (struct site){ function, caller, kept, places++, key, 0, { 0 } };
		writer_emit(EVENT_DEFINE_ENTRY,
			    function - writer_name_file((void *)function, false));
	}
	copy_bytes(words, args, kept);
	/* A site's first call could differ only from addresses, which change with the run. */
	key = known ? key_mix(site->key, (uintptr_t)args - site->address) : site->key;
	in_place = known && site->address == (uintptr_t)args;
	for (size_t word = 0; in_place && word < (kept + 7) / 8; word++)
		key = key_mix(key, words[word] - site->words[word]);
	site->address = (uintptr_t)args;
	copy_bytes(site->words, words, sizeof(words));
	writer_emit(EVENT_REACH, site->place);
	writer_emit(EVENT_KEY, key);
	return in_place ? kept : 0;
}

/* Returns false if there is no observer to wait for. */
static bool await_answer(void)
{
	for (uint64_t deadline_ns = now_ns() + ANSWER_WAIT_NS;;) {
		/* The observer has done with the question: pairs with its store in serve(). */
		uint32_t answered = __atomic_load_n(&recording->answered, __ATOMIC_ACQUIRE);

		/* A signal handler may have forked. */
		if (!writer_is_recorded(SUBJECT_CALLS) ||
		    __atomic_load_n(&recording->unobserved, __ATOMIC_RELAXED))
			return false;
		if (answered == recording->asked)
			return true;
		if (now_ns() > deadline_ns ||
		    !writer_wait(&recording->answered, answered, ANSWER_POLL_NS))
			__atomic_store_n(&recording->unobserved, true, __ATOMIC_RELAXED);
	}
}

static void ask_observer(const struct timed_call *call, size_t predicted_bytes, uintptr_t stack)
{
	struct question *question = &recording->question;
	uintptr_t thread = (uintptr_t)__builtin_thread_pointer(), args = (uintptr_t)call->args;

	/* A signal handler may have jumped out of the last wait. */
	if (!await_answer())
		return;
	if (!question->token_address) {
		question->token_address = (uintptr_t)&recording->token;
		question->thread_pointer = thread;
		question->vdso = getauxval(AT_SYSINFO_EHDR);
		question->exempt[EXEMPT_RSEQ] = (struct byte_range){
			thread + __rseq_offset, thread + __rseq_offset + sizeof(struct rseq)
		};
		list_replaced(question->replaced);
		question->usable_size = malloc_usable_size;
	}
	question->number = calls - 1;
	question->function = call->function;
	question->args = call->args;
	question->exempt[EXEMPT_ARGUMENT] = (struct byte_range){ args, args + predicted_bytes };
	question->exempt[EXEMPT_STACK] = (struct byte_range){ page_of(stack), stack };
	/* The question before its number: pairs with the observer's load in serve(). */
	__atomic_fetch_add(&recording->asked, 1, __ATOMIC_RELEASE);
	SYSCALL(futex, &recording->asked, FUTEX_WAKE, 1);
	await_answer();
}

static void ignore(void *argument)
{
}

static bool thread_has_cleanups(void)
{
	struct _pthread_cleanup_buffer probe;

	_pthread_cleanup_push(&probe, ignore, NULL);
	_pthread_cleanup_pop(&probe, 0);
	return probe.__prev;
}

static void run_timed(const void *argument)
{
	const struct timed_call *call = argument;

	has_cleanup = thread_has_cleanups();
	began_ns = now_ns();
	call->function(call->args);
	/* In another coroutine, a later call may have begun meanwhile. */
	if (outermost != call)
		return;
	writer_emit(EVENT_RETURN, now_ns() - began_ns);
	began_ns = now_ns();
}

static uint32_t seal_of(const struct timed_call *call)
{
	return key_mix((uintptr_t)call, 0);
}

static bool is_nested(const struct timed_call *call)
{
	uintptr_t main_stack = (uintptr_t)__libc_stack_end;

	if ((uintptr_t)outermost <= (uintptr_t)call || (has_cleanup && !thread_has_cleanups()))
		return false;
	if (main_stack - (uintptr_t)call < MAIN_STACK_BYTES && (uintptr_t)outermost < main_stack)
		return outermost->seal == seal_of(outermost);
	/* Any other stack may be gone. This wakes nobody, and compares a word without faulting. */
	return !SYSCALL(futex, &outermost->seal, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, &calls,
			seal_of(outermost));
}

static void call_through(void (*fn)(const void *args), const void *args, size_t size)
{
	typeof(real_call) real = __atomic_load_n(&real_call, __ATOMIC_RELAXED);

	if (!real) {
		real = find_real("corelend_call");
		__atomic_store_n(&real_call, real, __ATOMIC_RELAXED);
	}
	/* A program that refers to corelend_call() weakly may have no other. */
	if (real)
		real(fn, args, size);
	else
		fn(args);
}

void corelend_call(void (*fn)(const void *args), const void *args, size_t size)
{
	struct timed_call call = { fn, args, seal_of(&call) };
	uint64_t gap_ns;
	size_t predicted_bytes;

	if (!writer_claim(SUBJECT_CALLS) || !writer_is_recorded(SUBJECT_CALLS)) {
		writer_omit(SUBJECT_CALLS);
		call_through(fn, args, size);
		return;
	}
	if (is_nested(&call)) {
		call_through(fn, args, size);
		return;
	}
	gap_ns = now_ns() - (began_ns ?: loaded_ns);
	has_cleanup = false;
	outermost = &call;
	/* The mark before the events, for a signal handler that makes a call of its own. */
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	predicted_bytes = report_symbol((uintptr_t)fn, (uintptr_t)__builtin_return_address(0), args,
					size);
	writer_emit(EVENT_CALL, gap_ns);
	calls++;
	ask_observer(&call, predicted_bytes, (uintptr_t)__builtin_dwarf_cfa());
	call_through(run_timed, &call, sizeof(call));
	outermost = NULL;
}

__attribute__((destructor)) static void report_exit(void)
{
	if (writer_is_recorded(SUBJECT_CALLS))
		writer_emit(EVENT_EXIT, now_ns() - began_ns);
}

// SPDX-License-Identifier: MIT
/* The process's channel: its life across fork, its slots and its decision page. */
#include "lib/client/client.h"

#include <corelend/system_call.h>
#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "lib/client/join.h"
#include "lib/client/sandbox.h"
#include "lib/base/clock.h"

/* A writer that is still at it after this many reads was preempted or killed. */
#define DECISION_READ_ATTEMPTS 64

/* Tells that the pools runtime has brought this library, and not the program. */
extern void corelend_pools_add(void) __attribute__((weak));

/* Joining maps the memfd over these pages, so there is always a channel. */
static struct corelend_channel shareable_channel;
/* For the child of a fork that may not even call mmap(). */
static struct corelend_channel private_channel;
static struct corelend_channel *channel = &shareable_channel;

enum {
	UNOFFERED,
	OFFERING,
	OFFERING_AWAITED,
	OFFERED
};
static uint32_t offer;

bool client_serves_stand_in;
bool client_restricted;
bool client_sandboxed;
bool client_precedes_libc;

/* Known at load, so that with no agent a program that sandboxes itself later sees no attempt. */
static bool has_agent;
static bool links_corelend;

static pthread_key_t slot_key;
static bool have_slot_key;
__thread struct corelend_slot *client_slot;

/* Not under a pthread mutex, whose functions another library may wrap. */
static void offer_channel(void)
{
	if (__sync_bool_compare_and_swap(&offer, UNOFFERED, OFFERING)) {
		/* Such a child still has the mapping of its last ancestor that joined. */
		if (channel == &private_channel)
			__atomic_fetch_add(&shareable_channel.header.untuned_forks, 1,
					   __ATOMIC_RELAXED);
		else if (has_agent)
			join_agent(channel);
		/* The mapping before the flag; pairs with corelend_client_channel(). */
		if (__atomic_exchange_n(&offer, OFFERED, __ATOMIC_RELEASE) == OFFERING_AWAITED)
			CORELEND_SYSCALL(futex, (long)&offer, FUTEX_WAKE_PRIVATE, INT_MAX);
	} else if (__sync_val_compare_and_swap(&offer, OFFERING, OFFERING_AWAITED) != OFFERED) {
		CORELEND_SYSCALL(futex, (long)&offer, FUTEX_WAIT_PRIVATE, OFFERING_AWAITED);
	}
}

struct corelend_channel *corelend_client_channel(void)
{
	while (__atomic_load_n(&offer, __ATOMIC_ACQUIRE) != OFFERED)
		offer_channel();
	return channel;
}

bool corelend_client_may_join(void)
{
	return channel != &private_channel && !client_sandboxed;
}

static void note_slots_used(uint32_t count)
{
	uint32_t used = __atomic_load_n(&channel->header.slots_used, __ATOMIC_RELAXED);

	while (used < count &&
	       !__atomic_compare_exchange_n(&channel->header.slots_used, &used, count, true,
					    __ATOMIC_RELAXED, __ATOMIC_RELAXED))
		;
}

static struct corelend_slot *claim_slot(pid_t tid, uint32_t flags)
{
	struct corelend_slot *slots = corelend_client_channel()->slots;

	for (uint32_t index = CORELEND_SHARED_SLOT + 1; index < CORELEND_SLOTS; index++) {
		struct corelend_slot *slot = &slots[index];
		uint32_t vacant = 0;

		/* The last owner's counts before ours; pairs with release_slot(). */
		if (!__atomic_load_n(&slot->tid, __ATOMIC_RELAXED) &&
		    __atomic_compare_exchange_n(&slot->tid, &vacant, tid, false, __ATOMIC_ACQUIRE,
						__ATOMIC_RELAXED)) {
			__atomic_store_n(&slot->flags, flags, __ATOMIC_RELAXED);
			note_slots_used(index + 1);
			return slot;
		}
	}
	return NULL;
}

static void release_slot(struct corelend_slot *slot)
{
	__atomic_store_n(&slot->flags, 0, __ATOMIC_RELAXED);
	__atomic_store_n(&slot->tid, 0, __ATOMIC_RELEASE);
}

static void thread_ended(void *slot)
{
	client_slot = NULL;
	release_slot(slot);
}

static struct corelend_slot *claim_own_slot(void)
{
	struct corelend_slot *slot = claim_slot(corelend_thread_id(), 0);
	int saved_errno = errno;

	if (!slot)
		return &channel->slots[CORELEND_SHARED_SLOT];
	if (have_slot_key)
		pthread_setspecific(slot_key, slot);
	errno = saved_errno;
	return slot;
}

struct corelend_counts *corelend_client_counts(void)
{
	if (!client_slot)
		client_slot = claim_own_slot();
	return &client_slot->counts;
}

struct corelend_slot *corelend_client_add_worker(pid_t worker)
{
	return claim_slot(worker, CORELEND_TASK_WORKER);
}

void corelend_client_remove_worker(struct corelend_slot *slot)
{
	if (slot)
		release_slot(slot);
}

static bool expired(const struct corelend_decision_page *page)
{
	if (!__atomic_load_n(&page->expiry_ns, __ATOMIC_RELAXED))
		return true;
	/* Exact enough for a lease, and needs neither the kernel nor the time-stamp counter. */
	return !corelend_decision_stands(page, read_clock_ns(CLOCK_MONOTONIC_COARSE));
}

uint32_t corelend_client_decision(struct corelend_decision *decision)
{
	const struct corelend_decision_page *page = &corelend_client_channel()->decision_page;
	uint32_t sequence = 0;

	for (int attempt = 0; attempt < DECISION_READ_ATTEMPTS; attempt++) {
		/* Pairs with the writer's store of an even sequence. */
		sequence = __atomic_load_n(&page->sequence, __ATOMIC_ACQUIRE);
		if (expired(page))
			break;
		*decision = page->decision;
		/* The copy before the second load; pairs with the fence after the odd store. */
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (!(sequence & 1) &&
		    sequence == __atomic_load_n(&page->sequence, __ATOMIC_RELAXED))
			return sequence;
	}
	memset(decision, 0, sizeof(*decision));
	return sequence;
}

/* A program that asked for corelend is taken to have no filter until it is heard to ask for one. */
static bool child_may_join(void)
{
	return !client_sandboxed && (!client_restricted || links_corelend || client_precedes_libc);
}

/* The child must neither count in its parent's channel nor obey its parent's decisions. */
static void blank_channel(void)
{
	if (channel == &shareable_channel && child_may_join()) {
		/*
		 * Should this fail, the two share counters, which costs only the tuner's accuracy.
		 */
		(void)mmap(channel, sizeof(*channel), PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
		return;
	}
	if (channel == &private_channel)
		memset(channel, 0, sizeof(*channel));
	channel = &private_channel;
}

static void forget_parent(void)
{
	int saved_errno = errno;

	blank_channel();
	offer = UNOFFERED;
	client_slot = NULL;
	if (have_slot_key)
		pthread_setspecific(slot_key, NULL);
	errno = saved_errno;
}

static void prepare_client(char **environment, bool may_join)
{
	static bool prepared;

	has_agent = may_join && agent_is_expected(environment);
	if (prepared)
		return;
	prepared = true;
	have_slot_key = !__pthread_key_create(&slot_key, thread_ended);
	pthread_atfork(NULL, NULL, forget_parent);
}

/* The program did not ask for corelend, so no filter of its own was written with it in mind. */
static void prepare_for_stand_in(char **environment)
{
	bool sandboxed = sandbox_is_present(environment);

	client_restricted = client_restricted || sandboxed || sandbox_is_possible();
	links_corelend = sandbox_knows_corelend();
	client_serves_stand_in = true;
	prepare_client(environment, !sandboxed);
}

bool corelend_client_start(char **environment)
{
	prepare_for_stand_in(environment);
	corelend_client_channel();
	return !client_restricted;
}

/* Ahead of the other runtimes' constructors, so that their fork handlers find the channel blank. */
__attribute__((constructor(101))) static void start_client(void)
{
	int saved_errno = errno;

	if (client_serves_stand_in)
		return;
	if (corelend_pools_add)
		prepare_for_stand_in(environ);
	else
		prepare_client(environ, true);
	errno = saved_errno;
}

/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/* The writer's side of the decision page, for user space. */
#ifndef _UAPI_CORELEND_PUBLISH_H
#define _UAPI_CORELEND_PUBLISH_H

#include <corelend/channel.h>

static inline void corelend_renew(struct corelend_decision_page *page, __u64 now_ns)
{
	__atomic_store_n(&page->expiry_ns, now_ns + CORELEND_LEASE_MS * 1000000ULL,
			 __ATOMIC_RELAXED);
}

/* @sequence is the writer's own copy, 0 at first. Renew first, or the decision is born expired. */
static inline void corelend_publish(struct corelend_decision_page *page, __u32 *sequence,
				    const struct corelend_decision *decision)
{
	__atomic_store_n(&page->sequence, ++*sequence, __ATOMIC_RELAXED);
	/* The odd sequence before the decision; pairs with corelend_client_decision()'s fence. */
	__atomic_thread_fence(__ATOMIC_RELEASE);
	page->decision = *decision;
	/* The decision before the even sequence; pairs with that function's first load. */
	__atomic_store_n(&page->sequence, ++*sequence, __ATOMIC_RELEASE);
}

/* Where a writer's own copy starts, for a page that another has written before. */
static inline __u32 corelend_last_sequence(const struct corelend_decision_page *page)
{
	return (__atomic_load_n(&page->sequence, __ATOMIC_RELAXED) + 1) & ~1U;
}

static inline void corelend_withdraw(struct corelend_decision_page *page, __u32 *sequence)
{
	corelend_publish(page, sequence, &(struct corelend_decision){ 0 });
	__atomic_store_n(&page->expiry_ns, 0, __ATOMIC_RELAXED);
}

#endif

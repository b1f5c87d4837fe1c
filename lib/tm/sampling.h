/* SPDX-License-Identifier: MIT */
/* Counts transactions for the agent. sampling.c explains the samples. */
#ifndef CORELEND_TM_SAMPLING_H
#define CORELEND_TM_SAMPLING_H

#include "lib/client/client.h"
#include "lib/tm/thread.h"

/* Sites that get a bucket in order of appearance, as a power of two. Any more get one by hash. */
#define TM_SITE_BITS 9

/* A site's address times CORELEND_SITES, plus its bucket; 0 when free. Entries never change. */
extern uintptr_t tm_sites[1 << TM_SITE_BITS];

static inline unsigned int tm_site_hash(uintptr_t site)
{
	return (uint32_t)site * 0x9e3779b1U >> (32 - TM_SITE_BITS);
}

unsigned int tm_site_bucket(uintptr_t site);

/* Notes that a transaction begins. If this returns false, tm_sampler_begin_slow() must follow. */
static inline bool tm_sampler_begin(struct tm_sampler *sampler, uintptr_t site)
{
	if (unlikely(!--sampler->countdown ||
		     sampler->sequence != load_relaxed(&sampler->page->sequence)))
		return false;
	if (unlikely(site != sampler->site)) {
		uintptr_t entry = load_relaxed(&tm_sites[tm_site_hash(site)]);
		uintptr_t bucket = entry - site * CORELEND_SITES;

		if (unlikely(bucket >= CORELEND_SITES || !(sampler->known_sites >> bucket & 1)))
			return false;
		sampler->site = site;
		sampler->site_commits = &sampler->counts->site_commits[bucket];
	}
	return true;
}

void tm_sampler_begin_slow(struct tm_thread *self, uintptr_t site);

/* Sends the next transaction through tm_sampler_begin_slow(), which reads the decision afresh. */
static inline void tm_sampler_invalidate(struct tm_sampler *sampler)
{
	/* Odd, so the page has it at most for a moment. */
	sampler->sequence = UINT32_MAX;
}

static inline void tm_sampler_count_commit(struct tm_sampler *sampler)
{
	/* As corelend_count(), which the compiler makes three instructions of. */
	__asm__ volatile("incq %0" : "+m"(sampler->counts->commits));
	__asm__ volatile("incq %0" : "+m"(*sampler->site_commits));
}

/* For a sample that is about to commit. */
void tm_sampler_count_sample(struct tm_thread *self);

/* These two bracket the end of a sample: while its logs stand, and once it is outside. */
bool tm_sampler_repeats(struct tm_thread *self);
void tm_sampler_end_sample(struct tm_thread *self, bool repeats);

void tm_sampler_attach(struct tm_thread *self);

/* In the child of a fork: the thread joins afresh, but only if it transacts again. */
void tm_sampler_detach(struct tm_thread *self);

#endif

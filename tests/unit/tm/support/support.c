// SPDX-License-Identifier: MIT
#include "tests/unit/tm/support/support.h"

#include <corelend/publish.h>
#include <stdlib.h>

__thread struct rtm_script rtm_script;
bool rtm_present = true;

bool tm_rtm_usable(void)
{
	return rtm_present;
}

uint32_t tm_rtm_begin(const uint32_t *lock)
{
	size_t attempt = rtm_script.attempts++;

	assert_false(rtm_script.active);
	if (load_relaxed(lock))
		return TM_RTM_EXPLICIT;
	if (attempt >= rtm_script.count)
		return TM_RTM_CONFLICT | TM_RTM_RETRY;
	rtm_script.active = rtm_script.statuses[attempt] == TM_RTM_STARTED;
	return rtm_script.statuses[attempt];
}

void tm_rtm_commit(void)
{
	assert_true(rtm_script.active);
	rtm_script.active = false;
	rtm_script.commits++;
}

void publish_knobs(struct corelend_knobs knobs)
{
	struct corelend_decision_page *page = &corelend_client_channel()->decision_page;
	static uint32_t sequence;

	corelend_renew(page, tm_now_ns());
	corelend_publish(page, &sequence, &(struct corelend_decision){ .knobs = knobs });
}

/* Keeps the lease from running out on a slow machine. A test that ends the lease sets it to 0. */
static void renew(void)
{
	struct corelend_decision_page *page = &corelend_client_channel()->decision_page;

	if (load_relaxed(&page->expiry_ns))
		corelend_renew(page, tm_now_ns());
}

uint32_t increment(uint64_t *word)
{
	uint32_t path;

	renew();
	path = _ITM_beginTransaction(ORDINARY) & (ITM_RUN_INSTRUMENTED | ITM_RUN_UNINSTRUMENTED);
	if (path == ITM_RUN_INSTRUMENTED)
		_ITM_WU8(word, _ITM_RU8(word) + 1);
	else
		++*word;
	_ITM_commitTransaction();
	return path;
}

static void *run_rival(void *argument)
{
	static const uint32_t started = TM_RTM_STARTED;
	struct rival *rival = argument;

	rtm_script = (struct rtm_script){ .statuses = &started, .count = rival->in_hardware };
	rival->commits_before = corelend_client_counts()->commits;
	store_release(&rival->counts, corelend_client_counts());
	_ITM_beginTransaction(ORDINARY);
	for (size_t index = 0; index < ARRAY_SIZE(rival->words) && rival->words[index]; index++)
		_ITM_WU8(rival->words[index], _ITM_RU8(rival->words[index]) + 1);
	_ITM_commitTransaction();
	store_release(&rival->returned, true);
	return NULL;
}

void let_rival_commit(struct rival *rival)
{
	assert_int_equal(pthread_create(&rival->thread, NULL, run_rival, rival), 0);
	while (!load_acquire(&rival->counts) ||
	       load_acquire(&rival->counts->commits) == rival->commits_before)
		sched_yield();
}

// SPDX-License-Identifier: MIT
#include "agent/controllers/loops/findings.h"

#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

#define READ(member) __atomic_load_n(&page->member, __ATOMIC_RELAXED)

static bool copy_record(struct loop_record *copy, const struct loop_record *shared)
{
	*copy = *shared;
	/* Keeps the compiler from reading the page again in place of the copy. */
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	copy->function[LOOP_TEXT_SIZE - 1] = '\0';
	copy->source[LOOP_TEXT_SIZE - 1] = '\0';
	copy->cause[LOOP_TEXT_SIZE - 1] = '\0';
	return copy->outcome < LOOP_OUTCOME_COUNT;
}

/* The later outcome stands, if there is one. */
static void merge(struct loop_record *sum, const struct loop_record *later)
{
	if (later->outcome != LOOP_UNTRIED) {
		sum->outcome = later->outcome;
		memcpy(sum->cause, later->cause, sizeof(sum->cause));
	}
	sum->time_ns += later->time_ns;
	sum->jobs += later->jobs;
	sum->committed_jobs += later->committed_jobs;
	sum->dispatched += later->dispatched;
	sum->committed += later->committed;
	sum->saved_ns = (uint64_t)sum->saved_ns + later->saved_ns;
}

void findings_add(struct findings *findings, const struct loops_page *page)
{
	uint32_t obstacle = READ(obstacle), count = READ(record_count);
	size_t earlier = findings->record_count;

	findings->obstacle = obstacle < LOOP_OBSTACLE_COUNT ? obstacle : LOOP_OBSTACLE_NONE;
	findings->dispatched += READ(dispatched);
	findings->committed += READ(committed);
	findings->saved_ns += READ(saved_ns);
	for (size_t index = 0; index < MIN(count, LOOP_RECORDS); index++) {
		struct loop_record record;
		size_t place = 0;

		if (!copy_record(&record, &page->records[index]))
			continue;
		while (place < earlier && findings->records[place].key != record.key)
			place++;
		if (place < earlier)
			merge(&findings->records[place], &record);
		else if (findings->record_count < LOOP_RECORDS)
			findings->records[findings->record_count++] = record;
	}
}

/* SPDX-License-Identifier: MIT */
/* Reads the periods that a transactional runtime logs in its section, and trusts none of them. */
#ifndef CORELEND_AGENT_CONTROLLERS_SEARCH_PERIODS_H
#define CORELEND_AGENT_CONTROLLERS_SEARCH_PERIODS_H

#include "agent/controller.h"

enum period_kind {
	PERIOD_STEADY, /* a fair measurement of its phase and its configuration */
	PERIOD_CHANGEOVER, /* the first of either, in which threads wake up and caches fill */
	PERIOD_UNCLEAR, /* it holds other phases' work, or a pause */
	PERIOD_LOST, /* all those that were overwritten before they were read */
};

/* @ended_ns is on the program's clock. @phase is below CORELEND_PHASES. */
struct logged_period {
	enum period_kind kind;
	unsigned int phase;
	uint64_t choice, ended_ns;
	struct interval interval;
};

/**
 * struct period_reader - zeroed, it is at the start of the log
 * @count: how many periods it has passed
 * @last: the latest of them
 * @usual_ns: how long they have been lately
 * @mixed_ns: for how long they have all been mixed
 */
struct period_reader {
	uint64_t count;
	struct corelend_period last;
	uint64_t usual_ns, mixed_ns;
};

/* Calls @take for each period that is new, at most CORELEND_PERIODS times. */
void periods_read(struct period_reader *reader, const struct section *section,
		  void (*take)(void *context, const struct logged_period *period), void *context);

#endif

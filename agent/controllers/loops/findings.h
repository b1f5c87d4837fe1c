/* SPDX-License-Identifier: MIT */
/* Checked copies of what runners say about a program's loops. */
#ifndef CORELEND_AGENT_CONTROLLERS_LOOPS_FINDINGS_H
#define CORELEND_AGENT_CONTROLLERS_LOOPS_FINDINGS_H

#include <stddef.h>

#include "agent/loops/page.h"

/* As in struct loops_page, but every text ends and every enum is in range. Zeroed to start. */
struct findings {
	enum loop_obstacle obstacle;
	uint64_t dispatched, committed;
	double saved_ns;
	size_t record_count;
	struct loop_record records[LOOP_RECORDS];
};

/* Adds a runner's to those of the program's earlier runners. */
void findings_add(struct findings *findings, const struct loops_page *page);

#endif

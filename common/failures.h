/* SPDX-License-Identifier: MIT */
/* Why an attempt to run a call ahead failed: the agent reports a name, and the command a cause. */
#ifndef CORELEND_COMMON_FAILURES_H
#define CORELEND_COMMON_FAILURES_H

#include <corelend/functions.h>

/**
 * struct failure_text - the words for one kind of failure
 * @name: its key in reports, which scripts rely on
 * @cause: what happened, as a clause that can follow "because"
 * @hint: what the programmer can do about it, or NULL
 */
struct failure_text {
	const char *name, *cause, *hint;
};

/* Every entry but that of CORELEND_FAILURE_NONE is filled in. */
extern const struct failure_text failure_texts[CORELEND_FAILURE_COUNT];

/* Returns CORELEND_FAILURE_NONE for a name that this version does not know. */
enum corelend_failure failure_from_name(const char *name);

#endif

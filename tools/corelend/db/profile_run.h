/* SPDX-License-Identifier: MIT */
/* One timed run of a program in a fixed configuration, for "corelend profile". */
#ifndef CORELEND_COMMAND_DB_PROFILE_RUN_H
#define CORELEND_COMMAND_DB_PROFILE_RUN_H

#include <corelend/decision.h>
#include <jansson.h>

/**
 * struct outcome - one run of a program
 * @report: that of "corelend run", for the caller to free; NULL if the run failed
 * @seconds: how long it took
 * @failure: if it failed, how
 */
struct outcome {
	json_t *report;
	double seconds;
	char failure[256];
};

/* Runs @command with every knob that a search varies fixed, no input, and its output dropped. */
struct outcome profile_run(char **command, const struct corelend_knobs *knobs);

#endif

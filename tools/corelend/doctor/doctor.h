/* SPDX-License-Identifier: MIT */
/* The checks of "corelend doctor". They only read files, and so change and load nothing. */
#ifndef CORELEND_COMMAND_DOCTOR_DOCTOR_H
#define CORELEND_COMMAND_DOCTOR_DOCTOR_H

#include <jansson.h>
#include <stdbool.h>

/**
 * struct machine - what the checks look at
 * @root: where /proc, /sys, /boot and /lib are; "" for the real ones
 * @rtm_usable: a trial transaction has committed
 * @rtm_has_erratum: the CPU is one whose RTM is not to be trusted
 * @rtm_always_aborts: CPUID says that microcode has turned RTM off
 * @shape: as in struct topology; empty if hwloc cannot read it
 * @missing_file: the first of corelend's own files that is not where it should be, or NULL
 * @no_room_for_run: why no run can be tuned under the caller's limits, or NULL
 * @no_room_for_agent: why no agent can be started under them, or NULL
 * @agent: what the agent says of itself, or NULL if there is none or it did not answer
 * @agent_error: why it did not, or NULL
 */
struct machine {
	const char *root;
	bool rtm_usable, rtm_has_erratum, rtm_always_aborts;
	const char *shape;
	const char *missing_file;
	const char *no_room_for_run, *no_room_for_agent;
	const json_t *agent;
	const char *agent_error;
};

/*
 * Returns an array of objects with "name", "finding", "remedy" (null if nothing is amiss) and
 * "state": "ok", "limited" where something optional is missing, or "broken".
 */
json_t *doctor_examine(const struct machine *machine);

#endif

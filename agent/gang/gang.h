/* SPDX-License-Identifier: MIT */
/*
 * The agent's side of gang scheduling. It starts a tracer for a user when that user's runs may be
 * short of CPUs, tells it which process trees to watch, and collects its records.
 */
#ifndef CORELEND_AGENT_GANG_GANG_H
#define CORELEND_AGENT_GANG_GANG_H

#include <jansson.h>
#include <sys/socket.h>

#include "agent/agent.h"
#include "agent/gang/page.h"

/**
 * struct gang_run - one tree of processes
 * @link: among its user's
 * @user: NULL if it could not be opened
 * @requested: its user's settings
 * @settings: those in force
 * @root: the process at its top
 * @number: by which records name it
 * @slot: among the roots of the page
 * @error: the errno for which it last had no tracer when it needed one, or 0; EUSERS at a limit
 * @record_count: how many of @records are in use
 * @records: checked copies, the most telling ones of all its tracers
 */
struct gang_run {
	LIST_ENTRY(gang_run) link;
	struct gang_user *user;
	const struct corelend_settings *requested;
	struct corelend_settings settings;
	pid_t root;
	uint32_t number;
	unsigned int slot;
	int error;
	size_t record_count;
	struct gang_record *records;
};

static inline bool gang_is_enabled(const struct corelend_settings *settings)
{
	return settings->knobs.gang == CORELEND_GANG_AUTO && !(settings->flags & CORELEND_RUN_DRY);
}

/* @owner's process is the root, and counts against @account. @settings must outlast @run. */
void gang_open(struct gang_run *run, struct agent *agent, const struct ucred *owner, uid_t account,
	       const struct corelend_settings *settings);
void gang_close(struct gang_run *run);

/* Whether an open run has that process at its top. */
bool gang_has_root(pid_t pid);

/* Brings the records of the run up to date. */
void gang_collect(struct gang_run *run);

/* Adds what the records say to the array "pools" of a run's report. */
void gang_report(const struct gang_run *run, json_t *report);

#endif

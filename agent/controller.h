/* SPDX-License-Identifier: MIT */
/*
 * A controller tunes one aspect of a program: its transactions, its thread pools, its speculation.
 * This header is all that a controller knows of the agent's core, and all that the core knows of a
 * controller. To add one, write a struct controller_ops in a new folder of agent/controllers/, and
 * add a row to agent/controllers/table.c.
 *
 * In each round the core does this for every client that is due:
 *
 *	sample -> observe() -> demand() -> the arbiter -> decide() -> explain() -> apply
 *
 * Controllers are called in the order of the table, and each sees what the earlier ones wrote into
 * the demand and the proposal. That is the only way in which they affect each other.
 */
#ifndef CORELEND_AGENT_CONTROLLER_H
#define CORELEND_AGENT_CONTROLLER_H

#include <corelend/socket.h>
#include <jansson.h>
#include <systemd/sd-event.h>

#include "agent/arbiter/arbiter.h"
#include "agent/log.h"
#include "agent/naming.h"
#include "agent/section.h"
#include "agent/store_async.h"
#include "common/learn/recommend/trial.h"

/**
 * struct client_view - what a controller may know of a client; the core keeps it up to date
 * @pid: the process
 * @pidfd: the same, unless it had ended when it joined
 * @uid: its user ID
 * @gid: the group ID of its run, once @computes
 * @user: whose limits it counts against
 * @store: for loading and saving what is learnt about its program
 * @settings: its user's, with the administrator's for the rest
 * @totals: its counters
 * @tasks: a sample of each of its tasks, by slot; the latest one from decide() on
 * @task_count: how many slots
 * @threads: how many of its threads have one
 * @backends: bit n is set if its runtime can run enum corelend_backend n
 * @mask: its affinity mask; empty if it exited before that was read
 * @quota: the tightest cgroup quota over it, in CPUs
 * @cpu_limit: how many CPUs @mask and @quota allow
 * @enforced_share: how many of those it must keep to because others need the rest, or 0
 * @joined_ns: when it became a client
 * @sampled_ns: when it was last sampled
 * @counted_ns: when any of @totals last grew, or 0
 * @placed_ns: when its threads were last pinned; 0 while they are not
 * @ended: it has exited or called exec, and is removed after one more sample
 * @takes_turns: it is being gang scheduled, so its speed says nothing about its knobs
 * @discovered: it has no runtime and did not ask to be a client, so only its loops are tuned
 * @named: root has named it, so it may take turns and be placed even if it is @discovered
 * @naming: while it is @named
 * @computes: its main thread was seen computing, and its run is still open
 * @cpus: its demand and its grant, and the CPUs and quotas within which the arbiter keeps it
 * @arbiter: the state of the whole machine
 * @cpu_samples: the latest sample of each CPU, by number
 * @event: the event loop
 * @warn: tells the log and the user of something that could not be done; only the first is kept
 * @wake: makes the client due for a round at once
 */
struct client_view {
	pid_t pid;
	int pidfd;
	uid_t uid;
	gid_t gid;
	struct user *user;
	struct store_client *store;
	struct corelend_settings settings;

	struct corelend_counts totals;
	struct corelend_task_sample *tasks;
	size_t task_count;
	unsigned int threads;
	uint32_t backends;
	struct corelend_cpus mask;
	unsigned int quota, cpu_limit, enforced_share;
	uint64_t joined_ns, sampled_ns, counted_ns, placed_ns;
	bool ended, takes_turns, discovered, named, computes;
	struct naming naming;

	const struct arbiter_client *cpus;
	const struct arbiter *arbiter;
	const struct corelend_cpu_sample *cpu_samples;
	sd_event *event;

	void (*warn)(const struct client_view *client, const char *message);
	void (*wake)(const struct client_view *client);
};

/* In a dry run nothing is applied, and a controller only says what it would do. */
static inline bool is_dry_run(const struct client_view *client)
{
	return client->settings.flags & CORELEND_RUN_DRY;
}

/* How many CPUs the client's threads can use now. */
static inline unsigned int usable_cpus(const struct client_view *client)
{
	return client->enforced_share && client->enforced_share < client->cpu_limit ?
		       client->enforced_share :
		       client->cpu_limit;
}

/**
 * struct proposal - the decision that the controllers build together
 * @knobs: at first the user's settings; all zero in a dry run, when they are not applied
 * @claimed: bit n is set if a controller tunes enum corelend_knob n; later ones leave that alone
 */
struct proposal {
	struct corelend_knobs knobs;
	unsigned int claimed;
};

/* How often a controller needs its client sampled. The fastest that any asks for applies. */
enum sample_rate {
	SAMPLE_IDLE,
	SAMPLE_WATCHING, /* something may change soon; slower when the agent has many clients */
	SAMPLE_MEASURING, /* the same rate, however many there are */
	SAMPLE_TRIAL, /* a trial of a few milliseconds is running */
};

/**
 * struct controller_stats - figures that the core reports; each controller adds its part
 * @knobs: bit n is set if enum corelend_knob n has any effect on the client
 * @speedup: its measured speed relative to the untuned program, or 0 if that is not known
 * @regions: how many parallel regions it has started
 * @iterations: how many iterations of its loops were given to workers
 * @committed_iterations: and how many of those were used
 * @has_findings: there is something to tell its user, even if it is only a discovered client
 */
struct controller_stats {
	unsigned int knobs;
	double speedup;
	uint64_t regions, iterations, committed_iterations;
	bool has_findings;
};

enum report_detail {
	REPORT_OVERVIEW, /* for "corelend top", every second */
	REPORT_ABRIDGED, /* for a reply that has become too long for lists */
	REPORT_FULL,
};

/**
 * struct report_options - how a client is to be reported
 * @detail: how much is wanted
 * @knobs: the ones to name in a configuration, as in struct controller_stats
 */
struct report_options {
	enum report_detail detail;
	unsigned int knobs;
};

/**
 * struct controller_ops - a controller; every function but @probe may be NULL
 * @name: for messages
 * @state_size: of its state for one client. The core provides that zeroed, in pages that cost
 *              nothing until they are touched
 * @section: the part of a channel that it shares with its runtime; an id of 0 for none
 * @probe: returns true, having set up @state, if it has work with this client. It is asked when the
 *         client joins, and until then again before each decision and when the client leaves.
 *         @client and @section last as long as @state. @section is NULL if the client has none
 * @begin_round: once in each round, before any client is sampled
 * @observe: learns from what the client did since its last sample
 * @demand: asks for CPUs. The counts in @demand start from 0 each time, and its gain curve is kept
 * @note_tasks: tells the arbiter where those of its tasks have run that are in no slot
 * @decide: sets its knobs within @grant, and writes whatever else it decides into its section
 * @explain: writes a clause that says what is in force and why. Returns false if that is of
 *           interest only when no other controller has anything to say
 * @sample_rate: see enum sample_rate
 * @has_settled: returns true if a client that has just joined no longer needs frequent samples
 * @interrupt: its knobs were not in force, or the client was not sampled, so a measurement in
 *             progress is void. Returns true if that changes what it would decide
 * @reconfigure: the client's settings have changed
 * @stats: see struct controller_stats
 * @report: adds its keys to the client's JSON object. @state is NULL if @probe has not succeeded
 * @finish: the client is leaving: takes its last counts, and saves what was learnt
 * @release: frees what @state holds
 */
struct controller_ops {
	const char *name;
	size_t state_size;
	struct section_layout section;

	bool (*probe)(void *state, const struct client_view *client, const struct section *section);
	void (*begin_round)(uint64_t now_ns);
	void (*observe)(void *state, const struct interval *interval, uint64_t now_ns);
	void (*demand)(void *state, struct cpu_demand *demand, uint64_t now_ns);
	void (*note_tasks)(void *state, struct arbiter *arbiter, struct arbiter_client *cpus);
	void (*decide)(void *state, const struct cpu_grant *grant, struct proposal *proposal,
		       uint64_t now_ns);
	bool (*explain)(const void *state, char *text, size_t size);
	enum sample_rate (*sample_rate)(const void *state);
	bool (*has_settled)(const void *state);
	bool (*interrupt)(void *state);
	void (*reconfigure)(void *state);
	void (*stats)(const void *state, struct controller_stats *stats);
	void (*report)(const void *state, const struct report_options *options, json_t *client);
	void (*finish)(void *state);
	void (*release)(void *state);
};

#endif

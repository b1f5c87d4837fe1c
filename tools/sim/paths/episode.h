/* SPDX-License-Identifier: MIT */
/* The paper's environment: one processor runs a portion of a trace, and the others predictions. */
#ifndef CORELEND_SIM_PATHS_EPISODE_H
#define CORELEND_SIM_PATHS_EPISODE_H

#include "tools/sim/background.h"
#include "tools/sim/paths/prediction_index.h"
#include "tools/sim/reserve.h"

/* A prediction is split 1, 2, 4 or 8 ways. */
#define SPLITS 4
#define MOST_WAYS (1U << (SPLITS - 1))

/**
 * struct environment - the simulated machine. A step is the time that one path takes.
 * @prediction_index: the trace and its predictions
 * @cpus: how many processors there are, the program's own included
 * @splits: 1 if a prediction goes to one processor, or SPLITS
 * @cost: the steps that the program spends on assigning one processor
 * @penalty: those that an invalid choice wastes
 * @load: the share of the time for which other work takes each processor but the program's
 */
struct environment {
	const struct prediction_index *prediction_index;
	uint32_t cpus;
	uint32_t splits;
	uint32_t cost;
	uint32_t penalty;
	double load;
};

/**
 * struct job - what one processor was given
 * @start: the position of its first path
 * @size: how many paths it has
 * @began: when the processor began it
 * @ended: when that had finished, or was taken by other work
 * @right: the prediction is correct, and was finished
 * @saved: how many of its paths the program was spared
 */
struct job {
	uint32_t start, size;
	uint64_t began, ended;
	bool right;
	uint32_t saved;
};

/**
 * struct option_taken - a choice, which lasts several steps
 * @chosen: when it was made
 * @start: the position of the first path that it concerns
 * @size: how many it concerns
 * @ways: how many processors it assigned
 * @first_job: the first of their jobs
 * @invalid: it named no prediction, or too many processors
 */
struct option_taken {
	uint64_t chosen;
	uint32_t start, size, ways, first_job;
	bool invalid;
};

struct processor {
	uint64_t busy_until;
	struct background background;
};

static inline bool processor_is_free(const struct processor *processor, uint64_t now)
{
	return processor->busy_until <= now && now < processor->background.start;
}

/**
 * struct episode - one run over a portion of the trace
 * @environment: see above
 * @first: the position at which it starts
 * @end: and that before which it ends
 * @position: how far the program is
 * @now: the steps since the start
 * @processors: all but the program's
 * @free: how many of them can take a job
 * @next_change: when that may be different
 * @offers: each prediction's longest part that no job has; of size 0 if there is none
 * @offer_count: how many predictions there are
 * @jobs: all that were dispatched
 * @job_count: their number
 * @pending: the numbers of those that the program has yet to reach, furthest first
 * @pending_count: their number
 * @options: one for each decision
 * @option_count: their number
 * @job_room: how many entries @jobs has room for
 * @pending_room: the same for @pending
 * @option_room: and for @options
 */
struct episode {
	const struct environment *environment;
	uint32_t first, end, position;
	uint64_t now;
	struct processor *processors;
	uint32_t free;
	uint64_t next_change;
	struct prediction offers[MOST_PREDICTIONS];
	uint32_t offer_count;
	struct job *jobs;
	uint32_t job_count;
	uint32_t *pending;
	uint32_t pending_count;
	struct option_taken *options;
	uint32_t option_count;
	uint32_t job_room, pending_room, option_room;
};

/* Splits an offer so many @ways; with none, waits while the program runs a path. */
struct action {
	uint32_t offer, ways;
};

/* The first member of each policy's own state. It is asked only while a processor is free. */
struct chooser {
	struct action (*choose)(struct chooser *chooser, const struct episode *episode);
};

struct episode *episode_create(const struct environment *environment);
void episode_free(struct episode *episode);

/* Runs the paths from @first until before @end. @random decides the background load. */
void episode_run(struct episode *episode, struct chooser *chooser, uint32_t first, uint32_t end,
		 struct random random);

/* Offer number @index, which is empty if there is no such prediction. */
static inline const struct prediction *episode_offer(const struct episode *episode, uint32_t index)
{
	static const struct prediction none;

	return index < episode->offer_count ? &episode->offers[index] : &none;
}

/* Piece number @index of @offer, when that is split @ways ways. */
struct prediction episode_piece(const struct prediction *offer, uint32_t index, uint32_t ways);

/* Whether an offer or a piece of one will come true, which only an oracle may ask. */
bool episode_is_right(const struct episode *episode, const struct prediction *offer);

/* What comes of a @piece offered at @position, if other work takes its processor at @taken_at. */
struct job job_of(const struct prediction_index *prediction_index, uint32_t position,
		  struct prediction piece, uint64_t began, uint64_t taken_at);

#endif

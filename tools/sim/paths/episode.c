// SPDX-License-Identifier: MIT
/*
 * A processor holds its job for as many steps as the job has paths, right or wrong. When the
 * program reaches a right one it skips the paths that are done, and the rest take their usual time.
 * As in the paper, memory dependences play no part.
 *
 * Source: Yost, "Speculative Distribution of Sub-Threads Across Processors", section 2.2.1.
 */
#include "tools/sim/paths/episode.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* The mean length of a burst of other work, in steps: about that of the longest predictions. */
#define BURST_STEPS 1000

/* Rows of predictions lie all over the index. A cache miss lasts as long as a few decisions. */
#define PREFETCH_PATHS 6
#define CACHE_LINE_BYTES 64

struct episode *episode_create(const struct environment *environment)
{
	struct episode *episode = allocate(1, sizeof(*episode));

	episode->environment = environment;
	episode->processors = allocate(environment->cpus - 1, sizeof(*episode->processors));
	return episode;
}

void episode_free(struct episode *episode)
{
	free(episode->processors);
	free(episode->jobs);
	free(episode->pending);
	free(episode->options);
	free(episode);
}

static void count_free(struct episode *episode)
{
	episode->free = 0;
	episode->next_change = UINT64_MAX;
	for (uint32_t index = 0; index < episode->environment->cpus - 1; index++) {
		struct processor *processor = &episode->processors[index];
		const struct background *background = &processor->background;
		uint64_t change = processor->busy_until;

		if (background->end <= episode->now)
			background_advance(&processor->background, episode->now);
		if (change <= episode->now)
			change = episode->now < background->start ? background->start :
								    background->end;
		episode->free += processor_is_free(processor, episode->now);
		episode->next_change = MIN(episode->next_change, change);
	}
}

static struct job *pending_job(const struct episode *episode, uint32_t count)
{
	return &episode->jobs[episode->pending[count - 1]];
}

/* Offers and jobs are both in order of position, so *@ahead counts down the jobs still to pass. */
static void trim(const struct episode *episode, struct prediction *offer, uint32_t *ahead)
{
	uint32_t start = episode->position + offer->offset, from = start, longest = start;
	uint32_t end = start + MIN(offer->size, episode->end - start);

	for (offer->size = 0; from < end; --*ahead) {
		const struct job *job = *ahead ? pending_job(episode, *ahead) : NULL;
		uint32_t to = job ? MIN(job->start, end) : end;

		if (to > from + offer->size) {
			longest = from;
			offer->size = to - from;
		}
		if (!job || job->start + job->size > end)
			break;
		from = MAX(from, job->start + job->size);
	}
	offer->offset += longest - start;
	offer->source += longest - start;
}

static void make_offers(struct episode *episode)
{
	const struct prediction_index *prediction_index = episode->environment->prediction_index;
	const struct prediction *row = prediction_index_predict(prediction_index,
								episode->position);
	uint32_t ahead = episode->pending_count, left = episode->end - episode->position, count = 0;

	if (left > PREFETCH_PATHS) {
		const char *later = (const char *)prediction_index_predict(
			prediction_index, episode->position + PREFETCH_PATHS);

		__builtin_prefetch(later);
		__builtin_prefetch(later + CACHE_LINE_BYTES);
	}
	for (; count < prediction_index->count && row[count].size && row[count].offset < left;
	     count++) {
		struct prediction *offer = &episode->offers[count];

		*offer = row[count];
		if (ahead || offer->size > left - offer->offset)
			trim(episode, offer, &ahead);
	}
	episode->offer_count = count;
}

struct prediction episode_piece(const struct prediction *offer, uint32_t index, uint32_t ways)
{
	uint32_t from = (uint64_t)offer->size * index / ways;
	uint32_t to = (uint64_t)offer->size * (index + 1) / ways;

	return (struct prediction){ offer->offset + from, to - from, offer->source + from,
				    offer->confidence };
}

static bool comes_true(const struct prediction_index *prediction_index, uint32_t position,
		       const struct prediction *offer)
{
	return !memcmp(&prediction_index->known[offer->source],
		       &prediction_index->paths[position + offer->offset],
		       offer->size * sizeof(*prediction_index->paths));
}

bool episode_is_right(const struct episode *episode, const struct prediction *offer)
{
	return comes_true(episode->environment->prediction_index, episode->position, offer);
}

struct job job_of(const struct prediction_index *prediction_index, uint32_t position,
		  struct prediction piece, uint64_t began, uint64_t taken_at)
{
	struct job job = { .start = position + piece.offset, .size = piece.size, .began = began };

	job.ended = MAX(began, MIN(began + job.size, taken_at));
	job.right = job.ended == began + job.size && comes_true(prediction_index, position, &piece);
	return job;
}

static void assign(struct episode *episode, struct processor *processor, struct prediction piece)
{
	uint32_t place = episode->pending_count++;
	struct job job;

	episode->now += episode->environment->cost;
	job = job_of(episode->environment->prediction_index, episode->position, piece, episode->now,
		     processor->background.start);
	processor->busy_until = job.ended;

	RESERVE(episode->jobs, episode->job_count, episode->job_room);
	RESERVE(episode->pending, place, episode->pending_room);
	for (; place && pending_job(episode, place)->start < job.start; place--)
		episode->pending[place] = episode->pending[place - 1];
	episode->pending[place] = episode->job_count;
	episode->jobs[episode->job_count++] = job;
}

static bool is_valid(const struct episode *episode, struct action action)
{
	return action.ways <= episode->free &&
	       action.ways <= episode_offer(episode, action.offer)->size;
}

/* Returns whether there is another decision to make before the program goes on. */
static bool decide(struct episode *episode, struct chooser *chooser)
{
	struct processor *processor = episode->processors;
	const struct prediction *offer;
	struct option_taken *option;
	struct action action;

	if (episode->now >= episode->next_change)
		count_free(episode);
	if (!episode->free)
		return false;
	make_offers(episode);
	action = chooser->choose(chooser, episode);
	offer = episode_offer(episode, action.offer);

	RESERVE(episode->options, episode->option_count, episode->option_room);
	option = &episode->options[episode->option_count++];
	*option = (struct option_taken){ episode->now, episode->position, .size = 1,
					 .invalid = !is_valid(episode, action) };
	if (option->invalid)
		episode->now += episode->environment->penalty;
	if (option->invalid || !action.ways)
		return false;
	option->start += offer->offset;
	option->size = offer->size;
	option->ways = action.ways;
	option->first_job = episode->job_count;
	for (uint32_t index = 0; index < action.ways; processor++)
		if (processor_is_free(processor, option->chosen))
			assign(episode, processor, episode_piece(offer, index++, action.ways));
	episode->next_change = 0;
	return true;
}

static void run_on(struct episode *episode)
{
	struct job *job = episode->pending_count ? pending_job(episode, episode->pending_count) :
						   NULL;

	if (job && job->start == episode->position) {
		episode->pending_count--;
		if (job->right) {
			uint64_t done = MAX(episode->now, job->ended);

			job->saved = job->size - (done - episode->now);
			episode->now = done;
			episode->position += job->size;
			return;
		}
	}
	episode->now++;
	episode->position++;
}

void episode_run(struct episode *episode, struct chooser *chooser, uint32_t first, uint32_t end,
		 struct random random)
{
	const struct environment *environment = episode->environment;

	episode->first = episode->position = first;
	episode->end = end;
	episode->now = episode->next_change = 0;
	episode->job_count = episode->pending_count = episode->option_count = 0;
	for (uint32_t index = 0; index < environment->cpus - 1; index++)
		episode->processors[index] = (struct processor){
			.background = background_start(environment->load, BURST_STEPS,
						       random_fork(random, index)),
		};
	while (episode->position < end)
		if (!decide(episode, chooser))
			run_on(episode);
}

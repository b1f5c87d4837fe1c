// SPDX-License-Identifier: MIT
/*
 * With P(t) the processors that run a right prediction at step t, summed over an option's T steps:
 *
 *	2.4.2	(P_own + P_other) / T
 *	2.4.3	(P_own + d P_other) / T
 *	2.4.4	(-cost + P_own + d P_other) / (cost + T)
 *
 * None of them asks whether the program gained by it. The fourth reward is the time that was saved
 * on the option's paths, by whichever job, less the cost of dispatching those jobs. So declining a
 * prediction earns what a later and better one saves on the same paths.
 *
 * Source: Yost, "Speculative Distribution of Sub-Threads Across Processors", section 2.2.3.
 */
#include "tools/sim/paths/reward.h"

const char *const reward_names[REWARD_COUNT] = { "saved", "total", "discounted", "costed" };

static int by_time(const void *one, const void *other)
{
	const struct turn *first = one, *second = other;

	return (first->time > second->time) - (first->time < second->time);
}

static void integrate_processors(struct scorer *scorer)
{
	const struct episode *episode = scorer->episode;
	struct turn *turns = allocate(2 * (size_t)episode->job_count + 1, sizeof(*turns));
	size_t count = 1;

	for (uint32_t index = 0; index < episode->job_count; index++) {
		const struct job *job = &episode->jobs[index];

		if (job->right) {
			turns[count++] = (struct turn){ .time = job->began, .processors = 1 };
			turns[count++] = (struct turn){ .time = job->ended, .processors = -1 };
		}
	}
	qsort(turns + 1, count - 1, sizeof(*turns), by_time);
	for (struct turn *turn = turns + 1; turn < turns + count; turn++) {
		turn->integral = turn[-1].integral +
				 turn[-1].processors * (turn->time - turn[-1].time);
		turn->processors += turn[-1].processors;
	}
	scorer->turns = turns;
	scorer->turn_count = count;
}

/* Each job's net gain is spread evenly over its paths. */
static void integrate_savings(struct scorer *scorer)
{
	const struct episode *episode = scorer->episode;
	size_t length = episode->end - episode->first;
	double *saved = allocate(length + 1, sizeof(*saved)), rate = 0, sum = 0;

	for (uint32_t index = 0; index < episode->job_count; index++) {
		const struct job *job = &episode->jobs[index];
		double share = ((double)job->saved - episode->environment->cost) / job->size;

		saved[job->start - episode->first] += share;
		saved[job->start - episode->first + job->size] -= share;
	}
	for (size_t index = 0; index <= length; index++) {
		rate += saved[index];
		saved[index] = sum;
		sum += rate;
	}
	scorer->saved = saved;
}

void scorer_review(struct scorer *scorer, const struct episode *episode)
{
	scorer_release(scorer);
	scorer->episode = episode;
	if (scorer->reward == REWARD_SAVED)
		integrate_savings(scorer);
	else
		integrate_processors(scorer);
}

void scorer_release(struct scorer *scorer)
{
	free(scorer->turns);
	free(scorer->saved);
	scorer->turns = NULL;
	scorer->saved = NULL;
}

uint32_t scorer_steps(const struct scorer *scorer, const struct option_taken *option)
{
	if (option->invalid)
		return 1;
	if (!option->ways || scorer->reward == REWARD_SAVED)
		return option->size;
	return (option->size + option->ways - 1) / option->ways;
}

static uint64_t processor_steps_before(const struct scorer *scorer, uint64_t time)
{
	const struct turn *turn = scorer->turns;

	for (size_t count = scorer->turn_count; count > 1; count -= count / 2)
		if (turn[count / 2].time <= time)
			turn += count / 2;
	return turn->integral + turn->processors * (time - turn->time);
}

double scorer_by_equation(const struct scorer *scorer, const struct option_taken *option,
			  double own, double logged)
{
	uint64_t cost = (uint64_t)option->ways * scorer->episode->environment->cost;
	uint64_t steps = scorer_steps(scorer, option), from = option->chosen + cost;
	double other = (double)(processor_steps_before(scorer, from + steps) -
				processor_steps_before(scorer, from)) -
		       logged;

	if (scorer->reward != REWARD_TOTAL)
		other *= scorer->others;
	if (scorer->reward != REWARD_COSTED)
		cost = 0;
	return (own + other - (double)cost) / (double)(cost + steps);
}

static double paper_reward(const struct scorer *scorer, const struct option_taken *option)
{
	const struct episode *episode = scorer->episode;
	uint64_t from = option->chosen + (uint64_t)option->ways * episode->environment->cost;
	double own = 0, logged = 0;

	/* The first pieces of a split begin while the last are being assigned. */
	for (uint32_t index = 0; index < option->ways; index++) {
		const struct job *job = &episode->jobs[option->first_job + index];

		own += job->right ? job->size : 0;
		logged += job->right && job->ended > from ? (double)(job->ended - from) : 0;
	}
	return scorer_by_equation(scorer, option, own, logged);
}

double scorer_reward(const struct scorer *scorer, const struct option_taken *option)
{
	if (option->invalid)
		return -(double)scorer->episode->environment->penalty;
	if (scorer->reward != REWARD_SAVED)
		return paper_reward(scorer, option);
	return scorer_saved(scorer, option->start, option->size) / option->size;
}

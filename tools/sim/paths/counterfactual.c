// SPDX-License-Identifier: MIT
/*
 * The paths that ran show which pieces of a declined offer were right, and the episode's log what
 * other jobs did meanwhile. So one refusal gives every split a reward, on the same paths as the
 * refusal's own. Most of a reward's spread comes from the paths, and cancels between the options.
 *
 * These are estimates: the policy's other choices are held fixed.
 */
#include "tools/sim/paths/counterfactual.h"

#include <sys/param.h>

/*
 * A wrong job keeps its paths from others until the program reaches it. What they saved on this
 * many of its first paths is taken to have needed an earlier start.
 */
#define BLOCKED_PATHS 64

struct refusal counterfactual_note(const struct episode *episode, const struct prediction *offer)
{
	struct refusal refusal = { *offer, episode->position, .now = episode->now };
	uint32_t most = MIN(offer->size, 1U << (episode->environment->splits - 1));

	most = MIN(most, episode->free);
	for (const struct processor *processor = episode->processors; refusal.most_ways < most;
	     processor++)
		if (processor_is_free(processor, episode->now))
			refusal.taken_at[refusal.most_ways++] = processor->background.start;
	return refusal;
}

static struct job imagine_job(const struct scorer *scorer, const struct refusal *refusal,
			      uint32_t index, uint32_t ways)
{
	const struct environment *environment = scorer->episode->environment;

	return job_of(environment->prediction_index, refusal->position,
		      episode_piece(&refusal->offer, index, ways),
		      refusal->now + (index + 1ULL) * environment->cost, refusal->taken_at[index]);
}

static double share_saved(const struct scorer *scorer, const struct refusal *refusal, uint32_t ways)
{
	const struct prediction *offer = &refusal->offer;
	double lead = offer->offset - scorer_saved(scorer, refusal->position, offer->offset);
	double arrival = (double)refusal->now + MAX(lead, 0);
	double now = arrival + (double)ways * scorer->episode->environment->cost;

	for (uint32_t index = 0; index < ways; index++) {
		struct job job = imagine_job(scorer, refusal, index, ways);
		uint32_t blocked = MIN(job.size, BLOCKED_PATHS);

		if (job.right)
			now = MAX(now, (double)job.ended);
		else
			now += job.size -
			       scorer_saved(scorer, job.start + blocked, job.size - blocked);
	}
	return 1 - (now - arrival) / offer->size;
}

double counterfactual_reward(const struct scorer *scorer, const struct refusal *refusal,
			     uint32_t ways)
{
	const struct option_taken option = { refusal->now, .size = refusal->offer.size,
					     .ways = ways };
	double own = 0;

	if (scorer->reward == REWARD_SAVED)
		return share_saved(scorer, refusal, ways);
	for (uint32_t index = 0; index < ways; index++) {
		struct job job = imagine_job(scorer, refusal, index, ways);

		own += job.right ? job.size : 0;
	}
	return scorer_by_equation(scorer, &option, own, 0);
}

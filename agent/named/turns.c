// SPDX-License-Identifier: MIT
#include "agent/named/turns.h"

#include <math.h>
#include <sys/param.h>

#include "agent/timer.h"
#include "common/cpus.h"

/* Processes beyond these run freely. */
#define MOST_MEMBERS 256

/* Turns end the spinning, so a process takes them for this long after it was last seen to spin. */
#define SPIN_MEMORY (60 * SECOND)

/* After a tick, the agent has so many times its cost for other work. */
#define REST_RATIO 10

#define TIMER_ACCURACY_US 250

/**
 * struct turns - the state of gang scheduling, which is one for the whole machine
 * @agent: whose
 * @timer: for the next tick, unless the observer's next update is soon enough
 * @trial: decides whether there are turns
 * @contended: the clients that spin did not all fit in the last tick
 * @everyone_is_due: the next tick also inspects the clients that only take up CPUs
 * @ticked_ns: when the last was
 * @contended_ns: and the last in which @contended
 * @changed_ns: when the width of one of them last changed
 */
static struct turns {
	struct agent *agent;
	sd_event_source *timer;
	struct turn_trial trial;
	bool contended, everyone_is_due;
	uint64_t ticked_ns, contended_ns, changed_ns;
} turns;

#define for_each_named(client)                             \
	TAILQ_FOREACH(client, &turns.agent->clients, link) \
		if ((client)->view.named && !(client)->view.ended)

static bool may_take_turns(const struct client *client)
{
	return client->view.settings.knobs.gang == CORELEND_GANG_AUTO &&
	       client->view.naming.outcome != GANG_REFUSED;
}

/* Holding one that is held catches the threads that have woken since. */
static void set_held(struct client *client, bool held)
{
	struct platform *platform = &turns.agent->platform;
	struct naming *naming = &client->view.naming;
	int error;

	if (!held && !naming->held)
		return;
	error = platform->operations->hold(platform, &client->handle, held);
	naming->turns += !held;
	naming->held = held && !error;
	if (!error)
		return;
	client_warn(client, platform->error);
	naming->outcome = GANG_REFUSED;
	naming->member.spins = client->view.takes_turns = false;
}

void turns_forget(struct client *client)
{
	set_held(client, false);
	client->view.takes_turns = false;
}

static void inspect(struct client *client, uint64_t now_ns)
{
	struct platform *platform = &turns.agent->platform;
	struct naming *naming = &client->view.naming;
	struct corelend_cpus mask;
	int runnable = platform->operations->inspect(platform, &client->handle, &mask);
	unsigned int width = gang_width_step(&naming->width, MAX(runnable, 0), naming->held);

	/* Of a team whose threads are bound, only those that are awake show their CPUs. */
	if (runnable > 0)
		naming->member.mask = (unsigned int)runnable < width ?
					      cpus_union(&naming->member.mask, &mask) :
					      mask;
	if (width != naming->member.width && naming->member.spins)
		turns.changed_ns = now_ns;
	naming->member.width = width;
}

/* Returns how many @members there are. */
static size_t plan(struct gang_member **members, uint64_t now_ns)
{
	uint64_t elapsed_ns = now_ns - turns.ticked_ns;
	size_t count = 0, spinners = 0;
	struct client *client;

	for_each_named(client)
		spinners += client->view.naming.member.spins;
	for_each_named(client) {
		struct naming *naming = &client->view.naming;

		naming->held_ns += naming->held ? elapsed_ns : 0;
		if (spinners > 1 && (turns.everyone_is_due || naming->member.spins))
			inspect(client, now_ns);
		if (spinners > 1 && count < MOST_MEMBERS &&
		    (naming->member.spins || naming->member.width))
			members[count++] = &naming->member;
		else
			naming->member.waits = naming->member.running = false;
	}
	turns.contended = gang_plan_turns(members, count, elapsed_ns);
	return count;
}

/* The gain is revised only by a large step, since each revision is a new reason in the history. */
static void note_outcome(struct client *client, bool has_rival, uint64_t now_ns)
{
	const struct turn_trial *trial = &turns.trial;
	struct naming *naming = &client->view.naming;
	double gain = turn_trial_gain(trial);

	if (has_rival)
		naming->rival_ns = now_ns;
	has_rival = now_ns - naming->rival_ns < GANG_RIVAL_MEMORY;
	client->view.takes_turns = has_rival && !is_dry_run(&client->view) &&
				   (trial->on || trial->wins);
	if (!has_rival)
		naming->outcome = GANG_NO_RIVAL;
	else if (is_dry_run(&client->view))
		naming->outcome = GANG_TRYING;
	else /* turns that have won are only being checked */
		naming->outcome = trial->wins ? GANG_GAIN : turn_trial_outcome(trial);
	if (turn_trial_outcome(trial) == GANG_GAIN && fabs(gain - naming->gain) > gain / 4)
		naming->gain = gain;
}

static void measure(uint64_t elapsed_ns)
{
	struct gang_measure measure = { .wall_ns = elapsed_ns };
	struct client *client;

	for_each_named(client) {
		struct corelend_sched_sample *before = &client->view.naming.sample, sample;

		if (!client->view.naming.member.spins ||
		    !observer_read(&turns.agent->observer, client->view.pid, &sample))
			continue;
		if (sample.since_ns == before->since_ns) {
			measure.cpu_ns += saturating_delta(before->run_ns, sample.run_ns);
			measure.samples += saturating_delta(before->samples, sample.samples);
			measure.spinning += saturating_delta(before->spinning_samples,
							     sample.spinning_samples);
		}
		*before = sample;
	}
	/* In a dry run the trial never starts, so no process is held. */
	if (turns.agent->configuration.dry_run)
		turns.trial = (struct turn_trial){ 0 };
	else if (turns.contended)
		turn_trial_step(&turns.trial, &measure);
}

/* Threads are held first, so that their CPUs are idle for those that are released. */
static void carry_out(void)
{
	struct client *client;

	for_each_named(client)
		if (turns.trial.on && client->view.naming.member.waits)
			set_held(client, true);
	for_each_named(client)
		if (!turns.trial.on || !client->view.naming.member.waits)
			set_held(client, false);
}

static bool needs_own_ticks(uint64_t now_ns)
{
	if (turns.agent->configuration.dry_run)
		return false;
	if (turns.trial.on)
		return now_ns - turns.contended_ns < GANG_RIVAL_MEMORY;
	return turns.contended && turn_trial_is_deciding(&turns.trial);
}

static void tick(uint64_t now_ns)
{
	struct gang_member *members[MOST_MEMBERS];
	struct client *client;
	uint64_t used_ns = thread_cpu_ns();
	size_t count;

	measure(now_ns - turns.ticked_ns);
	count = plan(members, now_ns);
	turns.everyone_is_due = false;
	turns.ticked_ns = now_ns;
	if (turns.contended)
		turns.contended_ns = now_ns;
	carry_out();
	for_each_named(client) {
		const struct gang_member *member = &client->view.naming.member;

		if (member->spins)
			note_outcome(client, gang_has_rival(members, count, member), now_ns);
	}
	if (needs_own_ticks(now_ns))
		timer_hasten(turns.timer,
			     MAX(gang_tick(now_ns - turns.changed_ns),
				 MIN(REST_RATIO * (thread_cpu_ns() - used_ns), GANG_TURN)));
}

static int on_timer(sd_event_source *timer, uint64_t due_us, void *context)
{
	tick(monotonic_ns());
	return 0;
}

static void classify(struct client *client, uint64_t now_ns)
{
	const struct busy_process *process = observer_find(&turns.agent->observer,
							   client->view.pid);
	struct naming *naming = &client->view.naming;
	bool spins;

	if (process && process->states & CORELEND_STATE_SPINNING)
		naming->spun_ns = now_ns;
	spins = naming->spun_ns && now_ns - naming->spun_ns < SPIN_MEMORY && may_take_turns(client);
	if (spins == naming->member.spins)
		return;
	naming->member.spins = spins;
	naming->sample = (struct corelend_sched_sample){ 0 };
	naming->outcome = GANG_COMPUTES;
	client->view.takes_turns = false;
	if (spins)
		turn_trial_add_process(&turns.trial);
}

void turns_update(uint64_t now_ns)
{
	struct client *client;

	for_each_named(client)
		classify(client, now_ns);
	turns.everyone_is_due = true;
	if (sd_event_source_get_enabled(turns.timer, NULL) <= 0)
		tick(now_ns);
}

int turns_start(struct agent *agent)
{
	int error;

	turns = (struct turns){ .agent = agent };
	error = sd_event_add_time(agent->event, &turns.timer, CLOCK_MONOTONIC, 0, TIMER_ACCURACY_US,
				  on_timer, NULL);
	/* Otherwise a turn would last for as long as connections keep coming. */
	if (error >= 0)
		error = sd_event_source_set_priority(turns.timer, SD_EVENT_PRIORITY_IMPORTANT);
	return MIN(error, 0);
}

void turns_stop(void)
{
	turns.timer = sd_event_source_unref(turns.timer);
}

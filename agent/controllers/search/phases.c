// SPDX-License-Identifier: MIT
#include "agent/controllers/search/phases.h"

#include <math.h>

#include "agent/controllers/search/rows.h"

/* A phase gets a tuner after this many steady periods. Fewer are threads starting or ending. */
#define PERIODS_FOR_A_TUNER 3

/* A phase that has not run for this long is not waited for, and its search starts over after that. */
#define RECENT_NS (150 * MILLISECOND)
#define FORGOTTEN_NS (2 * SECOND)

/* Threads that only reach a phase at different times seem to have roles in less than this part. */
#define DEPENDENT_DIVISOR 16

struct search_bounds phases_bounds(const struct search_state *search)
{
	return (struct search_bounds){ .threads = search->client->threads,
				       .cpus = usable_cpus(search->client),
				       .backends = search->backends };
}

/* A stored row does not say which phase it is of, so only the first has any. */
static void add_phase(struct search_state *search)
{
	struct phase *phase = &search->phases[search->phase_count++];
	struct search_bounds bounds = phases_bounds(search);

	memset(phase, 0, offsetof(struct phase, tuner));
	tuner_init(&phase->tuner, &search->client->settings, &bounds,
		   phase == search->phases ? &rows_memory : &rows_none, search);
	phase->tuner.brief = search->following;
}

void phases_start(struct search_state *search)
{
	memset(search->numbered, 0, sizeof(search->numbered));
	memset(search->steady_periods, 0, sizeof(search->steady_periods));
	search->phase_count = search->numbered_count = 0;
	search->latest = search->phases;
	search->unmeasured_ns = search->now_ns - search->client->joined_ns;
	add_phase(search);
}

void phases_stop(struct search_state *search)
{
	for_each_phase(phase, search)
		tuner_destroy(&phase->tuner);
}

static uint64_t choice_of(const struct search_state *search, struct corelend_knobs knobs)
{
	if (!(search->backends & 1U << knobs.backend))
		knobs.backend = CORELEND_BACKEND_UNTUNED;
	return corelend_choice_pack(&knobs);
}

static uint64_t untuned_choice(const struct search_state *search)
{
	return choice_of(search, search->client->settings.knobs);
}

static uint64_t wanted_choice(const struct search_state *search, const struct phase *phase)
{
	return choice_of(search, *rivals_knobs(&phase->rivals, &phase->tuner));
}

static struct phase *phase_of(struct search_state *search, const struct logged_period *period)
{
	struct phase **numbered = &search->numbered[period->phase];

	if (*numbered || period->kind != PERIOD_STEADY || search->client->threads < 2 ||
	    ++search->steady_periods[period->phase] < PERIODS_FOR_A_TUNER)
		return *numbered;
	if (search->numbered_count == search->phase_count)
		add_phase(search);
	*numbered = &search->phases[search->numbered_count++];
	return *numbered;
}

static void step(struct search_state *search, struct phase *phase, const struct interval *interval)
{
	struct search_bounds bounds = phases_bounds(search);
	unsigned int workloads = phase->tuner.workloads;

	tuner_step(&phase->tuner, &bounds, interval);
	if (phase->tuner.workloads != workloads)
		saving_restart(&phase->saving);
}

static bool has_dependent_threads(const struct phase *phase)
{
	return phase->dependent_ns * DEPENDENT_DIVISOR > phase->run_ns;
}

static void take_period(void *context, const struct logged_period *period)
{
	struct search_state *search = context;
	struct phase *phase = phase_of(search, period);
	struct interval measured = period->interval, *interval = &measured;
	bool untuned = period->choice == untuned_choice(search);

	if (period->kind == PERIOD_LOST)
		search->unmeasured_ns += interval->duration_ns;
	if (!phase || period->kind > PERIOD_CHANGEOVER)
		return;
	search->latest = phase;
	phase->seen_ns = search->now_ns;
	phase->run_ns += interval->duration_ns;
	phase->dependent_ns += threads_depend(interval) ? interval->duration_ns : 0;
	phase->tuner.held = search->held;
	if (period->kind == PERIOD_STEADY || !untuned)
		saving_add(&phase->saving, interval, untuned);
	if (period->kind != PERIOD_STEADY || period->choice != wanted_choice(search, phase))
		return;
	phase->tuner.clock_ns = saturating_delta(search->client->joined_ns + interval->duration_ns,
						 period->ended_ns);
	/* Also in the periods in which the threads that would show it did not get to run. */
	interval->flags |= has_dependent_threads(phase) ? CORELEND_PERIOD_ROLES : 0;
	rivals_add(&phase->rivals, interval);
	if (phase->rivals.stage != RIVALS_RETRYING)
		step(search, phase, interval);
}

static void prepare_rows(struct search_state *search)
{
	struct search_bounds bounds = phases_bounds(search);
	struct tuner *tuner = &search->phases->tuner;

	tuner->unprepared = tuner->stage == TUNER_BASELINE &&
			    !rows_prepare(search, &bounds, search->now_ns);
}

static void follow(struct search_state *search, const struct interval *interval)
{
	struct search_bounds bounds = phases_bounds(search);

	periods_read(&search->reader, &search->section, take_period, search);
	prepare_rows(search);
	/* It has only to say why it waits. */
	if (!search->numbered_count && bounds.threads < 2)
		step(search, search->phases, interval);
	for_each_phase(phase, search) {
		uint64_t absent_ns = search->now_ns - phase->seen_ns;

		if (!absent_ns)
			tuner_judge(&phase->tuner, &bounds);
		if (bounds.threads < 2)
			rivals_rest(&phase->rivals);
		else if (!absent_ns)
			rivals_judge(&phase->rivals, &phase->tuner);
		/* No round may come in time to end it when the phase returns. */
		if (absent_ns > RECENT_NS && phase->rivals.stage == RIVALS_RETRYING)
			rivals_rest(&phase->rivals);
		if (absent_ns > FORGOTTEN_NS && tuner_is_trying(&phase->tuner))
			tuner_interrupt(&phase->tuner);
	}
}

static void observe_whole(struct search_state *search, const struct interval *interval)
{
	struct phase *phase = search->latest;
	struct tuner *tuner = &phase->tuner;
	bool untuned = !memcmp(&tuner->knobs, &tuner->settings.knobs, sizeof(tuner->knobs));
	bool working = interval->counts.commits || interval->counts.progress;

	/* Beside other programs, a rate says as much of their settings as of its own. */
	if (search->client->enforced_share)
		search->unmeasured_ns += interval->duration_ns;
	else if (working && search->client->threads > 1 && (tuner->warm || !untuned))
		saving_add(&phase->saving, interval, untuned);
	phase->seen_ns = search->now_ns;
	phase->run_ns += working ? interval->duration_ns : 0;
	tuner->held = search->held;
	tuner->clock_ns = saturating_delta(search->client->joined_ns + interval->duration_ns,
					   search->client->sampled_ns);
	prepare_rows(search);
	step(search, phase, interval);
}

/* The log has no CPU time, a placement takes the agent, and progress may come at any time. */
static bool can_follow(const struct search_state *search)
{
	const struct client_view *client = search->client;

	return search->section.memory && search->backends && !is_dry_run(client) &&
	       !client->enforced_share && !client->totals.progress &&
	       !(client->settings.flags & CORELEND_RUN_AUTO_PLACEMENT);
}

void phases_observe(struct search_state *search, const struct interval *interval, uint64_t now_ns)
{
	search->now_ns = now_ns;
	if (search->following != can_follow(search)) {
		search->following = !search->following;
		phases_interrupt(search);
		for_each_phase(phase, search)
			phase->tuner.brief = search->following;
	}
	if (search->following)
		follow(search, interval);
	else
		observe_whole(search, interval);
}

void phases_finish(struct search_state *search)
{
	if (search->following)
		periods_read(&search->reader, &search->section, take_period, search);
	for_each_phase(phase, search)
		tuner_conclude(&phase->tuner);
}

void phases_publish(const struct search_state *search)
{
	struct corelend_phases *shared = search->section.memory;

	for (unsigned int number = 0; shared && search->backends && number < CORELEND_PHASES;
	     number++) {
		/* The first tuner may have a choice from the store before it has a phase. */
		const struct phase *phase = search->numbered_count ? search->numbered[number] :
								     search->phases;
		uint64_t choice = phase ? wanted_choice(search, phase) : untuned_choice(search);

		__atomic_store_n(&shared->choices[number], search->following ? choice : 0,
				 __ATOMIC_RELAXED);
	}
}

bool phases_are_trying(const struct search_state *search)
{
	for_each_phase(phase, search)
		if ((tuner_is_trying(&phase->tuner) || phase->rivals.stage == RIVALS_RETRYING) &&
		    search->now_ns - phase->seen_ns <= RECENT_NS)
			return true;
	return false;
}

void phases_interrupt(struct search_state *search)
{
	for_each_phase(phase, search) {
		tuner_interrupt(&phase->tuner);
		rivals_rest(&phase->rivals);
	}
	phases_publish(search);
}

const struct phase *phases_longest(const struct search_state *search)
{
	const struct phase *longest = search->latest;

	for_each_phase(phase, search)
		if (phase->tuner.gain && (!longest->tuner.gain || phase->run_ns > longest->run_ns))
			longest = phase;
	return longest;
}

double phases_gain(const struct search_state *search)
{
	struct saving sum = { .variance = pow(search->unmeasured_ns, 2) };

	if (!phases_longest(search)->tuner.gain)
		return 0;
	for_each_phase(phase, search) {
		struct saving own = { 0 };

		saving_sum(&phase->saving, &own);
		/* No count tells which thread the program is waiting for, and which only fills the time. */
		if (has_dependent_threads(phase))
			own.variance += pow(phase->run_ns + fabs(own.saved_ns), 2);
		sum.priced_ns += own.priced_ns;
		sum.saved_ns += own.saved_ns;
		sum.variance += own.variance;
	}
	return saving_gain(&sum, search->now_ns - search->client->joined_ns);
}

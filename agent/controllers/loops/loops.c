// SPDX-License-Identifier: MIT
/* A runner is started only once CPUs are lent, so few more exist than there are idle CPUs. */
#include "agent/controllers/loops/loops.h"

#include <errno.h>
#include <sys/param.h>

#include "agent/controllers/loops/report.h"
#include "agent/controllers/loops/state.h"
#include "common/clock.h"
#include "common/cpus.h"
#include "common/knobs.h"

/* A runner is ended after this long without a loan. If it had backed off, the next waits. */
#define USELESS_TIMEOUT (30 * SECOND)
#define BACK_OFF_TIME (120 * SECOND)

/* One that exits by itself is replaced after a moment, in which an exec or an exit is noticed. */
#define RESTART_DELAY (30 * MILLISECOND)
#define MOST_EXITS 3

static bool read_policy(struct store *store, const struct workload_key *key, void *policy)
{
	return store_get_loops(store, key, policy);
}

static bool write_policy(struct store *store, const struct workload_key *key, const void *policy)
{
	return store_put_loops(store, key, policy);
}

static const struct store_type policy_type = {
	.size = sizeof(struct loop_policy),
	.appends = true,
	.read = read_policy,
	.write = write_policy,
};

static void on_policy_load(struct store_entry *entry)
{
	const struct loops_state *loops = container_of(entry, struct loops_state, policy);

	if (loops->runner) {
		loops->runner->page->stored_policy = *(const struct loop_policy *)entry->data;
		/* Pairs with the runner's load of it, before that of the policy. */
		__atomic_store_n(&loops->runner->page->has_policy, true, __ATOMIC_RELEASE);
	}
	store_discard(entry);
}

static uint64_t count_visits(const struct loop_policy *policy)
{
	uint64_t visits = 0;

	for (size_t index = 0; index < LOOP_POLICY_LOOPS; index++)
		for (size_t option = 0; option < LOOP_OPTIONS; option++)
			visits += policy->loops[index].options[option].visits;
	return visits;
}

/* Most programs teach it nothing, and cause no write. */
static void save_policy(struct loops_state *loops)
{
	struct loops_page *page = loops->runner->page;
	uint64_t visits = count_visits(&page->policy);

	if (visits && visits != count_visits(&page->stored_policy))
		store_save(&loops->policy, &page->policy);
}

static void end_runner(void *state)
{
	struct loops_state *loops = state;

	if (!loops->runner)
		return;
	findings_add(&loops->earlier, loops->runner->page);
	if (records_passes(loops->client))
		passes_keep(&loops->passes, loops->client->user, loops->runner->page);
	save_policy(loops);
	runner_dismiss(loops->runner);
	loops->runner = NULL;
}

/* A runner that left because of an obstacle would only meet it again. */
static void count_exit(struct loops_state *loops, uint64_t now_ns)
{
	bool is_final = ++loops->exits >= MOST_EXITS ||
			(loops->earlier.obstacle && !loops->exit_status);

	loops->resume_ns = is_final ? UINT64_MAX : now_ns + RESTART_DELAY;
}

/* A runner must not keep privileges that its program has dropped. */
static bool has_left_root(const struct client_view *client)
{
	return !client->uid && !process_has_only_uid(client->pid, 0);
}

static void start_runner(struct loops_state *loops, uint64_t now_ns)
{
	static const struct loop_policy empty;

	if (has_left_root(loops->client)) {
		loops->resume_ns = UINT64_MAX;
		return;
	}
	loops->runner = runner_start(loops->client, now_ns);
	loops->start_error = loops->runner ? 0 : errno;
	loops->exit_status = 0;
	if (loops->runner)
		store_load(&loops->policy, &empty);
	else
		count_exit(loops, now_ns);
}

static bool is_permitted(const struct client_view *client)
{
	return client->computes && settings_allow_loops(&client->settings);
}

static bool loops_probe(void *state, const struct client_view *client,
			const struct section *section)
{
	struct loops_state *loops = state;

	if (!is_permitted(client))
		return false;
	loops->client = client;
	loops->policy = (struct store_entry){ .client = client->store,
					      .type = &policy_type,
					      .on_load = on_policy_load };
	usage_init(&loops->usage, client->pid, monotonic_ns());
	return true;
}

static unsigned int wanted_workers(const struct loops_state *loops, uint64_t now_ns)
{
	if (!loops->runner)
		return now_ns >= loops->resume_ns ? LOOP_WORKERS : 0;
	return __atomic_load_n(&loops->runner->page->wanted_workers, __ATOMIC_RELAXED);
}

static void review_runner(struct loops_state *loops, uint64_t now_ns)
{
	if (!loops->runner->pid) {
		loops->exit_status = loops->runner->status;
		end_runner(loops);
		count_exit(loops, now_ns);
	} else if (!is_permitted(loops->client) || is_for_others(loops) ||
		   has_left_root(loops->client)) {
		end_runner(loops);
	} else if (saturating_delta(loops->useful_ns, now_ns) > USELESS_TIMEOUT) {
		if (loops->active && !wanted_workers(loops, now_ns))
			loops->resume_ns = now_ns + BACK_OFF_TIME;
		end_runner(loops);
	}
}

static bool may_replace_calls(const struct loops_state *loops, uint64_t now_ns)
{
	const struct client_view *client = loops->client;

	return is_permitted(client) && now_ns >= loops->resume_ns &&
	       client->settings.knobs.dispatch == CORELEND_DISPATCH_LEARNED &&
	       !client->totals.commits && !client->totals.progress &&
	       (cpus_count(&client->cpus->grant.lent) || loops->calls.saved_ns);
}

static void loops_observe(void *state, const struct interval *interval, uint64_t now_ns)
{
	struct loops_state *loops = state;
	const struct client_view *client = loops->client;

	if (may_replace_calls(loops, now_ns))
		call_trial_step(&loops->calls, &client->totals,
				loops->runner ? loops->runner->page->saved_ns : 0, now_ns);
	else
		call_trial_pause(&loops->calls, &client->totals);
	if (loops->runner)
		review_runner(loops, now_ns);
	loops->active = false;
	if (!is_permitted(client) || is_for_others(loops))
		return;
	usage_sample(&loops->usage, client->pid, now_ns);
	loops->active = usage_is_computing(&loops->usage, now_ns) && !client->takes_turns;
}

static void loops_demand(void *state, struct cpu_demand *demand, uint64_t now_ns)
{
	struct loops_state *loops = state;
	unsigned int wanted = loops->active ? wanted_workers(loops, now_ns) : 0, most;

	if (!wanted || demand->prelude)
		return;
	most = loan_most_workers(&loops->limits, loops->client, now_ns);
	demand->workers = MIN(MIN(wanted, LOOP_WORKERS), most);
}

static void loops_note_tasks(void *state, struct arbiter *arbiter, struct arbiter_client *cpus)
{
	struct loops_state *loops = state;

	if (loops->runner)
		usage_note_helpers(&loops->usage, loops->runner, arbiter, cpus);
	if (loops->active && cpus->demand.workers)
		usage_note_program(&loops->usage, loops->client, arbiter, cpus);
}

static bool has_loan(const struct loops_state *loops)
{
	return loops->active && cpus_count(&loops->client->cpus->grant.lent);
}

static void loops_decide(void *state, const struct cpu_grant *grant, struct proposal *proposal,
			 uint64_t now_ns)
{
	struct loops_state *loops = state;

	if (loops->calls.uses_loops)
		proposal->knobs.dispatch = CORELEND_DISPATCH_NEVER;
	if (has_loan(loops))
		loops->useful_ns = now_ns;
	if (loops->runner)
		runner_renew(loops->runner, now_ns);
	else if (has_loan(loops) && now_ns >= loops->resume_ns &&
		 !runner_exists(loops->client->pid))
		start_runner(loops, now_ns);
}

static enum sample_rate loops_sample_rate(const void *state)
{
	const struct loops_state *loops = state;

	return loops->active && (loops->runner || loops->client->cpus->demand.workers) ?
		       SAMPLE_WATCHING :
		       SAMPLE_IDLE;
}

/* Each round takes time from a worker. */
static bool loops_has_settled(const void *state)
{
	const struct loops_state *loops = state;

	return loops->client->discovered && (loops->runner || !loops->client->cpus->demand.workers);
}

static void loops_release(void *state)
{
	struct loops_state *loops = state;

	passes_release(&loops->passes, loops->client->user);
}

const struct controller_ops loops_controller = {
	.name = "loops",
	.state_size = sizeof(struct loops_state),
	.probe = loops_probe,
	.observe = loops_observe,
	.demand = loops_demand,
	.note_tasks = loops_note_tasks,
	.decide = loops_decide,
	.explain = loops_explain,
	.sample_rate = loops_sample_rate,
	.has_settled = loops_has_settled,
	.stats = loops_stats,
	.report = loops_report,
	.finish = end_runner,
	.release = loops_release,
};

// SPDX-License-Identifier: MIT
/*
 * The predictor, the job sizing, the account, the policy and the learner are the live ones. What touches
 * processes and memory is replaced by its cost: here for lib/speculate/parent/dispatch.c and the agent's
 * loans, and in submit.c and complete.c for plan.c and settle.c.
 */
#include <stdlib.h>
#include <string.h>

#include "tools/sim/calls/sim_state.h"

/* As the agent has them: its round, and how soon it ends and renews a loan. */
#define ROUND_NS (20 * MILLISECOND)
#define RECALL_NS (40 * MILLISECOND)
#define RENEWAL_NS (160 * MILLISECOND)

static void review_loans(struct sim_state *run)
{
	run->lent = 0;
	for (uint32_t index = 0; index < run->request->cpus - 1; index++) {
		struct helper *helper = &run->helpers[index];
		struct background *other = &helper->background;

		while (smaller(other->start + RECALL_NS, other->end) <= run->now_ns) {
			if (other->end > other->start + RECALL_NS) {
				helper->lent_ns = other->end + RENEWAL_NS;
				helper->jobs = 0;
				helper->load = 0;
			}
			background_advance(other, other->end);
		}
		run->lent += helper->lent_ns <= run->now_ns;
	}
}

/* Returns whether the call committed. */
static bool take_up(struct sim_state *run)
{
	static uint64_t argument;
	uint64_t entered_ns = run->now_ns;
	bool committed;

	review_loans(run);
	argument = run->arguments[run->call];
	predictor_observe(run->predictor, 1, 1, &argument, sizeof(argument));
	run->now_ns += run->request->costs->observe;
	committed = sim_state_settle(run);
	if (++run->awake_calls >= WARM_CALLS && !committed &&
	    (run->call_ns < SHORTEST_CALL_NS || !sim_state_plan(run))) {
		sim_state_cancel_all(run);
		run->backoff_until_ns = run->now_ns + BACKOFF_NS;
		run->awake_calls = 0;
		predictor_interrupt(run->predictor);
	}
	loss_budget_enter(&run->loss_budget, committed ? run->call_ns : 0,
			  run->now_ns - entered_ns);
	return committed;
}

static void drain(struct sim_state *run)
{
	const struct corelend_experience *entries = run->channel.ring.entries;

	for (uint64_t at = run->learner.tail;
	     run->request->on_experience && at < run->channel.ring.head; at++)
		run->request->on_experience(&entries[at % CORELEND_RING_SIZE]);
	learner_drain(&run->learner, &run->channel);
	run->drained_ns = run->now_ns;
}

static void run_itself(struct sim_state *run, uint64_t duration_ns)
{
	bool shares = false;

	for (uint32_t index = 0; index < run->request->cpus - 1; index++) {
		const struct helper *helper = &run->helpers[index];

		shares |= helper->load && helper->batches[helper->load - 1].ended_ns > run->now_ns;
	}
	duration_ns += shares * duration_ns / 100 * run->request->costs->sharing;
	run->now_ns += duration_ns;
	run->call_ns = job_sizing_mean_call(run->call_ns, ++run->timed, duration_ns);
}

static void make_call(struct sim_state *run)
{
	const struct call_sim_request *request = run->request;
	const struct trace_call *call = &request->script.calls[run->call];

	run->now_ns += call->gap_ns;
	if (run->now_ns - run->drained_ns >= ROUND_NS)
		drain(run);
	if (run->now_ns < run->backoff_until_ns || request->setting.policy == POLICY_NEVER) {
		run->now_ns += request->costs->count + call->duration_ns;
	} else if (take_up(run)) {
		run->result.committed++;
	} else {
		run_itself(run, call->duration_ns);
	}
	run->returned_ns[run->call] = run->now_ns;
}

static struct sim_state *start(const struct call_sim_request *request)
{
	struct sim_state *run = aligned_alloc(_Alignof(struct sim_state), sizeof(*run));
	const struct script *script = &request->script;
	uint64_t first_call_ns = request->costs->start + script->calls[0].gap_ns, sum = 0;

	require_memory(run);
	memset(run, 0, sizeof(*run));
	run->request = request;
	run->now_ns = request->costs->start;
	run->random = random_fork((struct random){ request->seed }, 0);
	run->predictor = allocate(1, predictor_size());
	run->returned_ns = allocate(script->length, sizeof(*run->returned_ns));
	run->arguments = allocate(script->length, sizeof(*run->arguments));
	for (uint32_t call = 0; call < script->length; call++)
		run->arguments[call] = sum += random_fork(run->random, script->symbols[call]).state;
	run->helpers = allocate(request->cpus - 1, sizeof(*run->helpers));
	for (uint32_t index = 0; index < request->cpus - 1; index++) {
		run->helpers[index].lent_ns = first_call_ns + request->costs->loan;
		run->helpers[index].background =
			background_start(request->load, (double)request->burst_ns,
					 random_fork((struct random){ request->seed }, index + 1));
	}
	job_sizing_start(&run->job_sizing);
	loss_budget_open(&run->loss_budget, first_call_ns);
	run->loss_budget.random = run->random.state;
	if (request->table)
		run->learner.table = *request->table;
	learner_start(&run->learner, &run->channel);
	return run;
}

struct call_sim_result call_sim(const struct call_sim_request *request)
{
	const struct script *script = &request->script;
	double serial_ns = (double)script_serial_ns(script);
	struct call_sim_result result = { 0 };
	struct sim_state *run;

	if (request->setting.policy == POLICY_ORACLE) {
		result.speedup = serial_ns /
				 (double)larger(script_dataflow_ns(script, request->cpus), 1);
		return result;
	}
	run = start(request);
	for (; run->call < script->length; run->call++)
		make_call(run);
	drain(run);
	if (request->table)
		*request->table = run->learner.table;
	result = run->result;
	result.speedup = serial_ns / (double)larger(run->now_ns + script->tail_ns, 1);
	free(run->helpers);
	free(run->arguments);
	free(run->returned_ns);
	free(run->predictor);
	free(run);
	return result;
}

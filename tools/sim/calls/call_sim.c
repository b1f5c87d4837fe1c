// SPDX-License-Identifier: MIT
/*
 * The scheduler, with its predictor and policy, and the learner are the live ones. This file models
 * the program and the agent's loans, and sim_worker.c the workers.
 */
#include <stdlib.h>
#include <string.h>

#include "tools/sim/calls/sim_state.h"

/* As the agent has them: its control interval, and how soon it ends and renews a loan. */
#define ROUND_NS (20 * MILLISECOND)
#define RECALL_NS (40 * MILLISECOND)
#define RENEWAL_NS (160 * MILLISECOND)

static void take_core_back(struct sim_state *run, struct sim_worker *worker)
{
	struct job_queues *queues = run->scheduler.queues;

	for (size_t index = queues->count; index--;) {
		if (run->lent[index] == worker) {
			job_queues_remove(queues, index);
			run->lent[index] = run->lent[queues->count];
		}
	}
	worker->lent = false;
	worker->load = 0;
}

static void review_loans(struct sim_state *run)
{
	for (uint32_t index = 0; index < run->request->cpus - 1; index++) {
		struct sim_worker *worker = &run->workers[index];
		struct background *other = &worker->background;

		while (smaller(other->start + RECALL_NS, other->end) <= run->now_ns) {
			if (other->end > other->start + RECALL_NS) {
				worker->lend_ns = other->end + RENEWAL_NS;
				take_core_back(run, worker);
			}
			background_advance(other, other->end);
		}
		if (!worker->lent && worker->lend_ns <= run->now_ns) {
			worker->lent = true;
			run->lent[run->scheduler.queues->count++] = worker;
		}
	}
}

static uint64_t read_clock(struct scheduler *scheduler)
{
	return sim_of(scheduler)->now_ns;
}

static bool baseline_dispatches(struct sim_state *run)
{
	const struct setting *setting = &run->request->setting;
	double confidence = (double)run->scheduler.predictor->confidence / SHARE_ONE;
	double call_ns = (double)run->scheduler.sites[run->scheduler.call.site].call_ns;

	switch (setting->policy) {
	case POLICY_RANDOM:
		return random_uniform(&run->random) < 0.5;
	case POLICY_LARGEST:
		return call_ns >= setting->threshold;
	case POLICY_CONFIDENT:
		return confidence >= setting->threshold;
	default:
		return confidence * call_ns >= setting->threshold;
	}
}

static enum corelend_option choose_as_baseline(struct scheduler *scheduler)
{
	return baseline_dispatches(sim_of(scheduler)) ? CORELEND_OPTION_DISPATCH :
							CORELEND_OPTION_DECLINE;
}

static bool is_backing_off(struct sim_state *run)
{
	struct backoff *backoff = &run->scheduler.backoff;

	if (backoff->until_ns && !backoff_skips_clock(backoff) && run->now_ns >= backoff->until_ns)
		backoff_end(backoff, run->call + 1ULL);
	return backoff->until_ns;
}

/* Returns whether the call committed. */
static bool schedule_call(struct sim_state *run)
{
	static uint64_t argument;
	struct scheduler *scheduler = &run->scheduler;

	review_loans(run);
	scheduler_enter(scheduler, run->now_ns, run->call + 1ULL);
	argument = run->arguments[run->call];
	scheduler_observe(scheduler, 1, 1, &argument, sizeof(argument));
	run->now_ns += run->request->costs->observe;
	if (!scheduler_run(scheduler))
		scheduler_back_off(scheduler, run->now_ns);
	scheduler_leave(scheduler, run->now_ns, 0);
	return scheduler->call.committed;
}

static void drain(struct sim_state *run)
{
	const struct corelend_experience *entries = run->channel.speculation.ring.entries;

	for (uint64_t at = run->learner.tail;
	     run->request->on_experience && at < run->channel.speculation.ring.head; at++)
		run->request->on_experience(&entries[at % CORELEND_RING_SIZE]);
	learner_drain(&run->learner, &run->channel.speculation);
	run->drained_ns = run->now_ns;
}

static void run_itself(struct sim_state *run, uint64_t duration_ns)
{
	bool shares = false;

	for (uint32_t index = 0; index < run->request->cpus - 1; index++) {
		const struct sim_worker *worker = &run->workers[index];

		shares |= worker->load &&
			  worker->jobs[worker->order[worker->load - 1]].ended_ns > run->now_ns;
	}
	duration_ns += shares * duration_ns / 100 * run->request->costs->sharing;
	run->now_ns += duration_ns;
	scheduler_time_call(&run->scheduler, run->scheduler.call.site, duration_ns);
}

static void make_call(struct sim_state *run)
{
	const struct call_sim_request *request = run->request;
	const struct trace_call *call = &request->script.calls[run->call];

	run->now_ns += call->gap_ns;
	if (run->now_ns - run->drained_ns >= ROUND_NS)
		drain(run);
	if (is_backing_off(run) || request->setting.policy == POLICY_NEVER) {
		run->now_ns += request->costs->count + call->duration_ns;
	} else if (schedule_call(run)) {
		run->result.committed++;
	} else {
		run_itself(run, call->duration_ns);
	}
	run->returned_ns[run->call] = run->now_ns;
}

static void start_scheduler(struct sim_state *run, uint64_t now_ns)
{
	const struct scheduler_ops ops = { read_clock, &run->submit_ops, &sim_complete_ops };

	run->submit_ops = sim_submit_ops;
	if (run->request->setting.policy != POLICY_LEARNER)
		run->submit_ops.choose_option = choose_as_baseline;
	scheduler_start(&run->scheduler, &ops, &run->channel, allocate(1, predictor_size()),
			allocate(1, sizeof(struct job_queues)), now_ns);
	run->scheduler.budget.random = run->random.state;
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
	run->returned_ns = allocate(script->length, sizeof(*run->returned_ns));
	run->arguments = allocate(script->length, sizeof(*run->arguments));
	for (uint32_t call = 0; call < script->length; call++)
		run->arguments[call] = sum += random_fork(run->random, script->symbols[call]).state;
	run->workers = allocate(request->cpus - 1, sizeof(*run->workers));
	for (uint32_t index = 0; index < request->cpus - 1; index++) {
		run->workers[index].lend_ns = first_call_ns + request->costs->loan;
		run->workers[index].background =
			background_start(request->load, (double)request->burst_ns,
					 random_fork((struct random){ request->seed }, index + 1));
	}
	start_scheduler(run, first_call_ns);
	if (request->table)
		run->learner.table = *request->table;
	learner_start(&run->learner, &run->channel.speculation);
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
	free(run->workers);
	free(run->arguments);
	free(run->returned_ns);
	free(run->scheduler.predictor);
	free(run->scheduler.queues);
	free(run);
	return result;
}

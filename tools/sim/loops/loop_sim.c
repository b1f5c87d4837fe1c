// SPDX-License-Identifier: MIT
/*
 * Every cost is the recorded pass's own. A job costs the program what the cheapest one did, and the
 * rest in proportion to its iterations. The time in which the recorded workers did nothing that was
 * used stays serial: their start, their failures and the loop's tail.
 */
#include "tools/sim/loops/loop_sim.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "tools/sim/background.h"

/* After so many rounds of one pass, the rest of it is taken to go as those did. */
#define MOST_ROUNDS 1000

/* Bursts have no memory, so a longer gap is skipped. Their clock is the sum of the others. */
#define LONGEST_GAP (10 * SECOND)

struct simulation {
	struct pass_predictor *predictor;
	struct background *others;
	unsigned int other_count;
	double now_ns, asked_ns;
	uint64_t load_ns;
	uint64_t jobs, committed_jobs;
};

struct pass_costs {
	double iteration_ns, speed, fixed_ns, per_iteration_ns, serial_ns;
};

static struct pass_costs find_costs(const struct loop_pass *pass)
{
	double iteration_ns = fmax((double)pass->duration_ns / pass->iterations, 1);
	double used_ns = pass->busy_ns + (double)pass->jobs * pass->warmup * iteration_ns;

	return (struct pass_costs){
		.iteration_ns = iteration_ns,
		.speed = fmin(pass->committed * iteration_ns / fmax(pass->busy_ns, 1), 1),
		.fixed_ns = pass->least_cost_ns,
		.per_iteration_ns = fmax(pass->cost_ns - (double)pass->jobs * pass->least_cost_ns,
					 0) /
				    pass->committed,
		.serial_ns = fmax(pass->elapsed_ns - (double)pass->cost_ns -
					  used_ns / MAX(pass->workers, 1),
				  0),
	};
}

/* Fills in when each of the free workers next loses its CPU, and returns how many there are. */
static unsigned int find_free(struct simulation *simulation, double until_ns[LOOP_WORKERS])
{
	unsigned int count = 0;

	simulation->load_ns += fmin(simulation->now_ns - simulation->asked_ns, LONGEST_GAP);
	simulation->asked_ns = simulation->now_ns;
	for (unsigned int cpu = 0; cpu < simulation->other_count; cpu++) {
		struct background *other = &simulation->others[cpu];

		background_advance(other, simulation->load_ns);
		if (other->start > simulation->load_ns)
			until_ns[count++] = simulation->now_ns +
					    (other->start - simulation->load_ns);
	}
	return count;
}

/* Returns how many of the @left iterations are done. A job counts only if all before it have. */
static double run_round(struct simulation *simulation, const struct pass_costs *costs,
			const struct loop_prediction *chosen, uint64_t warmup, double left,
			const double *until_ns)
{
	double began_ns = simulation->now_ns, done = fmin(chosen->stretch, left);

	simulation->now_ns += done * costs->iteration_ns;
	simulation->jobs += chosen->workers;
	for (unsigned int job = 0; job < chosen->workers && done < left; job++) {
		double reach = (simulation->now_ns - began_ns) * costs->speed / costs->iteration_ns;
		double length = job + 1 < chosen->workers ? chosen->length :
							    fmax(reach - warmup, 0);

		if (until_ns[job] < simulation->now_ns)
			break;
		length = fmin(length, left - done);
		done += length;
		simulation->now_ns += costs->fixed_ns + length * costs->per_iteration_ns;
		simulation->committed_jobs++;
	}
	return done;
}

/* Returns how many iterations are done. */
static double step(struct simulation *simulation, const struct pass_costs *costs,
		   struct loop_outlook *outlook, struct loop_values *values, double left)
{
	struct loop_prediction predictions[LOOP_OPTIONS];
	double began_ns = simulation->now_ns, done;
	double until_ns[LOOP_WORKERS] = { 0 };
	unsigned int option;

	outlook->workers = find_free(simulation, until_ns);
	if (!outlook->workers) {
		done = fmin(left, fmax(loop_option_ns(LOOP_LENGTHS - 1) / costs->iteration_ns, 1));
		simulation->now_ns += done * costs->iteration_ns;
		return done;
	}
	outlook->is_steady = loop_best_share(values) > 0;
	if (!outlook->is_steady && !simulation->committed_jobs)
		outlook->workers = 1;
	loop_predict(outlook, predictions);
	option = loop_choose(values, predictions);
	if (!predictions[option].stretch) {
		simulation->now_ns += left * costs->iteration_ns;
		return left;
	}
	done = run_round(simulation, costs, &predictions[option], outlook->warmup, left, until_ns);
	loop_learn(values, option,
		   (done * costs->iteration_ns / (simulation->now_ns - began_ns) - 1) /
			   outlook->workers);
	return done;
}

static void run_pass(struct simulation *simulation, const struct loop_pass *pass,
		     struct loop_values *values, double entered_ns)
{
	const struct pass_costs costs = find_costs(pass);
	double serial = fmin(costs.serial_ns / costs.iteration_ns, pass->iterations), done = serial;
	double began_ns = simulation->now_ns += serial * costs.iteration_ns;
	struct loop_outlook outlook = {
		.iteration_ns = costs.iteration_ns,
		.speed = costs.speed,
		.warmup = MAX(pass->warmup, 1),
		.forecast = pass_forecast(simulation->predictor, values->key),
		.longest_job_ns = UINT64_MAX,
	};

	for (int round = 0; round < MOST_ROUNDS && done + 1 <= pass->iterations; round++) {
		outlook.left = pass->counted ? (int64_t)(pass->iterations - done) : INT64_MAX;
		outlook.done = done;
		outlook.elapsed_ns = fmin(simulation->now_ns - entered_ns, 0x1p62);
		done += step(simulation, &costs, &outlook, values, pass->iterations - done);
	}
	if (done > serial)
		simulation->now_ns += (simulation->now_ns - began_ns) * (pass->iterations - done) /
				      (done - serial);
}

static bool has_gained(const struct loop_pass *pass)
{
	return pass->jobs && pass->committed && pass->iterations;
}

double loop_sim_ideal_ns(const struct trace *trace, uint32_t cpus)
{
	double total_ns = trace->tail_ns;

	for (const struct trace_pass *at = trace->passes; at < trace->passes + trace->length; at++)
		total_ns += at->gap_ns +
			    (double)at->pass.duration_ns / (has_gained(&at->pass) ? cpus : 1);
	return total_ns;
}

struct loop_sim_result loop_sim(const struct loop_sim_request *request)
{
	const struct trace *trace = request->trace;
	struct simulation simulation = {
		.predictor = allocate(pass_predictor_size(), 1),
		.others = allocate(LOOP_WORKERS, sizeof(struct background)),
		.other_count = MIN(request->cpus - 1, LOOP_WORKERS),
	};
	uint64_t last_key = 0;
	double entered_ns = 0;

	for (unsigned int cpu = 0; cpu < simulation.other_count; cpu++)
		simulation.others[cpu] =
			background_start(request->load, request->burst_ns,
					 random_fork((struct random){ request->seed }, cpu));
	for (uint32_t index = 0; index < trace->length; index++) {
		const struct loop_pass *pass = &trace->passes[index].pass;
		uint64_t key = trace->symbols[request->symbols[index]].function + 1UL;
		struct loop_values values = loop_policy_get(request->policy, key);

		simulation.now_ns += trace->passes[index].gap_ns;
		entered_ns = key == last_key ? entered_ns : simulation.now_ns;
		last_key = key;
		if (!simulation.other_count)
			simulation.now_ns += pass->duration_ns;
		else if (has_gained(pass))
			run_pass(&simulation, pass, &values, entered_ns);
		else
			simulation.now_ns += pass->elapsed_ns;
		loop_policy_put(request->policy, &values);
		pass_observe(simulation.predictor, key, pass->iterations);
	}
	free(simulation.predictor);
	free(simulation.others);
	return (struct loop_sim_result){
		fmax(loop_sim_ideal_ns(trace, 1), 1) / fmax(simulation.now_ns + trace->tail_ns, 1),
		(double)simulation.committed_jobs / (double)MAX(simulation.jobs, 1),
	};
}

// SPDX-License-Identifier: MIT
/* Gives each pass to the predictor, and to the agent, which may be recording a trace. */
#include <stdlib.h>
#include <sys/param.h>

#include "agent/loops/runner/rounds.h"
#include "common/clock.h"

static struct pass_predictor *predictor;

/* The present pass, if its key is set; and the loop's counter and the saving when it began. */
static struct loop_event event;
static uint64_t began_hits;
static int64_t began_saved_ns;

void passes_advance(uint64_t hits, uint64_t now_ns)
{
	struct loop_pass *pass = &event.pass;
	int64_t duration_ns;

	if (!event.key)
		return;
	pass->iterations = saturating_delta(began_hits, hits);
	pass->elapsed_ns = saturating_delta(event.began_ns, now_ns);
	duration_ns = pass->elapsed_ns + runner.page->saved_ns - began_saved_ns;
	pass->duration_ns = MAX(duration_ns, 0);
	if (runner.page->pass_count <= LOOP_PASSES)
		runner.page->passes[runner.page->pass_count - 1] = event;
}

void passes_end(void)
{
	uint64_t hits = runner.control.counters[rounds.slot].hits;
	uint64_t further = saturating_delta(began_hits + event.pass.iterations, hits);

	if (!event.key)
		return;
	/* The program may have left the loop long before that was noticed. */
	if (further)
		passes_advance(hits, MIN(event.began_ns + event.pass.elapsed_ns +
						 further * rounds.level->iteration_ns,
					 monotonic_ns()));
	predictor = predictor ?: calloc(1, pass_predictor_size());
	if (predictor)
		pass_observe(predictor, event.key, event.pass.iterations);
	event.key = 0;
}

void passes_begin(uint64_t hits)
{
	passes_end();
	event = (struct loop_event){ .key = rounds.level->loop->key, .began_ns = monotonic_ns() };
	began_hits = hits;
	began_saved_ns = runner.page->saved_ns;
	runner.page->pass_count++;
}

void passes_add_job(uint64_t iterations, uint64_t busy_ns, uint64_t cost_ns)
{
	struct loop_pass *pass = &event.pass;

	pass->least_cost_ns = pass->jobs++ ? MIN(pass->least_cost_ns, cost_ns) : cost_ns;
	pass->committed += iterations;
	pass->busy_ns += busy_ns;
	pass->cost_ns += cost_ns;
}

void passes_foresee(uint64_t hits, struct loop_outlook *outlook)
{
	event.pass.counted |= outlook->left != INT64_MAX;
	event.pass.warmup = outlook->warmup;
	event.pass.workers = MAX(event.pass.workers, outlook->workers);
	outlook->done = saturating_delta(began_hits, hits);
	if (predictor)
		outlook->forecast = pass_forecast(predictor, event.key);
}

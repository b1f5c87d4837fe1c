// SPDX-License-Identifier: MIT
#include "agent/controllers/loops/report.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "agent/controllers/loops/state.h"
#include "common/cpus.h"
#include "common/knobs.h"
#include "common/to_json.h"

/* An obstacle is worth telling once the program has computed for this long. */
#define NOTICEABLE_TIME SECOND

#define SENTENCE_SIZE (3 * LOOP_TEXT_SIZE)

static const char *const obstacles[LOOP_OBSTACLE_COUNT] = {
	[LOOP_OBSTACLE_NO_HOOK] =
		"it has not loaded corelend's hook; link it dynamically, and keep LD_AUDIT in its environment",
	[LOOP_OBSTACLE_NO_ACCESS] =
		"the system does not let corelend trace it; check kernel.yama.ptrace_scope and the container's seccomp profile",
	[LOOP_OBSTACLE_TRACED] = "a debugger or a tracer is attached to it",
	[LOOP_OBSTACLE_SECCOMP] = "it has installed a seccomp filter",
	[LOOP_OBSTACLE_THREADS] = "another of its threads is at work, or can wake by itself",
	[LOOP_OBSTACLE_SANITIZER] = "it runs under a sanitizer or Valgrind",
	[LOOP_OBSTACLE_LIMIT] =
		"it has a limit on address space or data; run it without ulimit -v and ulimit -d",
	[LOOP_OBSTACLE_PROCESSOR] =
		"the processor lacks XSAVE or FSGSBASE, or the program uses AMX or a shadow stack",
	[LOOP_OBSTACLE_NO_WORKER] = "a worker could not be started; check ulimit -u and pids.max",
};

/* A cause, where there is one, follows the sentence. */
static const struct outcome_text {
	const char *name, *sentence, *before_cause;
} outcomes[LOOP_OUTCOME_COUNT] = {
	[LOOP_UNTRIED] = { "untried", "Another level of its nest was tried, or it ended first" },
	[LOOP_GAINED] = { "gained", "Its later iterations ran ahead on lent cores" },
	[LOOP_NO_SITE] = { "no_site", "It has no instruction that can be hooked safely" },
	[LOOP_TOO_SHORT] = { "too_short",
			     "Its iterations, or the whole loop, take too little time" },
	[LOOP_TOO_LONG] = { "too_long", "Too few of its iterations were seen to predict the next" },
	[LOOP_REGISTER] = { "register", "Each iteration depends on the one before",
			    ", through the register " },
	[LOOP_MEMORY] = { "memory", "Each iteration depends on the one before", ", through " },
	[LOOP_SYSTEM_CALL] = { "system_call", "It makes a system call too often", ": number " },
	[LOOP_UNTRACKED] = { "untracked",
			     "It reads a clock, or touches shared memory or too much memory" },
	[LOOP_OTHER_STACK] = { "other_stack",
			       "It runs in a coroutine or a signal handler, or beneath code that has no unwind tables" },
	[LOOP_UNPREDICTABLE] = { "unpredictable", "Its state could not be predicted" },
	[LOOP_COSTLY] = { "costly", "Running it ahead cost more time than it saved" },
	[LOOP_GENERATOR] = { "generator",
			     "Each iteration draws from one random generator; seeding it in each iteration would help, but changes the numbers" },
};

/* What all its runners have found. The result is valid until the next call. */
static const struct findings *all_findings(const struct loops_state *loops)
{
	static struct findings findings;

	if (!loops->runner)
		return &loops->earlier;
	findings = loops->earlier;
	findings_add(&findings, loops->runner->page);
	return &findings;
}

/* Returns NULL, or why none of its loops can run ahead, which may be in @text. */
static const char *name_obstacle(const struct loops_state *loops, enum loop_obstacle obstacle,
				 char text[SENTENCE_SIZE])
{
	int status = loops->exit_status;

	if (obstacle || loops->runner || (!loops->start_error && !status))
		return obstacles[obstacle];
	if (loops->start_error)
		snprintf(text, SENTENCE_SIZE, "corelend-loops could not be started: %s",
			 strerror(loops->start_error));
	else if (WIFSIGNALED(status))
		snprintf(text, SENTENCE_SIZE, "corelend-loops was ended by signal %d",
			 WTERMSIG(status));
	else
		snprintf(text, SENTENCE_SIZE, "corelend-loops failed with status %d",
			 WEXITSTATUS(status));
	return text;
}

static const char *obstacle_to_tell(const struct loops_state *loops,
				    const struct findings *findings, char text[SENTENCE_SIZE])
{
	const struct client_view *client = loops->client;

	if (is_for_others(loops) || (loops->usage.total_ns < NOTICEABLE_TIME &&
				     client->settings.knobs.dispatch != CORELEND_DISPATCH_ALWAYS))
		return NULL;
	return name_obstacle(loops, findings->obstacle, text);
}

bool loops_explain(const void *state, char *text, size_t size)
{
	const struct loops_state *loops = state;
	const struct findings *findings = all_findings(loops);
	char sentence[SENTENCE_SIZE];
	const char *obstacle = obstacle_to_tell(loops, findings, sentence);

	if (is_for_others(loops))
		return false;
	if (loops->calls.uses_loops && !obstacle) {
		snprintf(text, size, "no call has committed, so the cores are for its loops");
		return true;
	}
	if (obstacle)
		snprintf(text, size, "its loops run serially: %s", obstacle);
	else
		loan_explain(&loops->limits, loops->client,
			     loops->active ? "none of its loops can use one at present" :
					     "it is not computing in its main thread alone",
			     text, size);
	/* A client that has joined keeps the reason that it had, unless its loops have a loan. */
	return loops->client->discovered || cpus_count(&loops->client->cpus->grant.lent);
}

void loops_stats(const void *state, struct controller_stats *stats)
{
	const struct findings *findings = all_findings(state);
	char sentence[SENTENCE_SIZE];

	stats->iterations += findings->dispatched;
	stats->committed_iterations += findings->committed;
	stats->has_findings |= findings->record_count || findings->dispatched ||
			       obstacle_to_tell(state, findings, sentence);
	if (findings->dispatched)
		stats->knobs |= KNOBS_OF_CALLS;
}

static json_t *reason_to_json(const struct loop_record *record)
{
	bool has_lost = record->outcome == LOOP_GAINED && record->saved_ns <= 0;
	const struct outcome_text *text = &outcomes[has_lost ? LOOP_COSTLY : record->outcome];
	bool has_cause = text->before_cause && record->cause[0];
	/* A name is quoted, and a description such as "a variable on the stack" is not. */
	bool is_name = has_cause && record->outcome != LOOP_SYSTEM_CALL &&
		       !strchr(record->cause, ' ');
	const char *quote = is_name ? "`" : "";
	char sentence[SENTENCE_SIZE];

	snprintf(sentence, sizeof(sentence), "%s%s%s%s%s", text->sentence,
		 has_cause ? text->before_cause : "", quote, has_cause ? record->cause : "", quote);
	return text_to_json(sentence);
}

/* A runner's counts may be anything, and JSON's integers have a sign. */
static json_int_t count_to_json(uint64_t count)
{
	return count < INT64_MAX / 2 ? count : INT64_MAX / 2;
}

static json_t *record_to_json(const struct loops_state *loops, const struct loop_record *record)
{
	double time_ns = record->time_ns;
	bool has_gain = record->jobs && record->time_ns;

	return json_pack(
		"{s:o, s:o?, s:I, s:f, s:f, s:I, s:I, s:I, s:I, s:f, s:o?, s:s, s:o?, s:o}",
		"function", text_to_json(record->function), "source",
		record->source[0] ? text_to_json(record->source) : NULL, "depth",
		(json_int_t)record->depth, "time_ms", time_ns / MILLISECOND, "share",
		time_ns / fmax(fmax(loops->usage.total_ns, time_ns), 1), "jobs",
		count_to_json(record->jobs), "committed_jobs",
		count_to_json(record->committed_jobs), "dispatched",
		count_to_json(record->dispatched), "committed", count_to_json(record->committed),
		"saved_ms", (double)record->saved_ns / MILLISECOND, "gain",
		has_gain ? json_real(fmax(1 + record->saved_ns / time_ns, 0)) : NULL, "outcome",
		outcomes[record->outcome].name, "cause",
		record->cause[0] ? text_to_json(record->cause) : NULL, "reason",
		reason_to_json(record));
}

/* Those that saved time come first, and then those that took most. */
static int compare_records(const void *first, const void *second)
{
	const struct loop_record *one = first, *other = second;
	double difference = fmax(other->saved_ns, 0) - fmax(one->saved_ns, 0);

	if (!difference)
		difference = (double)other->time_ns - (double)one->time_ns;
	if (!difference)
		difference = (double)one->depth - other->depth;
	return (difference > 0) - (difference < 0);
}

static void add_loops(const struct loops_state *loops, const struct findings *findings,
		      json_t *array)
{
	struct loop_record sorted[LOOP_RECORDS];

	memcpy(sorted, findings->records, sizeof(sorted));
	qsort(sorted, findings->record_count, sizeof(*sorted), compare_records);
	for (size_t index = 0; index < findings->record_count; index++) {
		json_t *loop = record_to_json(loops, &sorted[index]);

		if (records_passes(loops->client))
			json_object_set_new(loop, "key", json_integer(sorted[index].key));
		json_array_append_new(array, loop);
	}
}

static void add_count(json_t *object, const char *key, uint64_t count)
{
	json_t *value = json_object_get(object, key);

	json_integer_set(value, (uint64_t)json_integer_value(value) + count_to_json(count));
}

/* The core and the speculation controller have made the "speculation" object, for calls. */
void loops_report(const void *state, const struct report_options *options, json_t *client)
{
	json_t *object = json_object_get(client, "speculation");
	const struct loops_state *loops = state;
	json_t *saved = json_object_get(object, "saved_ms");
	const struct findings *findings;
	char sentence[SENTENCE_SIZE];
	const char *obstacle;

	if (options->detail == REPORT_FULL)
		json_object_set_new(object, "loops", json_array());
	if (!state)
		return;
	findings = all_findings(state);
	add_count(object, "dispatched", findings->dispatched);
	add_count(object, "committed", findings->committed);
	json_real_set(saved, json_real_value(saved) + findings->saved_ns / MILLISECOND);
	if (options->detail != REPORT_FULL)
		return;
	add_loops(state, findings, json_object_get(object, "loops"));
	if (records_passes(loops->client))
		passes_report(&loops->passes, object);
	obstacle = obstacle_to_tell(state, findings, sentence);
	if (obstacle)
		json_object_set_new(object, "obstacle", json_string(obstacle));
}

// SPDX-License-Identifier: MIT
#include "agent/report/history.h"

#include <math.h>

#include "common/to_json.h"
#include "common/units.h"

struct work {
	const char *name;
	size_t offset; /* in struct mark */
};

/* As the tuner chooses its KPI, and then what an OpenMP program and a serial one count. */
static const struct work works[] = {
	{ "progress", offsetof(struct mark, progress) },
	{ "updates", offsetof(struct mark, updates) },
	{ "commits", offsetof(struct mark, commits) },
	{ "regions", offsetof(struct mark, regions) },
	{ "calls", offsetof(struct mark, calls) },
};

static uint64_t total_of(const struct work *work, const struct mark *mark)
{
	return *(const uint64_t *)((const char *)mark + work->offset);
}

static const struct work *choose_work(const struct history *history)
{
	const struct work *work = works;

	while (work < works + ARRAY_SIZE(works) - 1 && !total_of(work, &history->latest))
		work++;
	return work;
}

static json_t *ms_to_json(uint64_t time_ns)
{
	return json_real(round((double)time_ns / MICROSECOND) / 1000);
}

static json_t *ratio_to_json(double part, double whole)
{
	return whole ? json_real(round(1e4 * fmin(part / whole, 1)) / 1e4) : json_null();
}

static json_t *reading_to_json(const struct work *work, const struct mark *from,
			       const struct mark *to)
{
	uint64_t elapsed_ns = saturating_delta(from->age_ns, to->age_ns);
	double done = saturating_delta(total_of(work, from), total_of(work, to));
	double aborts = saturating_delta(from->aborts, to->aborts);

	return json_pack("{s:o, s:o, s:o?, s:o, s:o}", "at_ms", ms_to_json(from->age_ns),
			 "milliseconds", ms_to_json(elapsed_ns), "per_second",
			 elapsed_ns ? json_real(round(10 * done * SECOND / elapsed_ns) / 10) : NULL,
			 "abort_rate",
			 ratio_to_json(aborts,
				       aborts + saturating_delta(from->commits, to->commits)),
			 "hit_rate",
			 ratio_to_json(saturating_delta(from->calls_committed, to->calls_committed),
				       saturating_delta(from->calls, to->calls)));
}

static json_t *readings_to_json(const struct history *history, const struct work *work)
{
	json_t *readings = json_array();
	struct mark from = { 0 };

	/*
	 * The last one runs on to the latest sample, which alone would make a short and noisy one.
	 */
	for (unsigned int index = 0; index < history->mark_count || !index; index++) {
		struct mark to = index + 1 < history->mark_count ? history_mark(history, index) :
								   history->latest;

		if (to.age_ns > from.age_ns)
			json_array_append_new(readings, reading_to_json(work, &from, &to));
		from = to;
	}
	return readings;
}

static json_t *decisions_to_json(const struct history *history, const struct work *work,
				 unsigned int knobs)
{
	size_t count = history->decision_count;
	json_t *decisions = json_array();

	for (size_t index = saturating_delta(HISTORY_DECISIONS, count); index < count; index++) {
		const struct past_decision *past = history->decisions[index % HISTORY_DECISIONS];
		const struct mark *end =
			index + 1 < count ?
				&history->decisions[(index + 1) % HISTORY_DECISIONS]->made :
				&history->latest;
		json_t *object = reading_to_json(work, &past->made, end);

		json_object_set_new(object, "reason", text_to_json(past->reason));
		json_object_set_new(object, "configuration",
				    configuration_to_json(&past->knobs, knobs));
		json_object_set_new(object, "lent_cpus", json_string(past->lent_cpus));
		json_array_append_new(decisions, object);
	}
	return decisions;
}

json_t *history_to_json(const struct history *history, unsigned int knobs)
{
	const struct work *work = choose_work(history);

	return json_pack("{s:s, s:I, s:o, s:o}", "kpi", work->name, "decisions_made",
			 (json_int_t)history->decision_count, "decisions",
			 decisions_to_json(history, work, knobs), "readings",
			 readings_to_json(history, work));
}

json_t *work_to_json(const struct history *history)
{
	const struct work *work = choose_work(history);

	return json_pack("{s:s, s:I, s:o}", "kpi", work->name, "total",
			 (json_int_t)total_of(work, &history->latest), "at_ms",
			 ms_to_json(history->latest.age_ns));
}

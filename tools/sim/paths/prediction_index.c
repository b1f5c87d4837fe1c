// SPDX-License-Identifier: MIT
/*
 * The latest path and what came before it are a digram, which locates a place in the grammar. The
 * rest of the rule at that place is the first prediction. Climbing to the rule's commonest use
 * gives the next, and so on up to the start rule. Short levels are taken together, so that each
 * prediction at least doubles the reach.
 *
 * A digram is looked up by its paths at a few lengths, longest first, so that a long symbol that
 * has just ended is recognised as well as a single path.
 *
 * A confidence is how often the prediction came true in the grammar's own trace, counted apart for
 * a few lengths of streak, since a loop that has run long tends to run on.
 *
 * Source: Yost, "Speculative Distribution of Sub-Threads Across Processors", section 2.1.
 */
#include "tools/sim/paths/prediction_index.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/units.h"
#include "tools/eval/support.h"

static const uint32_t context_lengths[] = { 128, 32, 8, 2 };

#define CONTEXTS ARRAY_SIZE(context_lengths)

/* A long digram that occurred less often than this says little about another run. */
#define FEWEST_OCCURRENCES 4

/* A single path is never worth a processor. */
#define SHORTEST_PREDICTION 2

/* Of the rules that begin with one path, those nested more deeply end no prediction. */
#define DEEPEST_LEVELS 256

#define HASH_FACTOR 0x9e3779b97f4a7c15

/* A streak is how many paths in a row the grammar foresaw. Each level is eight times as long. */
#define STREAK_LEVELS 4

/* A row is tried about this often, which puts a confidence within 3%. */
#define TRIALS 1000

/* A use of a symbol or a rule: the rule that it is in, and how many paths of that follow it. */
struct use {
	uint32_t rule, item, rest;
};

/* Of a rule: its commonest use, and where that ends in the sequence. */
struct outline {
	uint32_t end;
	struct use use;
};

/* The commonest use whose first path ends the paths that hash to @digram. */
struct place {
	uint64_t digram;
	uint32_t number;
	struct use use;
};

/* @places is a hash table. They are numbered from 1, and 0 stands for an unknown digram. */
struct survey {
	const struct trace *trace;
	const uint32_t *paths;
	struct outline *outlines;
	struct place *places;
	size_t mask;
	uint32_t place_count;
};

static uint32_t item_length(const struct trace *trace, uint32_t item)
{
	return item & TRACE_RULE ? trace->rules[item & ~TRACE_RULE].length : 1;
}

static struct place *find_place(const struct survey *survey, uint64_t digram)
{
	size_t slot = digram >> 32;

	while (survey->places[slot & survey->mask].number &&
	       survey->places[slot & survey->mask].digram != digram)
		slot++;
	return &survey->places[slot & survey->mask];
}

static uint64_t hash_on(uint64_t hash, uint32_t path)
{
	return (hash + path + 1) * HASH_FACTOR;
}

static void note_digram(struct survey *survey, struct use use, const uint32_t *paths,
			uint32_t count)
{
	const struct trace_rule *rules = survey->trace->rules;
	struct place *place;
	uint64_t digram = 0;

	for (uint32_t index = 0; index < count; index++)
		digram = hash_on(digram, paths[index]);
	place = find_place(survey, digram);
	if (!place->number)
		*place = (struct place){ digram, ++survey->place_count, use };
	else if (rules[use.rule].count > rules[place->use.rule].count)
		place->use = use;
}

/* @seen paths of the rule, from @paths on, end with the first one of @use. */
static void note_digrams(struct survey *survey, struct use use, const uint32_t *paths,
			 uint32_t seen)
{
	bool common = survey->trace->rules[use.rule].count >= FEWEST_OCCURRENCES;

	for (size_t context = common ? 0 : CONTEXTS - 1; context < CONTEXTS; context++)
		if (seen >= context_lengths[context])
			note_digram(survey, use, paths + seen - context_lengths[context],
				    context_lengths[context]);
}

static void note_use(struct survey *survey, struct outline *used, struct use use)
{
	const struct trace_rule *rules = survey->trace->rules;

	if (used->end && rules[use.rule].count <= rules[used->use.rule].count)
		return;
	used->use = use;
	used->end = survey->outlines[use.rule].end - use.rest;
}

static void survey_rule(struct survey *survey, uint32_t number)
{
	const struct trace *trace = survey->trace;
	const struct trace_rule *rule = &trace->rules[number];
	const uint32_t *paths = survey->paths + survey->outlines[number].end - rule->length;
	struct use use = { number, rule->first, rule->length };

	for (; use.item < rule->first + rule->items; use.item++) {
		uint32_t item = trace->items[use.item];
		uint32_t seen = rule->length - use.rest + 1;

		use.rest -= item_length(trace, item);
		if (item & TRACE_RULE)
			note_use(survey, &survey->outlines[item & ~TRACE_RULE], use);
		note_digrams(survey, use, paths, seen);
	}
}

static struct survey survey_grammar(const struct trace *trace, const uint32_t *paths)
{
	struct survey survey = { .trace = trace, .paths = paths, .mask = 1 };

	while (survey.mask <= CONTEXTS * trace->item_count)
		survey.mask = 2 * survey.mask + 1;
	survey.places = allocate(survey.mask + 1, sizeof(*survey.places));
	survey.outlines = allocate(trace->rule_count, sizeof(*survey.outlines));
	survey.outlines[trace->rule_count - 1].end = trace->length;
	for (uint32_t number = trace->rule_count; number--;)
		if (survey.outlines[number].end)
			survey_rule(&survey, number);
	return survey;
}

/* A row that is being filled from @next until before @end. It starts at @source in the sequence. */
struct climb {
	struct prediction *next, *end;
	uint32_t source, offset;
};

/* Ends a prediction with a level, @reach paths on, if it is then as long as it is far off. */
static void pass_level(struct climb *climb, uint32_t reach)
{
	uint32_t size = reach - climb->offset;

	if (climb->next == climb->end || size < MAX(climb->offset, SHORTEST_PREDICTION))
		return;
	*climb->next++ = (struct prediction){ climb->offset, size, climb->source + climb->offset,
					      0 };
	climb->offset = reach;
}

/* The first path of @item has run, so the rules that begin with it are the lowest levels. */
static void climb_within(const struct trace *trace, uint32_t item, struct climb *climb)
{
	uint32_t reaches[DEEPEST_LEVELS];
	size_t depth = 0;

	for (; item & TRACE_RULE && depth < DEEPEST_LEVELS;
	     item = trace->items[trace->rules[item & ~TRACE_RULE].first])
		reaches[depth++] = item_length(trace, item) - 1;
	while (depth--)
		pass_level(climb, reaches[depth]);
}

static void climb_from(const struct survey *survey, struct use use, struct prediction *row,
		       uint32_t count)
{
	const struct trace *trace = survey->trace;
	const struct trace_rule *start = &trace->rules[trace->rule_count - 1];
	uint32_t reach = item_length(trace, trace->items[use.item]) - 1;
	struct climb climb = { row, row + count, survey->outlines[use.rule].end - use.rest - reach,
			       0 };
	const struct prediction *last;

	climb_within(trace, trace->items[use.item], &climb);
	for (; &trace->rules[use.rule] != start && climb.next < climb.end;
	     use = survey->outlines[use.rule].use)
		pass_level(&climb, reach += use.rest);
	/* The rest of the start rule is the rest of the run, so it gives only its next symbols. */
	for (last = climb.next;
	     climb.next == last && last < climb.end && ++use.item < start->first + start->items;)
		pass_level(&climb, reach += item_length(trace, trace->items[use.item]));
}

static void fill_rows(struct prediction_index *prediction_index, const struct survey *survey)
{
	size_t count = prediction_index->count;

	for (const struct place *place = survey->places; place <= survey->places + survey->mask;
	     place++)
		for (size_t level = 0; place->number && level < STREAK_LEVELS; level++) {
			size_t row = (size_t)place->number * STREAK_LEVELS + level;

			climb_from(survey, place->use, &prediction_index->predictions[row * count],
				   count);
		}
}

/* The hashes of the latest paths, at each length; and what the oldest of each is multiplied by. */
struct contexts {
	uint64_t hashes[CONTEXTS], factors[CONTEXTS];
};

/* Takes in the path at @position, and returns the place of the longest digram that it ends. */
static uint32_t follow(struct contexts *contexts, const struct survey *survey,
		       const uint32_t *paths, uint32_t position)
{
	uint32_t place = 0;

	for (size_t context = 0; context < CONTEXTS; context++) {
		uint32_t length = context_lengths[context];
		uint64_t *hash = &contexts->hashes[context];

		if (position >= length)
			*hash -= (paths[position - length] + 1) * contexts->factors[context];
		else
			contexts->factors[context] = (contexts->factors[context] ?: 1) *
						     HASH_FACTOR;
		*hash = hash_on(*hash, paths[position]);
		if (!place)
			place = find_place(survey, *hash)->number;
	}
	return place;
}

static uint32_t *locate(const struct prediction_index *prediction_index,
			const struct survey *survey, const uint32_t *paths, uint32_t length)
{
	uint32_t *rows = allocate(length, sizeof(*rows)), streak = 0;
	struct contexts contexts = { 0 };

	for (uint32_t position = 1; position < length; position++) {
		const struct prediction *nearest;

		rows[position] = follow(&contexts, survey, paths, position - 1) * STREAK_LEVELS +
				 (streak >= 4) + (streak >= 32) + (streak >= 256);
		nearest = &prediction_index
				   ->predictions[(size_t)rows[position] * prediction_index->count];
		streak = nearest->size && prediction_index->known[nearest->source] ==
						  paths[position] ?
				 streak + 1 :
				 0;
	}
	return rows;
}

static void try_row(const struct prediction_index *prediction_index, struct prediction *row,
		    uint32_t position, uint32_t length)
{
	for (struct prediction *guess = row; guess < row + prediction_index->count && guess->size;
	     guess++)
		guess->confidence += (uint64_t)position + guess->offset + guess->size <= length &&
				     !memcmp(&prediction_index->known[guess->source],
					     &prediction_index->known[position + guess->offset],
					     guess->size * sizeof(*prediction_index->known));
}

static void calibrate(struct prediction_index *prediction_index, const uint32_t *rows,
		      uint32_t length, size_t row_count)
{
	uint32_t *visits = allocate(row_count, sizeof(*visits));
	uint32_t *trials = allocate(row_count, sizeof(*trials));
	struct random random = { 0 };

	for (uint32_t position = 0; position < length; position++)
		visits[rows[position]]++;
	for (uint32_t position = 0; position < length; position++) {
		size_t row = rows[position];

		if (random_uniform(&random) * visits[row] < TRIALS) {
			trials[row]++;
			try_row(prediction_index,
				&prediction_index->predictions[row * prediction_index->count],
				position, length);
		}
	}
	/* One failure is added, or whatever was seen once would count as certain. */
	for (size_t row = 0; row < row_count; row++)
		for (size_t index = 0; index < prediction_index->count; index++)
			prediction_index->predictions[row * prediction_index->count + index]
				.confidence /= (float)trials[row] + 1;
	free(trials);
	free(visits);
}

static uint32_t *obtained(uint32_t *numbers)
{
	if (!numbers)
		errx(EXIT_FAILURE, "out of memory");
	return numbers;
}

static uint32_t *translate(const struct trace *known, const struct trace *run)
{
	uint32_t *paths = obtained(trace_expand(run)), *numbers = obtained(trace_match(known, run));

	for (uint32_t position = 0; position < run->length; position++)
		paths[position] = numbers[paths[position]];
	free(numbers);
	return paths;
}

struct prediction_index *prediction_index_create(const struct trace *known, const struct trace *run,
						 uint32_t count)
{
	struct prediction_index *prediction_index = allocate(1, sizeof(*prediction_index));
	struct survey survey;
	size_t row_count;

	prediction_index->known = prediction_index->paths = obtained(trace_expand(known));
	survey = survey_grammar(known, prediction_index->known);
	row_count = ((size_t)survey.place_count + 1) * STREAK_LEVELS;
	prediction_index->length = run->length;
	prediction_index->count = count;
	prediction_index->predictions = allocate(row_count * count,
						 sizeof(*prediction_index->predictions));
	fill_rows(prediction_index, &survey);
	prediction_index->rows = locate(prediction_index, &survey, prediction_index->known,
					known->length);
	calibrate(prediction_index, prediction_index->rows, known->length, row_count);
	if (run != known) {
		free(prediction_index->rows);
		prediction_index->paths = translate(known, run);
		prediction_index->rows = locate(prediction_index, &survey, prediction_index->paths,
						run->length);
	}
	free(survey.places);
	free(survey.outlines);
	return prediction_index;
}

void prediction_index_free(struct prediction_index *prediction_index)
{
	if (prediction_index->paths != prediction_index->known)
		free(prediction_index->paths);
	free(prediction_index->known);
	free(prediction_index->rows);
	free(prediction_index->predictions);
	free(prediction_index);
}

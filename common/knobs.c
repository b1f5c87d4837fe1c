// SPDX-License-Identifier: MIT
#include "common/knobs.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/spelling.h"
#include "common/units.h"

/* More threads than any limit worth setting. */
#define MAX_THREADS 65536

_Static_assert(sizeof(struct corelend_knobs) == CORELEND_MAX_KNOBS * sizeof(uint32_t),
	       "a new knob takes a reserved word, or it needs a new module");

static const char *const backends[] = { CORELEND_BACKEND_NAMES };
static const char *const capacities[] = { CORELEND_CAPACITY_NAMES };
static const char *const placements[] = { CORELEND_PLACEMENT_NAMES };
static const char *const dispatches[] = { CORELEND_DISPATCH_NAMES };
static const char *const gangs[] = { CORELEND_GANG_NAMES };
static const char *const resizes[] = { CORELEND_RESIZE_NAMES };
static const char *const loop_modes[] = { CORELEND_LOOPS_NAMES };

/**
 * struct knob - how one knob is written
 * @name: its key
 * @offset: its place in struct corelend_knobs
 * @lowest: the least value that a user may set
 * @highest: the greatest
 * @values: their names, or NULL for a number
 * @word: one more value that a user may set, which is stored as 0
 */
static const struct knob {
	const char *name;
	size_t offset;
	uint32_t lowest, highest;
	const char *const *values;
	const char *word;
} table[CORELEND_KNOB_COUNT] = {
#define FIELD(field) #field, offsetof(struct corelend_knobs, field)
	[CORELEND_KNOB_BACKEND] = { FIELD(backend), 1, ARRAY_SIZE(backends) - 1, backends, NULL },
	[CORELEND_KNOB_BUDGET] = { FIELD(budget), 1, CORELEND_MAX_BUDGET, NULL, NULL },
	[CORELEND_KNOB_CAPACITY] = { FIELD(capacity), 0, ARRAY_SIZE(capacities) - 1, capacities,
				     NULL },
	[CORELEND_KNOB_THREADS] = { FIELD(threads), 1, MAX_THREADS, NULL, "all" },
	[CORELEND_KNOB_PLACEMENT] = { FIELD(placement), 0, ARRAY_SIZE(placements) - 1, placements,
				      "auto" },
	[CORELEND_KNOB_WORKERS] = { FIELD(workers), 0, CORELEND_MAX_CPUS, NULL, NULL },
	[CORELEND_KNOB_DISPATCH] = { FIELD(dispatch), 0, ARRAY_SIZE(dispatches) - 1, dispatches,
				     NULL },
	[CORELEND_KNOB_GANG] = { FIELD(gang), 0, ARRAY_SIZE(gangs) - 1, gangs, NULL },
	[CORELEND_KNOB_RESIZE] = { FIELD(resize), 0, ARRAY_SIZE(resizes) - 1, resizes, NULL },
	[CORELEND_KNOB_LOOPS] = { FIELD(loops), 0, ARRAY_SIZE(loop_modes) - 1, loop_modes, NULL },
#undef FIELD
};

const char *knob_name(enum corelend_knob knob)
{
	return table[knob].name;
}

uint32_t knob_get(const struct corelend_knobs *knobs, enum corelend_knob knob)
{
	return *(const uint32_t *)((const char *)knobs + table[knob].offset);
}

void knob_set(struct corelend_knobs *knobs, enum corelend_knob knob, uint32_t value)
{
	*(uint32_t *)((char *)knobs + table[knob].offset) = value;
}

const char *knob_format(const struct corelend_knobs *knobs, enum corelend_knob knob,
			char text[KNOB_VALUE_SIZE])
{
	uint32_t value = knob_get(knobs, knob);

	if (knob == CORELEND_KNOB_BACKEND && value == CORELEND_BACKEND_UNTUNED)
		value = CORELEND_BACKEND_DEFAULT;
	if (table[knob].values)
		return table[knob].values[value];
	if (!value && table[knob].word)
		return table[knob].word;
	snprintf(text, KNOB_VALUE_SIZE, "%u", value);
	return text;
}

static void append(char *text, size_t size, const char *separator, const char *word)
{
	size_t used = strlen(text);

	snprintf(text + used, size - used, "%s%s", separator, word);
}

static const char *join_knobs(const struct corelend_knobs *knobs, unsigned int wanted,
			      const char *separator, char text[KNOBS_TEXT_SIZE])
{
	const bool shown[CORELEND_KNOB_COUNT] = {
		[CORELEND_KNOB_BACKEND] = true,
		[CORELEND_KNOB_BUDGET] = backend_uses_hardware(knobs->backend) && knobs->budget,
		[CORELEND_KNOB_CAPACITY] = backend_uses_hardware(knobs->backend),
		[CORELEND_KNOB_THREADS] = true,
		[CORELEND_KNOB_PLACEMENT] = knobs->placement,
	};
	char value[KNOB_VALUE_SIZE];

	text[0] = '\0';
	for (enum corelend_knob knob = 0; knob < CORELEND_KNOB_COUNT; knob++) {
		if (!shown[knob] || !(wanted & 1U << knob))
			continue;
		append(text, KNOBS_TEXT_SIZE, text[0] ? separator : "", knob_name(knob));
		append(text, KNOBS_TEXT_SIZE, "=", knob_format(knobs, knob, value));
	}
	return text;
}

const char *knobs_format(const struct corelend_knobs *knobs, char text[KNOBS_TEXT_SIZE])
{
	return knobs_format_only(knobs, knobs_of_search(true), text);
}

const char *knobs_format_only(const struct corelend_knobs *knobs, unsigned int shown,
			      char text[KNOBS_TEXT_SIZE])
{
	return join_knobs(knobs, shown, " ", text);
}

const char *knobs_column(const struct corelend_knobs *knobs, char text[KNOBS_TEXT_SIZE])
{
	return join_knobs(knobs, knobs_of_search(true), ":", text);
}

bool knobs_same_configuration(const struct corelend_knobs *one, const struct corelend_knobs *other)
{
	return (one->backend ?: CORELEND_BACKEND_DEFAULT) ==
		       (other->backend ?: CORELEND_BACKEND_DEFAULT) &&
	       one->threads == other->threads && one->placement == other->placement &&
	       (!backend_uses_hardware(one->backend) ||
		(one->budget == other->budget && one->capacity == other->capacity));
}

struct corelend_knobs settings_impose(const struct corelend_settings *settings,
				      const struct corelend_knobs *knobs)
{
	struct corelend_knobs result = *knobs;

	if (result.backend == CORELEND_BACKEND_DEFAULT)
		result.backend = CORELEND_BACKEND_UNTUNED;
	if (!(settings->flags & CORELEND_RUN_AUTO_PLACEMENT))
		result.placement = CORELEND_PLACEMENT_NONE;
	for (enum corelend_knob knob = 0; knob < CORELEND_KNOB_COUNT; knob++)
		if (knob_is_fixed(settings, knob))
			knob_set(&result, knob, knob_get(&settings->knobs, knob));
	return result;
}

static bool parse_value(const struct knob *knob, const char *text, uint32_t *value)
{
	unsigned long number;
	char *end;

	if (knob->values) {
		for (*value = knob->lowest; *value <= knob->highest; ++*value)
			if (!strcmp(text, knob->values[*value]))
				return true;
		return false;
	}
	number = strtoul(text, &end, 10);
	*value = number;
	return isdigit((unsigned char)*text) && !*end && number >= knob->lowest &&
	       number <= knob->highest;
}

static void list_values(const struct knob *knob, char *text, size_t size)
{
	if (knob->values) {
		for (uint32_t value = knob->lowest; value <= knob->highest; value++)
			append(text, size, value == knob->lowest ? "one of " : ", ",
			       knob->values[value]);
	} else {
		size_t used = strlen(text);

		snprintf(text + used, size - used, "a whole number from %u to %u", knob->lowest,
			 knob->highest);
	}
	if (knob->word)
		append(text, size, ", or ", knob->word);
}

static void refuse_value(const struct knob *knob, const char *text, char *error, size_t size)
{
	struct spelling spelling = { .typed = text };

	for (uint32_t value = knob->lowest; knob->values && value <= knob->highest; value++)
		spelling_consider(&spelling, knob->values[value]);
	if (knob->word)
		spelling_consider(&spelling, knob->word);
	snprintf(error, size, "%s cannot be '%.40s'%s: give %s=VALUE, with ", knob->name, text,
		 spelling.question, knob->name);
	list_values(knob, error, size);
}

static void refuse_key(const char *assignment, int key_length, char *error, size_t size)
{
	char key[41];
	struct spelling spelling = { .typed = key };

	snprintf(key, sizeof(key), "%.*s", key_length, assignment);
	for (enum corelend_knob knob = 0; knob < CORELEND_KNOB_COUNT; knob++)
		spelling_consider(&spelling, table[knob].name);
	snprintf(error, size, "unknown knob '%s'%s: use ", key, spelling.question);
	for (enum corelend_knob knob = 0; knob < CORELEND_KNOB_COUNT; knob++)
		append(error, size, knob ? ", " : "one of ", table[knob].name);
}

static enum corelend_knob find_knob(const char *key, size_t length)
{
	enum corelend_knob knob = 0;

	while (knob < CORELEND_KNOB_COUNT &&
	       (strncmp(key, table[knob].name, length) || table[knob].name[length]))
		knob++;
	return knob;
}

bool settings_parse(struct corelend_settings *settings, const char *assignment, char *error,
		    size_t error_size)
{
	int key_length = strcspn(assignment, "=");
	enum corelend_knob knob = find_knob(assignment, key_length);
	const char *text = assignment + key_length + (assignment[key_length] == '=');
	uint32_t value = 0;
	bool is_word;

	if (knob == CORELEND_KNOB_COUNT) {
		refuse_key(assignment, key_length, error, error_size);
		return false;
	}
	is_word = table[knob].word && !strcmp(text, table[knob].word);
	if (!is_word && !parse_value(&table[knob], text, &value)) {
		refuse_value(&table[knob], text, error, error_size);
		return false;
	}
	knob_set(&settings->knobs, knob, value);
	settings->fixed |= 1U << knob;
	if (knob == CORELEND_KNOB_PLACEMENT) {
		settings->flags &= ~CORELEND_RUN_AUTO_PLACEMENT;
		if (is_word) {
			settings->flags |= CORELEND_RUN_AUTO_PLACEMENT;
			settings->fixed &= ~(1U << knob);
		}
	}
	return true;
}

bool knobs_parse_column(const char *column, struct corelend_knobs *knobs, char *error,
			size_t error_size)
{
	struct corelend_settings settings = { 0 };

	do {
		char assignment[KNOBS_TEXT_SIZE];
		int length = strcspn(column, ":");

		snprintf(assignment, sizeof(assignment), "%.*s", length, column);
		if (!settings_parse(&settings, assignment, error, error_size))
			return false;
		column += length;
	} while (*column++);
	if (settings.flags || settings.fixed & ~knobs_of_search(true)) {
		snprintf(error, error_size,
			 "a column cannot set workers, dispatch, gang, resize, loops or "
			 "placement=auto, since no search varies them");
		return false;
	}
	*knobs = settings.knobs;
	return true;
}

bool settings_valid(const struct corelend_settings *settings)
{
	if (settings->fixed >> CORELEND_KNOB_COUNT ||
	    settings->flags &
		    ~(CORELEND_RUN_DRY | CORELEND_RUN_AUTO_PLACEMENT | CORELEND_RUN_PASSES))
		return false;
	for (size_t index = 0; index < ARRAY_SIZE(settings->knobs.reserved); index++)
		if (settings->knobs.reserved[index])
			return false;
	for (enum corelend_knob knob = 0; knob < CORELEND_KNOB_COUNT; knob++) {
		uint32_t value = knob_get(&settings->knobs, knob);
		bool fixed = knob_is_fixed(settings, knob);

		if (value > (fixed ? table[knob].highest : 0))
			return false;
		if (fixed && value < table[knob].lowest && !table[knob].word)
			return false;
	}
	return true;
}

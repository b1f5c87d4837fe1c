/* SPDX-License-Identifier: MIT */
/* The knobs' names and values, as people write them. */
#ifndef CORELEND_COMMON_KNOBS_H
#define CORELEND_COMMON_KNOBS_H

#include <corelend/socket.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KNOB_VALUE_SIZE 16
#define KNOBS_TEXT_SIZE 96

/* Sets of knobs, by the programs to which they apply. */
#define KNOBS_OF_TRANSACTIONS \
	(1U << CORELEND_KNOB_BACKEND | 1U << CORELEND_KNOB_BUDGET | 1U << CORELEND_KNOB_CAPACITY)
#define KNOBS_OF_THREADS (1U << CORELEND_KNOB_THREADS | 1U << CORELEND_KNOB_PLACEMENT)
#define KNOBS_OF_CALLS (1U << CORELEND_KNOB_WORKERS | 1U << CORELEND_KNOB_DISPATCH)

/* Those that a search may vary. */
static inline unsigned int knobs_of_search(bool has_transactions)
{
	return KNOBS_OF_THREADS | (has_transactions ? KNOBS_OF_TRANSACTIONS : 0);
}

static inline bool knob_is_fixed(const struct corelend_settings *settings, enum corelend_knob knob)
{
	return settings->fixed & (1U << knob);
}

/* Whether the user has ruled out running anything ahead. */
static inline bool settings_forbid_workers(const struct corelend_settings *settings)
{
	return settings->knobs.dispatch == CORELEND_DISPATCH_NEVER ||
	       (knob_is_fixed(settings, CORELEND_KNOB_WORKERS) && !settings->knobs.workers);
}

static inline bool settings_allow_loops(const struct corelend_settings *settings)
{
	return settings->knobs.loops == CORELEND_LOOPS_AUTO && !settings_forbid_workers(settings) &&
	       !(settings->flags & CORELEND_RUN_DRY);
}

static inline bool backend_uses_hardware(enum corelend_backend backend)
{
	return backend == CORELEND_BACKEND_HTM || backend == CORELEND_BACKEND_HYBRID;
}

const char *knob_name(enum corelend_knob knob);
uint32_t knob_get(const struct corelend_knobs *knobs, enum corelend_knob knob);
void knob_set(struct corelend_knobs *knobs, enum corelend_knob knob, uint32_t value);

/* Returns the value's name, or its number written into @text. */
const char *knob_format(const struct corelend_knobs *knobs, enum corelend_knob knob,
			char text[KNOB_VALUE_SIZE]);

/* Writes the knobs that a search varies, as in "backend=norec threads=4". Returns @text. */
const char *knobs_format(const struct corelend_knobs *knobs, char text[KNOBS_TEXT_SIZE]);

/* The same for those knobs alone that are in @shown, which has a bit for each. */
const char *knobs_format_only(const struct corelend_knobs *knobs, unsigned int shown,
			      char text[KNOBS_TEXT_SIZE]);

/* The same as a matrix's column is named, "backend=norec:threads=4", and back. */
const char *knobs_column(const struct corelend_knobs *knobs, char text[KNOBS_TEXT_SIZE]);
bool knobs_parse_column(const char *column, struct corelend_knobs *knobs, char *error,
			size_t error_size);

/* Whether two would have the same column. */
bool knobs_same_configuration(const struct corelend_knobs *one, const struct corelend_knobs *other);

/* Returns @knobs as a search under @settings would have them: with what the user fixed put in. */
struct corelend_knobs settings_impose(const struct corelend_settings *settings,
				      const struct corelend_knobs *knobs);

/* Takes one "KEY=VALUE". On failure, @error is a line that says what would have been right. */
bool settings_parse(struct corelend_settings *settings, const char *assignment, char *error,
		    size_t error_size);

/* Whether settings_parse() could have made these. */
bool settings_valid(const struct corelend_settings *settings);

#endif

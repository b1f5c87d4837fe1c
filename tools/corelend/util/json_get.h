/* SPDX-License-Identifier: MIT */
/* Members of the agent's JSON, with a missing one read as empty or zero. */
#ifndef CORELEND_COMMAND_UTIL_JSON_GET_H
#define CORELEND_COMMAND_UTIL_JSON_GET_H

#include <jansson.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "common/failures.h"

static inline const char *get_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

static inline long long get_integer(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);
	double real = json_real_value(value);

	/* A report that has been through another program may have 7.0 for 7. */
	return json_integer_value(value) ?: real > -0x1p63 && real < 0x1p63 ? (long long)real : 0;
}

static inline double get_real(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

/* For a number that may be missing, where 0 would pass for a measurement. */
static inline double get_real_or_nan(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);

	return json_is_number(value) ? json_number_value(value) : NAN;
}

/* Whether a client only makes calls, so that only the cores lent to it matter. */
static inline bool is_serial(const json_t *client)
{
	const json_t *counted = json_object_get(client, "work") ?:
								  json_object_get(client, "history");

	return get_integer(json_object_get(client, "speculation"), "calls") &&
	       !strcmp(get_text(counted, "kpi"), "calls");
}

/* Whether attempts were dropped unchecked, which follows from another failure and is no cause. */
static inline bool is_discarded(const json_t *finding)
{
	return failure_from_name(get_text(finding, "failure")) == CORELEND_FAILURE_CANCELLED;
}

#endif

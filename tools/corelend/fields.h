/* SPDX-License-Identifier: MIT */
/* Members of the agent's JSON, with a missing one read as empty or zero. */
#ifndef CORELEND_TOOLS_FIELDS_H
#define CORELEND_TOOLS_FIELDS_H

#include <jansson.h>

static inline const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

static inline long long number_at(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static inline double real_at(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

#endif

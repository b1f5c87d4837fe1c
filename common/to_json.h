/* SPDX-License-Identifier: MIT */
/* Values that appear in several parts of the agent's reports, as JSON strings. */
#ifndef CORELEND_COMMON_TO_JSON_H
#define CORELEND_COMMON_TO_JSON_H

#include <corelend/decision.h>
#include <jansson.h>

/* @text may hold any bytes, as a path can. Those that are not printable UTF-8 are escaped. */
json_t *text_to_json(const char *text);

json_t *cpus_to_json(const struct corelend_cpus *cpus);

/* Those of @knobs that a search varies and that have their bit set in @shown. */
json_t *configuration_to_json(const struct corelend_knobs *knobs, unsigned int shown);

#endif

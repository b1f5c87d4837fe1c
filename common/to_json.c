// SPDX-License-Identifier: MIT
#include "common/to_json.h"

#include <stdlib.h>
#include <string.h>

#include "common/cpus.h"
#include "common/escape.h"
#include "common/knobs.h"

json_t *text_to_json(const char *text)
{
	char *escaped = malloc(ESCAPED_SIZE(strlen(text)));
	json_t *string = escaped ? json_string(escape_text(text, escaped)) : NULL;

	free(escaped);
	return string;
}

json_t *cpus_to_json(const struct corelend_cpus *cpus)
{
	char text[CPUS_TEXT_SIZE];

	return json_string(cpus_format(cpus, text, sizeof(text)));
}

json_t *configuration_to_json(const struct corelend_knobs *knobs, unsigned int shown)
{
	char text[KNOBS_TEXT_SIZE];

	return json_string(knobs_format_only(knobs, shown, text));
}

// SPDX-License-Identifier: MIT
#include "tools/corelend/util/busy.h"

#include "tools/corelend/util/json_get.h"
#include "tools/corelend/util/style.h"

struct formatted busy_format_states(const json_t *process)
{
	struct formatted result = { "-" };
	size_t index, length = 0;
	const json_t *state;

	json_array_foreach(json_object_get(process, "states"), index, state)
		if (length < sizeof(result.text))
			length += snprintf(result.text + length, sizeof(result.text) - length,
					   "%s%s", index ? ", " : "",
					   json_string_value(state) ?: "");
	return result;
}

void busy_print(const json_t *process)
{
	if (json_array_size(json_object_get(process, "states")))
		printf("  state: %s\n", busy_format_states(process).text);
	printf("  threads: %.1f running, of which %.1f spinning; %.1f waiting for a CPU\n",
	       get_real(process, "running"), get_real(process, "spinning"),
	       get_real(process, "waiting"));
	style_fold(printf("  action: "), "%s", get_text(process, "reason"));
}

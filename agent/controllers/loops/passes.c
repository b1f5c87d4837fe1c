// SPDX-License-Identifier: MIT
#include "agent/controllers/loops/passes.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "agent/users/user.h"

void passes_keep(struct kept_passes *kept, struct user *user, const struct loops_page *page)
{
	uint64_t count = __atomic_load_n(&page->pass_count, __ATOMIC_RELAXED);
	size_t taken = MIN(count, LOOP_PASSES - kept->count), bytes = taken * sizeof(*kept->events);
	struct loop_event *events = NULL;

	if (taken && user->report_bytes + bytes <= REPORT_BYTES_PER_USER)
		events = reallocarray(kept->events, kept->count + taken, sizeof(*events));
	kept->is_incomplete |= count > (events ? taken : 0);
	if (!events)
		return;
	memcpy(events + kept->count, page->passes, bytes);
	kept->events = events;
	kept->count += taken;
	user->report_bytes += bytes;
}

void passes_release(struct kept_passes *kept, struct user *user)
{
	user->report_bytes -= kept->count * sizeof(*kept->events);
	free(kept->events);
}

#define ADD_FIELD(member) json_array_append_new(numbers, json_integer(event->pass.member));

void passes_report(const struct kept_passes *kept, json_t *speculation)
{
	json_t *passes = json_array();
	char *text;

	for (size_t index = 0; index < kept->count; index++) {
		const struct loop_event *event = &kept->events[index];
		json_t *numbers = json_pack("[II]", (json_int_t)event->key,
					    (json_int_t)event->began_ns);

		LOOP_PASS_FIELDS(ADD_FIELD)
		json_array_append_new(passes, numbers);
	}
	text = json_dumps(passes, JSON_COMPACT);
	json_object_set_new(speculation, "passes", json_string(text));
	json_decref(passes);
	free(text);
	json_object_set_new(speculation, "omits_passes", json_boolean(kept->is_incomplete));
}

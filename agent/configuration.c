// SPDX-License-Identifier: MIT
#include "agent/configuration.h"

#include "common/knobs.h"

/* placement=auto is a flag and no value, but it is as much a choice as any other. */
static bool is_chosen(const struct corelend_settings *settings, enum corelend_knob knob)
{
	return knob_is_fixed(settings, knob) ||
	       (knob == CORELEND_KNOB_PLACEMENT && settings->flags & CORELEND_RUN_AUTO_PLACEMENT);
}

struct corelend_settings configuration_settings(const struct configuration *configuration,
						const struct corelend_settings *asked)
{
	const struct corelend_settings *defaults = &configuration->knobs;
	struct corelend_settings settings = *asked;

	for (enum corelend_knob knob = 0; knob < CORELEND_KNOB_COUNT; knob++) {
		if (is_chosen(asked, knob) || !knob_is_fixed(defaults, knob))
			continue;
		knob_set(&settings.knobs, knob, knob_get(&defaults->knobs, knob));
		settings.fixed |= 1U << knob;
	}
	if (!is_chosen(asked, CORELEND_KNOB_PLACEMENT))
		settings.flags |= defaults->flags & CORELEND_RUN_AUTO_PLACEMENT;
	if (configuration->dry_run)
		settings.flags |= CORELEND_RUN_DRY;
	return settings;
}

/* SPDX-License-Identifier: MIT */
/* The policies that do not learn. */
#ifndef CORELEND_SIM_PATHS_BASELINES_H
#define CORELEND_SIM_PATHS_BASELINES_H

#include "tools/sim/paths/episode.h"
#include "tools/sim/setting.h"

struct baseline {
	struct chooser chooser;
	struct setting setting;
	struct random random;
};

struct baseline baseline_start(struct setting setting, struct random random);

#endif

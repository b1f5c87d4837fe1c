// SPDX-License-Identifier: MIT
#include "common/affinity/mask.h"

#include <stdlib.h>

#include "common/process.h"

const struct corelend_cpus mask_of_everything = {
	.words = { [0 ... CORELEND_MAX_CPUS / 64 - 1] = UINT64_MAX },
};

struct corelend_cpus mask_within(const struct corelend_cpus *wish,
				 const struct corelend_cpus *cpuset)
{
	return cpus_overlap(wish, cpuset) ? cpus_intersection(wish, cpuset) : *cpuset;
}

bool mask_is_inside(const struct corelend_cpus *mask, const struct corelend_cpus *cpuset)
{
	struct corelend_cpus outside = cpus_without(mask, cpuset);

	return !cpus_count(&outside);
}

bool mask_stems_from(const struct corelend_cpus *mask, const struct corelend_cpus *wish,
		     const struct corelend_cpus *cpuset)
{
	struct corelend_cpus found = cpus_intersection(mask, cpuset),
			     due = mask_within(wish, cpuset);

	return cpus_equal(mask, wish) || cpus_equal(&found, &due);
}

bool mask_read_whole(pid_t tid, struct corelend_cpus *mask)
{
	char *list = process_status_value(tid, "Cpus_allowed_list");
	bool parsed = list && cpus_parse(list, mask);

	free(list);
	return parsed;
}

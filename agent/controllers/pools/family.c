// SPDX-License-Identifier: MIT
#include "agent/controllers/pools/family.h"

#include <math.h>
#include <sys/param.h>

#include "common/process.h"
#include "common/units.h"

#define USAGE_MEMORY (50.0 * MILLISECOND)

#define for_each_member(each, family)                                                      \
	for (typeof (&(family)->members[0])(each) = (family)->members;                     \
	     (each) <= (family)->members + MIN((family)->fork_count, CORELEND_TEAM_FORKS); \
	     (each)++)                                                                     \
		if ((each)->pid > 0)

void family_init(struct family *family, pid_t client)
{
	family->members[0] = (struct family_member){ .pid = client, .usage = 1 };
	family->usage = 1;
}

void family_update(struct family *family, const struct corelend_teams *shared)
{
	uint32_t count = __atomic_load_n(&shared->fork_count, __ATOMIC_RELAXED);

	if (count - family->fork_count > CORELEND_TEAM_FORKS)
		family->fork_count = count - CORELEND_TEAM_FORKS;
	for (; family->fork_count != count; family->fork_count++) {
		size_t index = family->fork_count % CORELEND_TEAM_FORKS;
		pid_t pid = __atomic_load_n(&shared->forks[index], __ATOMIC_RELAXED);
		uint64_t cpu_ns = pid > 0 ? process_cpu_ns(pid) : 0;

		family->members[1 + index] = (struct family_member){ pid, cpu_ns, cpu_ns, 1 };
	}
}

uint64_t family_cpu_ns(struct family *family)
{
	for_each_member(member, family) {
		uint64_t cpu_ns = process_cpu_ns(member->pid);

		if (!cpu_ns) {
			member->pid = 0;
			continue;
		}
		family->cpu_ns += saturating_delta(member->cpu_ns, cpu_ns);
		member->cpu_ns = cpu_ns;
	}
	return family->cpu_ns;
}

void family_sample(struct family *family, uint64_t elapsed_ns)
{
	double weight = 1 - exp(elapsed_ns / -USAGE_MEMORY);

	family->usage = 0;
	for_each_member(member, family) {
		double used_ns = saturating_delta(member->sampled_ns, member->cpu_ns);

		if (elapsed_ns)
			member->usage += (used_ns / elapsed_ns - member->usage) * weight;
		member->sampled_ns = member->cpu_ns;
		family->usage += member->usage;
	}
}

unsigned int family_busy_members(const struct family *family)
{
	unsigned int busy = 0;
	double most = 0;

	for_each_member(member, family)
		most = fmax(most, member->usage);
	for_each_member(member, family)
		busy += member->usage > BUSY_USAGE * most;
	return MAX(busy, 1);
}

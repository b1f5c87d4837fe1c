/* SPDX-License-Identifier: MIT */
/* A client and those of its forks that share its channel, as the workers of a process pool do. */
#ifndef CORELEND_AGENT_CONTROLLERS_POOLS_FAMILY_H
#define CORELEND_AGENT_CONTROLLERS_POOLS_FAMILY_H

#include <corelend/teams.h>
#include <stdint.h>
#include <sys/types.h>

/* Of the busiest member's use of CPUs, or of one CPU for a whole family. */
#define BUSY_USAGE 0.3

/**
 * struct family - see above
 * @fork_count: the channel's, when it was last read
 * @cpu_ns: the CPU time of all members, those that have exited included
 * @usage: the CPUs that they have used of late
 * @members: the client, and then the channel's forks
 * @members.pid: 0 once it has exited. A false one misleads only the client's own tuning
 * @members.cpu_ns: its CPU time when that was last read
 * @members.sampled_ns: the same at the last family_sample()
 * @members.usage: its part of @usage; a new member is taken to be busy
 */
struct family {
	uint32_t fork_count;
	uint64_t cpu_ns;
	double usage;
	struct family_member {
		pid_t pid;
		uint64_t cpu_ns, sampled_ns;
		double usage;
	} members[1 + CORELEND_TEAM_FORKS];
};

void family_init(struct family *family, pid_t client);

/* Adds the forks that are new in the channel. */
void family_update(struct family *family, const struct corelend_teams *shared);

/* Returns @cpu_ns, freshly read. */
uint64_t family_cpu_ns(struct family *family);

/* After that: updates the usage, given the time since the last call, or 0 to start afresh. */
void family_sample(struct family *family, uint64_t elapsed_ns);

/* At least 1. */
unsigned int family_busy_members(const struct family *family);

#endif

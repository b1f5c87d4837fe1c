/* SPDX-License-Identifier: MIT */
/*
 * Moves the program to another CPU, and leaves its affinity as it was.
 *
 * Since Linux 6.2 the mask that was last asked for outlasts changes of the cpuset, and nobody can
 * read it back. So it is inferred, by comparing the program's mask with its cpuset. That reaches
 * its threads some time after it has changed, so a difference counts only once it has lasted.
 */
#ifndef CORELEND_SPECULATE_PARENT_AFFINITY_H
#define CORELEND_SPECULATE_PARENT_AFFINITY_H

#include <corelend/decision.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/**
 * struct affinity - zeroed, nothing is known
 * @known: @mask and @requested are
 * @mask: the program's, when it was last accounted for
 * @requested: what to ask for, to get that; all ones if it follows its cpuset
 * @unexplained: a later mask, for which neither @requested nor the cpuset accounts
 * @unexplained_ns: since when it has had that, or 0
 * @cpuset: as last found
 * @changed_ns: when that was found to have changed, or 0
 */
struct affinity {
	bool known;
	struct corelend_cpus mask, requested, unexplained, cpuset;
	uint64_t unexplained_ns, changed_ns;
};

/* Confines a worker to one CPU. */
bool affinity_pin(pid_t worker, int cpu);

/*
 * Returns whether the program's present @mask can be restored. The cpuset is found out through a
 * @worker that is in it too, and pinned to @cpu.
 */
bool affinity_learn(struct affinity *affinity, const struct corelend_cpus *mask, pid_t worker,
		    int cpu, uint64_t now_ns);

/* Moves to one of @cpus. affinity_learn() must just have succeeded. */
void affinity_move(const struct affinity *affinity, const struct corelend_cpus *cpus);

#endif

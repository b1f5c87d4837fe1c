// SPDX-License-Identifier: MIT
#include "agent/agent.h"

#include <string.h>
#include <unistd.h>

#include "agent/timer.h"
#include "common/cpus.h"
#include "common/clock.h"

#define INSPECTION_PERIOD SECOND

static void read_topology(struct work_item *work_item)
{
	struct agent *agent = container_of(work_item, struct agent, topology_work.work_item);

	topology_load(&agent->topology_work.result, NULL);
	memcpy(agent->store.machine, agent->topology_work.result.shape,
	       sizeof(agent->store.machine));
}

static void adopt_topology(struct work_item *work_item)
{
	struct agent *agent = container_of(work_item, struct agent, topology_work.work_item);

	agent->topology_work.pending = false;
	agent->topology = agent->topology_work.result;
	if (!agent->topology.count)
		agent_log("hwloc cannot read the machine's topology, so no thread is placed");
	arbiter_recall_loans(&agent->arbiter);
}

void agent_inspect(struct agent *agent, uint64_t now_ns)
{
	const struct corelend_cpus *online = &agent->arbiter.online;
	struct topology_work *work = &agent->topology_work;

	if (!cpus_count(&work->cpus))
		work->cpus = *online;
	if (!work->sent || (!work->pending && !cpus_equal(online, &work->cpus))) {
		work->work_item = (struct work_item){ .run = read_topology,
						      .finish = adopt_topology };
		work->cpus = *online;
		work->sent = work->pending = true;
		workqueue_submit(&agent->workqueue, &work->work_item);
	}
	if (!agent->inspected_ns || now_ns - agent->inspected_ns >= INSPECTION_PERIOD) {
		agent->isolated = topology_isolated("");
		agent->inspected_ns = now_ns;
	}
}

struct user *agent_user(struct agent *agent, uid_t uid)
{
	return user_find(&agent->users,
			 uid == geteuid() ? uid : subuid_owner(&agent->subuids, uid));
}

void agent_charge(struct agent *agent, struct user *user)
{
	const struct user *first = LIST_FIRST(&agent->users);
	uint64_t used_ns;

	/* A lone user is spared the system call. */
	if (!first || !LIST_NEXT(first, link)) {
		agent->charged_ns = 0;
		return;
	}
	used_ns = thread_cpu_ns();
	user = agent->charge_to ?: user;
	if (user && agent->charged_ns)
		user_charge(user, used_ns - agent->charged_ns, monotonic_ns());
	agent->charged_ns = used_ns;
}

void agent_reschedule(struct agent *agent, uint64_t delay_ns)
{
	timer_hasten(agent->timer, delay_ns);
}

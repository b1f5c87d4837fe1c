// SPDX-License-Identifier: MIT
#include "agent/sources/named.h"

#include "agent/client.h"
#include "agent/sources/platform.h"

/* A thread is busy for this long after it has wanted a CPU for one part in so many of the time. */
#define BUSY_TIME SECOND
#define BUSY_FRACTION 8

/**
 * struct named_thread - what was last sampled in one slot
 * @tid: the thread
 * @time_ns: when
 * @wanted_ns: how long it had run or waited to
 * @busy_ns: when it was last busy, or 0
 */
struct named_thread {
	uint32_t tid;
	uint64_t time_ns, wanted_ns, busy_ns;
};

struct named_threads {
	size_t count;
	struct named_thread all[CORELEND_SLOTS];
};

static void follow_thread(struct named_thread *thread, const struct corelend_task_sample *task)
{
	uint64_t wanted_ns = task->run_ns + task->wait_ns;

	if (thread->tid == task->tid &&
	    (wanted_ns - thread->wanted_ns) * BUSY_FRACTION > task->time_ns - thread->time_ns)
		thread->busy_ns = task->time_ns;
	*thread = (struct named_thread){ task->tid, task->time_ns, wanted_ns, thread->busy_ns };
}

/*
 * Only busy threads keep their slots, since placement gives each thread in a slot a CPU of its own.
 * The module lists threads by age, so one that has been seen before is in that slot or a later one.
 */
static void keep_busy_threads(struct named_threads *threads, struct corelend_task_sample *tasks,
			      size_t count)
{
	size_t slot, earlier = 0;

	for (slot = 0; slot < count && tasks[slot].tid; slot++, earlier++) {
		struct named_thread *thread = &threads->all[slot];

		while (earlier < threads->count && threads->all[earlier].tid != tasks[slot].tid)
			earlier++;
		*thread = earlier < threads->count ? threads->all[earlier] :
						     (struct named_thread){ 0 };
		follow_thread(thread, &tasks[slot]);
		if (!thread->busy_ns || thread->time_ns - thread->busy_ns > BUSY_TIME)
			tasks[slot].tid = 0;
	}
	threads->count = slot;
}

static int named_sample(struct client *client, struct corelend_task_sample *tasks,
			const char **error)
{
	int count = platform_source_sample(client, tasks, error);

	if (count <= 0)
		return count;
	/* It has ended or called exec, or now has a real-time thread. */
	client->view.ended |= !tasks->tid;
	keep_busy_threads(client->source_state, tasks, count);
	return count;
}

const struct source_ops named_source = {
	.state_size = sizeof(struct named_threads),
	.attach = platform_source_attach,
	.sample = named_sample,
	.apply = platform_source_apply,
	.detach = platform_source_detach,
};

// SPDX-License-Identifier: GPL-2.0
/*
 * Makes the perf calls on clients' threads. Each call takes a mutex that the program can keep
 * for ever, by reading a counter of its own into a page whose fault never ends. So a worker makes
 * them, with no lock of the module's, and the agent waits for it only briefly. A user's clients
 * share one queue, so that they can block only one worker.
 */
#include "perf_queue.h"

#include <linux/refcount.h>
#include <linux/sched.h>
#include <linux/slab.h>
#include <linux/wait.h>
#include <linux/workqueue.h>

/* For one run of a queue. It usually takes microseconds for each job. */
#define LONGEST_WAIT_JIFFIES (HZ / 5)

/* For all queues together in each second, so that many slow clients cannot end the lease. */
#define WAIT_BUDGET_JIFFIES (HZ / 2)

/**
 * struct corelend_perf_queue - one user's
 * @link: in queues
 * @user: whose
 * @references: one for each client, and one while @work is queued or running
 * @work: runs run_jobs()
 * @lock: guards the rest, and @link, @started and @retired in each job
 * @jobs: those that wait
 * @busy: a job is waiting or running
 * @late: somebody has stopped waiting for that to end
 * @idle: where they wait
 */
struct corelend_perf_queue {
	struct list_head link;
	kuid_t user;
	refcount_t references;
	struct work_struct work;
	spinlock_t lock; /* innermost */
	struct list_head jobs;
	bool busy;
	bool late;
	wait_queue_head_t idle;
};

static struct workqueue_struct *workers;

/* The last reference to a queue is dropped under this lock, so each in the list has one. */
static DEFINE_SPINLOCK(queues_lock);
static LIST_HEAD(queues);

/* Under corelend_lease_lock: when the present second began, and how long it has seen waits. */
static u64 budget_jiffies;
static long waited_jiffies;

/**
 * corelend_perf_queue_put() - let go of a queue, which lasts until its jobs are done
 * @queue: or NULL
 */
void corelend_perf_queue_put(struct corelend_perf_queue *queue)
{
	if (!queue)
		return;
	spin_lock(&queues_lock);
	if (refcount_dec_and_test(&queue->references)) {
		list_del(&queue->link);
		kfree(queue);
	}
	spin_unlock(&queues_lock);
}

static void run_jobs(struct work_struct *work)
{
	struct corelend_perf_queue *queue = container_of(work, struct corelend_perf_queue, work);
	struct corelend_perf_job *job;
	bool retired;

	spin_lock(&queue->lock);
	while (!list_empty(&queue->jobs)) {
		job = list_first_entry(&queue->jobs, struct corelend_perf_job, link);
		list_del_init(&job->link);
		job->started = true;
		retired = job->retired;
		spin_unlock(&queue->lock);
		if (retired)
			job->release(job);
		else
			job->update(job);
		cond_resched();
		spin_lock(&queue->lock);
	}
	queue->busy = false;
	spin_unlock(&queue->lock);
	wake_up(&queue->idle);
	corelend_perf_queue_put(queue);
}

static struct corelend_perf_queue *find_queue(kuid_t user)
{
	struct corelend_perf_queue *queue, *found = NULL;

	spin_lock(&queues_lock);
	list_for_each_entry(queue, &queues, link) {
		if (uid_eq(queue->user, user))
			found = queue;
	}
	if (found)
		refcount_inc(&found->references);
	spin_unlock(&queues_lock);
	return found;
}

/**
 * corelend_perf_queue_get() - find a user's queue, or make it
 * @user: the one whose quota the client counts against
 *
 * Return: it with a reference, or NULL.
 */
struct corelend_perf_queue *corelend_perf_queue_get(kuid_t user)
{
	struct corelend_perf_queue *queue = find_queue(user);

	if (queue)
		return queue;
	queue = kzalloc(sizeof(*queue), GFP_KERNEL);
	if (!queue)
		return NULL;
	queue->user = user;
	refcount_set(&queue->references, 1);
	INIT_WORK(&queue->work, run_jobs);
	spin_lock_init(&queue->lock);
	INIT_LIST_HEAD(&queue->jobs);
	init_waitqueue_head(&queue->idle);
	spin_lock(&queues_lock);
	list_add(&queue->link, &queues);
	spin_unlock(&queues_lock);
	return queue;
}

static void add_job(struct corelend_perf_queue *queue, struct corelend_perf_job *job, bool retired)
{
	spin_lock(&queue->lock);
	job->retired = retired;
	if (list_empty(&job->link))
		list_add_tail(&job->link, &queue->jobs);
	if (!queue->busy) {
		queue->busy = true;
		queue->late = false;
		refcount_inc(&queue->references);
		queue_work(workers, &queue->work);
	}
	spin_unlock(&queue->lock);
}

/**
 * corelend_perf_queue_update() - have a job's update called, which sees all that was stored so far
 * @queue: its client's
 * @job: not retired
 */
void corelend_perf_queue_update(struct corelend_perf_queue *queue, struct corelend_perf_job *job)
{
	add_job(queue, job, false);
}

/**
 * corelend_perf_queue_retire() - have a job's release called
 * @queue: its client's
 * @job: no longer the caller's afterwards
 */
void corelend_perf_queue_retire(struct corelend_perf_queue *queue, struct corelend_perf_job *job)
{
	bool started;

	spin_lock(&queue->lock);
	started = job->started;
	if (!started)
		list_del_init(&job->link);
	spin_unlock(&queue->lock);
	/* One that has not started has no events, and must not pile up behind a blocked worker. */
	if (started)
		add_job(queue, job, true);
	else
		job->release(job);
}

static bool is_awaited(struct corelend_perf_queue *queue)
{
	bool awaited;

	spin_lock(&queue->lock);
	awaited = queue->busy && !queue->late;
	spin_unlock(&queue->lock);
	return awaited;
}

/**
 * corelend_perf_queue_wait() - wait until every job is done, unless that takes long
 * @queue: a client's
 */
void corelend_perf_queue_wait(struct corelend_perf_queue *queue)
{
	u64 now_jiffies = get_jiffies_64();
	long most_jiffies, left_jiffies;

	if (now_jiffies - budget_jiffies >= HZ) {
		budget_jiffies = now_jiffies;
		waited_jiffies = 0;
	}
	most_jiffies = min_t(long, LONGEST_WAIT_JIFFIES, WAIT_BUDGET_JIFFIES - waited_jiffies);
	if (most_jiffies <= 0)
		return;
	left_jiffies = wait_event_timeout(queue->idle, !is_awaited(queue), most_jiffies);
	waited_jiffies += most_jiffies - left_jiffies;
	spin_lock(&queue->lock);
	queue->late |= !left_jiffies;
	spin_unlock(&queue->lock);
}

/**
 * corelend_perf_queue_init() - prepare the workers
 *
 * Return: 0 or a negative errno.
 */
int __init corelend_perf_queue_init(void)
{
	/* They have to get a CPU from programs that spin on all of them. */
	workers = alloc_workqueue(KBUILD_MODNAME "-perf", WQ_UNBOUND | WQ_HIGHPRI, WQ_MAX_ACTIVE);
	return workers ? 0 : -ENOMEM;
}

/**
 * corelend_perf_queue_exit() - wait for every job, once no more can be added
 */
void corelend_perf_queue_exit(void)
{
	destroy_workqueue(workers);
}

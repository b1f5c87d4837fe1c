/* SPDX-License-Identifier: MIT */
/* Work that may wait for a disk, done on one thread so that the loop never does. */
#ifndef CORELEND_AGENT_WORKQUEUE_H
#define CORELEND_AGENT_WORKQUEUE_H

#include <pthread.h>
#include <stdbool.h>
#include <sys/queue.h>
#include <systemd/sd-event.h>

/* Work items that run in order. The lists are served round-robin. Zeroed, it is empty. */
struct work_list {
	STAILQ_ENTRY(work_list) link;
	STAILQ_HEAD(, work_item) items;
};

/**
 * struct work_item - embedded in whatever the work needs
 * @link: in one of the queues
 * @list_link: in @list
 * @list: set by the caller; with NULL, it runs as soon as all that were sent before it have
 * @run: on the work queue's thread
 * @finish: afterwards, on the loop's; may free the work item, and send others
 */
struct work_item {
	TAILQ_ENTRY(work_item) link;
	STAILQ_ENTRY(work_item) list_link;
	struct work_list *list;
	void (*run)(struct work_item *work_item);
	void (*finish)(struct work_item *work_item);
};

/**
 * struct workqueue - the thread and its queues
 * @lock: guards @waiting, @lists and what is in them, @done and @stopping
 * @sent: signalled when one of those changes for the thread
 * @waiting: not yet run, oldest first
 * @lists: those that have any of them, in the order in which they are served
 * @done: not yet finished
 * @stopping: the thread is to end once @waiting is empty
 * @thread: see @started
 * @started: by the first work item
 * @done_fd: an eventfd that wakes the loop
 * @watch: on @done_fd
 * @unfinished: how many were sent and are not finished
 */
struct workqueue {
	pthread_mutex_t lock;
	pthread_cond_t sent;
	TAILQ_HEAD(work_fifo, work_item) waiting, done;
	STAILQ_HEAD(, work_list) lists;
	bool stopping;
	pthread_t thread;
	bool started;
	int done_fd;
	sd_event_source *watch;
	unsigned int unfinished;
};

/* Returns 0 or a negative errno. */
int workqueue_start(struct workqueue *workqueue, sd_event *event);

/* The work item finishes later, never within this call. */
void workqueue_submit(struct workqueue *workqueue, struct work_item *work_item);

/* Waits until every work item has finished. */
void workqueue_flush(struct workqueue *workqueue);
void workqueue_stop(struct workqueue *workqueue);

/* Starts a thread that takes no signals. Returns 0 or an errno. */
int thread_create_nosignal(pthread_t *thread, void *(*body)(void *), void *argument);

#endif

/* SPDX-License-Identifier: MIT */
/* Work that may wait for a disk, done in order on one thread so that the loop never does. */
#ifndef CORELEND_AGENT_ERRAND_H
#define CORELEND_AGENT_ERRAND_H

#include <pthread.h>
#include <stdbool.h>
#include <sys/queue.h>
#include <systemd/sd-event.h>

/**
 * struct errand - embedded in whatever the work needs
 * @link: in one of the queues
 * @run: on the errands' thread
 * @finish: afterwards, on the loop's; may free the errand, and send others
 */
struct errand {
	STAILQ_ENTRY(errand) link;
	void (*run)(struct errand *errand);
	void (*finish)(struct errand *errand);
};

/**
 * struct errands - the thread and its queues
 * @lock: guards @waiting, @done and @stopping
 * @sent: signalled when one of those changes for the thread
 * @waiting: not yet run
 * @done: not yet finished
 * @stopping: the thread is to end once @waiting is empty
 * @thread: see @started
 * @started: by the first errand
 * @bell: an eventfd that wakes the loop
 * @watch: on @bell
 * @unfinished: how many were sent and are not finished
 */
struct errands {
	pthread_mutex_t lock;
	pthread_cond_t sent;
	STAILQ_HEAD(errand_queue, errand) waiting, done;
	bool stopping;
	pthread_t thread;
	bool started;
	int bell;
	sd_event_source *watch;
	unsigned int unfinished;
};

/* Returns 0 or a negative errno. */
int errands_start(struct errands *errands, sd_event *event);

/* The errand finishes later, never within this call. */
void errands_send(struct errands *errands, struct errand *errand);

/* Waits until every errand has finished. */
void errands_await(struct errands *errands);
void errands_stop(struct errands *errands);

/* Starts a thread that takes no signals. Returns 0 or an errno. */
int start_deaf_thread(pthread_t *thread, void *(*body)(void *), void *argument);

#endif

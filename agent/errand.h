/* SPDX-License-Identifier: MIT */
/* Work that may wait for a disk, done on one thread so that the loop never does. */
#ifndef CORELEND_AGENT_ERRAND_H
#define CORELEND_AGENT_ERRAND_H

#include <pthread.h>
#include <stdbool.h>
#include <sys/queue.h>
#include <systemd/sd-event.h>

/* Errands that keep their order, while lines take turns with each other. Zeroed, it is empty. */
struct errand_line {
	STAILQ_ENTRY(errand_line) link;
	STAILQ_HEAD(, errand) errands;
};

/**
 * struct errand - embedded in whatever the work needs
 * @link: in one of the queues
 * @line_link: in @line
 * @line: set by the caller; with NULL, it runs as soon as all that were sent before it have
 * @run: on the errands' thread
 * @finish: afterwards, on the loop's; may free the errand, and send others
 */
struct errand {
	TAILQ_ENTRY(errand) link;
	STAILQ_ENTRY(errand) line_link;
	struct errand_line *line;
	void (*run)(struct errand *errand);
	void (*finish)(struct errand *errand);
};

/**
 * struct errands - the thread and its queues
 * @lock: guards @waiting, @lines and what is in them, @done and @stopping
 * @sent: signalled when one of those changes for the thread
 * @waiting: not yet run, oldest first
 * @lines: those that have any of them, in the order of their turns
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
	TAILQ_HEAD(errand_queue, errand) waiting, done;
	STAILQ_HEAD(, errand_line) lines;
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

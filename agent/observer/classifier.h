/* SPDX-License-Identifier: MIT */
/* Passes the BPF program's questions to corelend-spin, and its answers back. It never waits. */
#ifndef CORELEND_AGENT_OBSERVER_CLASSIFIER_H
#define CORELEND_AGENT_OBSERVER_CLASSIFIER_H

#include <systemd/sd-event.h>

#include "agent/platform/kernel_maps.h"

/**
 * struct classifier - the caller sets the first two, and zeroes the rest
 * @maps: get the answers
 * @event: the loop
 * @pid: the helper, which the first question starts; or 0
 * @exit_watch: on its pidfd
 * @answers: on its socket, which it owns
 * @start_ns: none is started before this time
 */
struct classifier {
	const struct kernel_maps *maps;
	sd_event *event;
	pid_t pid;
	sd_event_source *exit_watch, *answers;
	uint64_t start_ns;
};

/* A question for which there is no room is dropped, and the BPF program asks it again. */
void classifier_ask(struct classifier *classifier, const struct code_question *question);
void classifier_stop(struct classifier *classifier);

#endif

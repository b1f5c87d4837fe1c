/* SPDX-License-Identifier: MIT */
/* The classifier reads a struct code_question from standard input, and writes back one of these. */
#ifndef CORELEND_AGENT_OBSERVER_ANSWER_H
#define CORELEND_AGENT_OBSERVER_ANSWER_H

#include "bpf/events.h"

#define CLASSIFIER_NAME "corelend-spin"

struct code_answer {
	struct code_place place;
	__u64 spins;
};

#endif

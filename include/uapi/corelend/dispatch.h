/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * What the dispatch policy's actor (the runtime) and its learner (the agent) exchange.
 *
 * Whenever a worker is free and the grammar has a prediction, the runtime reduces the situation
 * to a state, takes the option that the policy table gives for it, and logs what came of it.
 */
#ifndef _UAPI_CORELEND_DISPATCH_H
#define _UAPI_CORELEND_DISPATCH_H

#include <linux/types.h>

/* A state is one level of each of these. The learner does not look inside it. */
#define CORELEND_FREE_LEVELS 3 /* free workers */
#define CORELEND_SIZE_LEVELS 8 /* how long a predicted call takes */
#define CORELEND_CONFIDENCE_LEVELS 3 /* how often such a prediction came true */
#define CORELEND_RECORD_LEVELS 12 /* what dispatching has lately saved or cost */

#define CORELEND_STATES                                                             \
	(CORELEND_FREE_LEVELS * CORELEND_SIZE_LEVELS * CORELEND_CONFIDENCE_LEVELS * \
	 CORELEND_RECORD_LEVELS)

enum corelend_option {
	CORELEND_OPTION_DECLINE, /* leave the worker idle; always option 0 */
	CORELEND_OPTION_DISPATCH, /* hand it the prediction */
	CORELEND_OPTION_COUNT
};

/**
 * struct corelend_policy_entry - what to do in one state
 * @option: the best enum corelend_option known
 * @alternative: the one that the learner would like to see tried
 * @exploration: how often to take @alternative, in 65536ths
 *
 * An entry is read and written as one aligned word, so the table needs no lock.
 */
struct corelend_policy_entry {
	__u8 option;
	__u8 alternative;
	__u16 exploration;
} __attribute__((aligned(4)));

/**
 * struct corelend_experience - one finished option, other than declining, which teaches nothing
 * @state: where it was chosen
 * @next_state: the state when it ended
 * @option: an enum corelend_option
 * @steps: how many milliseconds it lasted, from 1 to 65535
 * @saved_ns: the time that it saved the program, measured; negative when it cost time
 * @duration_ns: how long it lasted
 */
struct corelend_experience {
	__u16 state;
	__u16 next_state;
	__u16 option;
	__u16 steps;
	__s64 saved_ns;
	__u64 duration_ns;
};

#endif

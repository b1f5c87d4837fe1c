/* SPDX-License-Identifier: MIT */
/* Compares and predicts the states of a program at a hook. */
#ifndef CORELEND_AGENT_LOOPS_RUNNER_MACHINE_H
#define CORELEND_AGENT_LOOPS_RUNNER_MACHINE_H

#include <corelend/loop_worker.h>

#include "agent/loops/runner/program.h"

/* The XSAVE components that make up a machine, or 0 if this processor cannot be served. */
uint64_t machine_components(void);

/* Fills in the components that XSAVE has marked as unused. False if AMX is in use. */
bool machine_complete(struct corelend_machine *machine);

/*
 * For two complete machines at @loop's site. Names a live register that differs, or returns NULL.
 */
const char *machine_difference(const struct corelend_machine *one,
			       const struct corelend_machine *other, const struct loop *loop);

/* A bit for each part that can hold a placeholder, and is live at the loop's site. */
uint64_t machine_live_parts(const struct loop *loop);

/* Those of them that differ. */
uint64_t machine_differing_parts(struct corelend_machine *one, struct corelend_machine *other,
				 const struct loop *loop);

void machine_set_placeholders(struct corelend_machine *machine, uint64_t parts,
			      uint64_t placeholder);

/*
 * Each word of @latest goes on changing as it has since @earlier, if that was by equal steps. A step
 * that overflows is found from the @first two states, which are an odd number of hits apart.
 * Returns whether a step has changed evenly since those.
 */
bool machine_predict(struct corelend_loop_state *predicted,
		     const struct corelend_loop_state first[2],
		     const struct corelend_loop_state *earlier,
		     const struct corelend_loop_state *latest, uint64_t hits);

/* Adds to each word of @state what that has changed by from one state to another. */
void machine_shift(struct corelend_loop_state *state, const struct corelend_loop_state *from,
		   const struct corelend_loop_state *to);

#endif

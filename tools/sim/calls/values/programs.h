/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_SIM_CALLS_VALUES_PROGRAMS_H
#define CORELEND_SIM_CALLS_VALUES_PROGRAMS_H

#include "tools/sim/calls/call_sim.h"

/* A modelled program on a modelled machine, with no policy yet. It is valid until the next call. */
struct call_sim_request model_program(uint32_t number);

#endif

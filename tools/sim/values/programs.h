/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_SIM_PROGRAMS_H
#define CORELEND_SIM_PROGRAMS_H

#include "tools/sim/rerun.h"

/* A modelled program on a modelled machine, with no policy yet. It is valid until the next call. */
struct rerun_request model_program(uint32_t number);

#endif

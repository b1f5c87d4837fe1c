/* SPDX-License-Identifier: MIT */
/* Tells from x86-64 code alone whether a thread at one place in it is waiting for another. */
#ifndef CORELEND_AGENT_GANG_TRACER_SPIN_H
#define CORELEND_AGENT_GANG_TRACER_SPIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How much code on each side of the instruction pointer is of use. */
#define SPIN_REACH 384

/* @offset is that of the next instruction to run. */
bool code_spins(const uint8_t *code, size_t size, size_t offset);

#endif

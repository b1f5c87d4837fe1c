/* SPDX-License-Identifier: MIT */
/*
 * The workload on a set of integers. An update adds its key if that is absent and removes it if
 * not, so the final set does not depend on the order of the updates.
 */
#ifndef CORELEND_WORKLOADS_TM_SET_H
#define CORELEND_WORKLOADS_TM_SET_H

#include "tools/workloads/tm/harness.h"

/* Each structure defines these. Keys are below @set_keys, and half of them are there at first. */
extern uint64_t set_keys;
void set_create(void);
bool set_contains(uint64_t key);

/* Returns whether the key was added. */
bool set_toggle(uint64_t key);

/* Checks the structure's own invariants, and calls @visit with every key. */
void set_inspect(void (*visit)(uint64_t key));

#endif

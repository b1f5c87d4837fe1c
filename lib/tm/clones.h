/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_TM_CLONES_H
#define CORELEND_TM_CLONES_H

/* Returns the instrumented clone of a function, or NULL if no loaded object has one. */
void *tm_find_clone(const void *function);

/* In the child of a fork. */
void tm_clones_reset(void);

#endif

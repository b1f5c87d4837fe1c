/* SPDX-License-Identifier: GPL-2.0 */
#ifndef CORELEND_IDLE_H
#define CORELEND_IDLE_H

#include <linux/cpumask.h>

void corelend_idle_init(void);
void corelend_idle_exit(void);
void corelend_idle_sample(void);
int corelend_idle_find(struct cpumask *idle);

#endif

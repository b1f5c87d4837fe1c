/* SPDX-License-Identifier: GPL-2.0 */
#ifndef CORELEND_TICK_H
#define CORELEND_TICK_H

void corelend_tick_sample(void);

#endif

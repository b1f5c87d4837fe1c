/* SPDX-License-Identifier: GPL-2.0 */
#ifndef CORELEND_TICK_H
#define CORELEND_TICK_H

int corelend_tick_init(void);
void corelend_tick_exit(void);

#endif

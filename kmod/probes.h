/* SPDX-License-Identifier: GPL-2.0 */
#ifndef CORELEND_PROBES_H
#define CORELEND_PROBES_H

int corelend_probes_init(void);
void corelend_probes_exit(void);

#endif

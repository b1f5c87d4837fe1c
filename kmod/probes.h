/* SPDX-License-Identifier: GPL-2.0 */
#ifndef CORELEND_PROBES_H
#define CORELEND_PROBES_H

#include <linux/tracepoint.h>

/**
 * struct corelend_probe - a hook on one of the kernel's tracepoints; a list ends with a zeroed one
 * @name: the tracepoint's
 * @function: takes an unused pointer, and then the tracepoint's arguments
 * @tracepoint: set by corelend_probes_find()
 */
struct corelend_probe {
	const char *name;
	void *function;
	struct tracepoint *tracepoint;
};

int corelend_probes_find(struct corelend_probe *probes);
int corelend_probes_attach(const struct corelend_probe *probes);
void corelend_probes_detach(const struct corelend_probe *probes);

#endif

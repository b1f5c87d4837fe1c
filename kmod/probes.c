// SPDX-License-Identifier: GPL-2.0
/* Hooks on tracepoints that the kernel does not export, and that are therefore found by name. */
#define pr_fmt(format) KBUILD_MODNAME ": " format

#include "probes.h"

#include <linux/printk.h>
#include <linux/string.h>

static void __init match(struct tracepoint *tracepoint, void *probes)
{
	for (struct corelend_probe *probe = probes; probe->name; probe++)
		if (!strcmp(tracepoint->name, probe->name))
			probe->tracepoint = tracepoint;
}

/**
 * corelend_probes_find() - look up the tracepoints of some hooks
 * @probes: the list
 *
 * Return: 0 or -ENOENT.
 */
int __init corelend_probes_find(struct corelend_probe *probes)
{
	for_each_kernel_tracepoint(match, probes);
	for (; probes->name; probes++) {
		if (!probes->tracepoint) {
			pr_err("the kernel has no tracepoint %s\n", probes->name);
			return -ENOENT;
		}
	}
	return 0;
}

/* Stops at @end, or at the end of the list if that is NULL. */
static void detach_before(const struct corelend_probe *probe, const struct corelend_probe *end)
{
	for (; probe != end && probe->name; probe++)
		tracepoint_probe_unregister(probe->tracepoint, probe->function, NULL);
}

/**
 * corelend_probes_attach() - put some hooks in place, all or none
 * @probes: a list whose tracepoints were found
 *
 * Return: 0 or a negative errno.
 */
int corelend_probes_attach(const struct corelend_probe *probes)
{
	for (const struct corelend_probe *probe = probes; probe->name; probe++) {
		int error = tracepoint_probe_register(probe->tracepoint, probe->function, NULL);

		if (error) {
			detach_before(probes, probe);
			return error;
		}
	}
	return 0;
}

/**
 * corelend_probes_detach() - remove them again
 * @probes: the same list
 *
 * They may still be running until tracepoint_synchronize_unregister() has returned.
 */
void corelend_probes_detach(const struct corelend_probe *probes)
{
	detach_before(probes, NULL);
}

// SPDX-License-Identifier: GPL-2.0
/* Samples the machine and the programs that the agent attaches, and carries out its decisions. */
#include <linux/module.h>

#include "idle.h"
#include "lease.h"
#include "loans.h"
#include "netlink.h"
#include "sysfs.h"
#include "tick.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

static int __init corelend_init(void)
{
	int error;

	error = corelend_sysfs_init();
	if (error)
		return error;
	error = corelend_loans_init();
	if (error)
		goto exit_sysfs;
	error = corelend_tick_init();
	if (error)
		goto exit_loans;
	error = corelend_lease_init();
	if (error)
		goto exit_tick;
	error = corelend_netlink_init();
	if (error)
		goto exit_lease;
	corelend_idle_init();
	return 0;

exit_lease:
	corelend_lease_exit();
exit_tick:
	corelend_tick_exit();
exit_loans:
	corelend_loans_exit();
exit_sysfs:
	corelend_sysfs_exit();
	return error;
}

static void __exit corelend_exit(void)
{
	corelend_idle_exit();
	corelend_netlink_exit();
	corelend_lease_exit();
	corelend_tick_exit();
	corelend_loans_exit();
	corelend_sysfs_exit();
}

module_init(corelend_init);
module_exit(corelend_exit);

MODULE_LICENSE("GPL");
MODULE_DESCRIPTION("Counters and decisions for programs that corelend tunes");
MODULE_VERSION(__stringify(CORELEND_UAPI_VERSION));

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef CORELEND_NETLINK_H
#define CORELEND_NETLINK_H

int corelend_netlink_init(void);
void corelend_netlink_exit(void);

#endif

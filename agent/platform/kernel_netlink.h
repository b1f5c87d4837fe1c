/* SPDX-License-Identifier: MIT */
/* Requests to the module's generic netlink family, with the errno and text of each refusal. */
#ifndef CORELEND_AGENT_KERNEL_NETLINK_H
#define CORELEND_AGENT_KERNEL_NETLINK_H

#include <corelend/netlink.h>
#include <netlink/attr.h>
#include <netlink/msg.h>

#define KERNEL_REFUSAL_SIZE 128

/**
 * struct kernel_netlink - a socket to the module
 * @socket: libnl's
 * @family: the family's number
 * @refusal: why the latest call failed
 */
struct kernel_netlink {
	struct nl_sock *socket;
	int family;
	char refusal[KERNEL_REFUSAL_SIZE];
};

int kernel_netlink_open(struct kernel_netlink *netlink);
void kernel_netlink_close(struct kernel_netlink *netlink);

struct nl_msg *kernel_netlink_message(const struct kernel_netlink *netlink,
				      enum corelend_command command);
int kernel_netlink_query(struct kernel_netlink *netlink, struct nl_msg *message,
			 struct nlmsghdr **reply);
int kernel_netlink_request(struct kernel_netlink *netlink, struct nl_msg *message);

#endif

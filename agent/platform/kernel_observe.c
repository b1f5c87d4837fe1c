// SPDX-License-Identifier: MIT
#include "agent/platform/kernel_observe.h"

#include "agent/platform/kernel_netlink.h"

int kernel_lend(struct platform *platform, unsigned int cpu, pid_t pid)
{
	struct nl_msg *message = kernel_netlink_message(platform->netlink, CORELEND_COMMAND_LEND);

	if (message)
		nla_put_u32(message, CORELEND_ATTRIBUTE_CPU, cpu);
	if (message && pid)
		nla_put_u32(message, CORELEND_ATTRIBUTE_PID, pid);
	return kernel_netlink_request(platform->netlink, message);
}

int kernel_publish(struct platform *platform, const char *text)
{
	struct nl_msg *message = kernel_netlink_message(platform->netlink,
							CORELEND_COMMAND_PUBLISH);

	if (message)
		nla_put_string(message, CORELEND_ATTRIBUTE_TEXT, text);
	return kernel_netlink_request(platform->netlink, message);
}

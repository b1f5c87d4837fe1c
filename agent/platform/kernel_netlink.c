// SPDX-License-Identifier: MIT
#include "agent/platform/kernel_netlink.h"

#include <corelend/decision.h>
#include <errno.h>
#include <netlink/genl/ctrl.h>
#include <netlink/genl/genl.h>
#include <stdlib.h>
#include <string.h>

static int refuse(struct kernel_netlink *netlink, int error, const char *text)
{
	snprintf(netlink->refusal, sizeof(netlink->refusal), "%s", text);
	return error;
}

static int enable(struct nl_sock *socket, int option)
{
	return setsockopt(nl_socket_get_fd(socket), SOL_NETLINK, option, &(int){ 1 }, sizeof(int));
}

static int connect_family(struct kernel_netlink *netlink)
{
	int error = genl_connect(netlink->socket);

	if (error)
		return refuse(netlink, -EIO, nl_geterror(error));
	/* The second leaves the request out of a refusal, so that the text follows the errno. */
	if (enable(netlink->socket, NETLINK_EXT_ACK) || enable(netlink->socket, NETLINK_CAP_ACK))
		return refuse(netlink, -EIO, strerror(errno));
	netlink->family = genl_ctrl_resolve(netlink->socket, CORELEND_FAMILY_NAME);
	if (netlink->family < 0)
		return refuse(netlink, netlink->family == -NLE_OBJ_NOTFOUND ? -ENOENT : -EIO,
			      nl_geterror(netlink->family));
	/* Acknowledgements are small, and peeking at their size would cost a system call each. */
	nl_socket_disable_msg_peek(netlink->socket);
	return 0;
}

/**
 * kernel_netlink_open() - connect to the module
 * @netlink: to fill in
 *
 * Return: 0, -ENOENT if there is no such family, or another negative errno.
 */
int kernel_netlink_open(struct kernel_netlink *netlink)
{
	int error;

	*netlink = (struct kernel_netlink){ .socket = nl_socket_alloc() };
	if (!netlink->socket)
		return refuse(netlink, -ENOMEM, "out of memory");
	error = connect_family(netlink);
	if (error)
		kernel_netlink_close(netlink);
	return error;
}

/**
 * kernel_netlink_close() - close the socket, which ends its lease
 * @netlink: open or not
 */
void kernel_netlink_close(struct kernel_netlink *netlink)
{
	nl_socket_free(netlink->socket);
	netlink->socket = NULL;
}

/**
 * kernel_netlink_message() - begin a request
 * @netlink: open
 * @command: what to ask
 *
 * Return: a message with a page of room, in which any command's attributes fit, or NULL.
 */
struct nl_msg *kernel_netlink_message(const struct kernel_netlink *netlink,
				      enum corelend_command command)
{
	struct nl_msg *message = nlmsg_alloc();

	if (message)
		genlmsg_put(message, NL_AUTO_PORT, NL_AUTO_SEQ, netlink->family, 0, 0, command,
			    CORELEND_UAPI_VERSION);
	return message;
}

/* libnl's own reader turns the errno into a coarser code, and drops the text. */
static int read_acknowledgement(struct kernel_netlink *netlink, struct nlmsghdr *reply, int size)
{
	const struct nlmsgerr *verdict = nlmsg_data(reply);
	const struct nlattr *text;

	if (!nlmsg_ok(reply, size) || reply->nlmsg_type != NLMSG_ERROR ||
	    !nlmsg_valid_hdr(reply, sizeof(*verdict)))
		return refuse(netlink, -EBADMSG, "the module's reply is not an acknowledgement");
	if (!verdict->error)
		return 0;
	text = nlmsg_find_attr(reply, sizeof(*verdict), NLMSGERR_ATTR_MSG);
	return refuse(netlink, verdict->error,
		      text ? nla_get_string(text) : strerror(-verdict->error));
}

/* Returns its size or a negative errno. The caller frees *@message. */
static int receive(struct kernel_netlink *netlink, struct nlmsghdr **message)
{
	struct sockaddr_nl sender;
	unsigned char *bytes = NULL;
	int size = nl_recv(netlink->socket, &sender, &bytes, NULL);

	*message = (struct nlmsghdr *)bytes;
	return size > 0 ? size : refuse(netlink, -EIO, nl_geterror(size));
}

/**
 * kernel_netlink_query() - send a request and read the answer, which the module gives at once
 * @netlink: open
 * @message: is freed; NULL stands for one that could not be allocated
 * @reply: gets what came before the acknowledgement, or NULL. The caller frees it
 *
 * Return: 0 or a negative errno.
 */
int kernel_netlink_query(struct kernel_netlink *netlink, struct nl_msg *message,
			 struct nlmsghdr **reply)
{
	struct nlmsghdr *answer;
	int result;

	*reply = NULL;
	if (!message)
		return refuse(netlink, -ENOMEM, "out of memory");
	result = nl_send_auto(netlink->socket, message);
	nlmsg_free(message);
	if (result <= 0)
		return refuse(netlink, -EIO, nl_geterror(result));
	result = receive(netlink, &answer);
	if (result > 0 && nlmsg_ok(answer, result) && answer->nlmsg_type == netlink->family) {
		*reply = answer;
		result = receive(netlink, &answer);
	}
	if (result > 0)
		result = read_acknowledgement(netlink, answer, result);
	free(answer);
	return result;
}

/**
 * kernel_netlink_request() - the same, for a caller that needs only the acknowledgement
 * @netlink: open
 * @message: is freed
 *
 * Return: 0 or a negative errno.
 */
int kernel_netlink_request(struct kernel_netlink *netlink, struct nl_msg *message)
{
	struct nlmsghdr *reply;
	int error = kernel_netlink_query(netlink, message, &reply);

	free(reply);
	return error;
}

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef CORELEND_LEASE_H
#define CORELEND_LEASE_H

#include <linux/mutex.h>

#include "client.h"

/* All but the first three functions below need this held. */
extern struct mutex corelend_lease_lock;

int corelend_lease_init(void);
void corelend_lease_exit(void);
pid_t corelend_lease_agent(void);

int corelend_lease_acquire(u32 port, struct netlink_ext_ack *extack);
bool corelend_lease_held_by(u32 port);

int corelend_lease_attach(const struct corelend_attachment *attachment,
			  struct netlink_ext_ack *extack);
struct corelend_client *corelend_lease_find(pid_t pid);
void corelend_lease_release(struct corelend_client *client, const char *reason);

int corelend_lease_sample(struct netlink_ext_ack *extack);
u64 corelend_lease_expiry(void);

#endif

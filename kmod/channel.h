/* SPDX-License-Identifier: GPL-2.0 */
#ifndef CORELEND_CHANNEL_H
#define CORELEND_CHANNEL_H

#include <corelend/channel_base.h>
#include <linux/mm.h>
#include <linux/netlink.h>

#define VERSION_TEXT __stringify(CORELEND_UAPI_VERSION)

#define CORELEND_PINNABLE_PAGES DIV_ROUND_UP(sizeof(struct corelend_channel_base), PAGE_SIZE)

/**
 * struct corelend_pinned_channel - the module's hold on a client's channel
 * @file: the memfd
 * @address: where the agent has it mapped
 * @pages: its header, decision page and first slots, which the client may write at any time
 * @pinned: how many of @pages there are; only grows, and sysfs reads it with no lock
 * @sequence: what was last written to the decision page's sequence
 */
struct corelend_pinned_channel {
	struct file *file;
	unsigned long address;
	struct page *pages[CORELEND_PINNABLE_PAGES];
	unsigned int pinned;
	u32 sequence;
};

int corelend_channel_pin(struct corelend_pinned_channel *channel, unsigned long address,
			 struct netlink_ext_ack *extack);
u32 corelend_channel_extend(struct corelend_pinned_channel *channel, u32 slots);
void corelend_channel_unpin(struct corelend_pinned_channel *channel);

u32 corelend_channel_claimed(const struct corelend_pinned_channel *channel);
u32 corelend_channel_slots(const struct corelend_pinned_channel *channel);
void corelend_channel_read(const struct corelend_pinned_channel *channel, u32 index,
			   struct corelend_slot *copy);

void corelend_channel_renew(struct corelend_pinned_channel *channel, u64 expiry_ns);
void corelend_channel_publish(struct corelend_pinned_channel *channel,
			      const struct corelend_decision *decision);

#endif

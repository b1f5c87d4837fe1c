/* SPDX-License-Identifier: GPL-2.0 */
#ifndef CORELEND_CHANNEL_H
#define CORELEND_CHANNEL_H

#include <corelend/channel.h>
#include <linux/mm.h>
#include <linux/netlink.h>

#define CORELEND_PINNED_PAGES DIV_ROUND_UP(offsetof(struct corelend_channel, ring), PAGE_SIZE)

/**
 * struct corelend_pinned_channel - the module's hold on a client's channel
 * @shared: its header, decision page and slots, which the client may write at any time
 * @pages: the pages behind @shared
 * @sequence: what was last written to the decision page's sequence
 */
struct corelend_pinned_channel {
	struct corelend_channel *shared;
	struct page *pages[CORELEND_PINNED_PAGES];
	u32 sequence;
};

struct file *corelend_channel_file(unsigned long address);
int corelend_channel_pin(struct corelend_pinned_channel *channel, unsigned long address,
			 struct netlink_ext_ack *extack);
void corelend_channel_unpin(struct corelend_pinned_channel *channel);

u32 corelend_channel_slots(const struct corelend_pinned_channel *channel);
void corelend_channel_read(const struct corelend_pinned_channel *channel, u32 index,
			   struct corelend_slot *copy);

void corelend_channel_renew(struct corelend_pinned_channel *channel, u64 expiry_ns);
void corelend_channel_publish(struct corelend_pinned_channel *channel,
			      const struct corelend_decision *decision);

#endif

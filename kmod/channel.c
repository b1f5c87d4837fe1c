// SPDX-License-Identifier: GPL-2.0
/*
 * The only code that touches memory shared with a client. Each word is read once, into a copy.
 * The pages are pinned, so no access can fault whatever the client does to its memfd.
 */
#include "channel.h"

#include <linux/file.h>
#include <linux/sched.h>
#include <linux/vmalloc.h>

/**
 * corelend_channel_file() - find the file that the caller has mapped, shared, at an address
 * @address: in the calling process
 *
 * Return: the file, with a reference, or NULL.
 */
struct file *corelend_channel_file(unsigned long address)
{
	struct vm_area_struct *area;
	struct file *file = NULL;

	mmap_read_lock(current->mm);
	area = vma_lookup(current->mm, address);
	if (area && area->vm_file && (area->vm_flags & VM_SHARED))
		file = get_file(area->vm_file);
	mmap_read_unlock(current->mm);
	return file;
}

/**
 * corelend_channel_pin() - take hold of a channel
 * @channel: to fill in
 * @address: where the calling process has it mapped
 * @extack: for the cause of a refusal
 *
 * Return: 0 or a negative errno.
 */
int corelend_channel_pin(struct corelend_pinned_channel *channel, unsigned long address,
			 struct netlink_ext_ack *extack)
{
	int pinned = 0;

	if (PAGE_ALIGNED(address))
		pinned = pin_user_pages_fast(address, CORELEND_PINNED_PAGES,
					     FOLL_WRITE | FOLL_LONGTERM, channel->pages);
	if (pinned == CORELEND_PINNED_PAGES)
		channel->shared = vmap(channel->pages, pinned, VM_MAP, PAGE_KERNEL);
	if (!channel->shared) {
		unpin_user_pages(channel->pages, max(pinned, 0));
		NL_SET_ERR_MSG(extack, "no whole, writable channel can be pinned at that address");
		return -EFAULT;
	}

	if (READ_ONCE(channel->shared->header.magic) != CORELEND_CHANNEL_MAGIC ||
	    READ_ONCE(channel->shared->header.version) != CORELEND_UAPI_VERSION) {
		corelend_channel_unpin(channel);
		NL_SET_ERR_MSG(extack, "the channel is not of the module's version");
		return -EPROTO;
	}
	/* Counts on from an earlier agent. A client that forges this misleads only itself. */
	channel->sequence = round_up(READ_ONCE(channel->shared->decision_page.sequence), 2);
	return 0;
}

/**
 * corelend_channel_unpin() - let go of a channel
 * @channel: pinned or not
 */
void corelend_channel_unpin(struct corelend_pinned_channel *channel)
{
	if (!channel->shared)
		return;
	vunmap(channel->shared);
	unpin_user_pages_dirty_lock(channel->pages, CORELEND_PINNED_PAGES, true);
	channel->shared = NULL;
}

/**
 * corelend_channel_slots() - count the slots worth reading
 * @channel: pinned
 *
 * Return: from 1, since the shared slot is never claimed, to CORELEND_SLOTS.
 */
u32 corelend_channel_slots(const struct corelend_pinned_channel *channel)
{
	u32 claimed = READ_ONCE(channel->shared->header.slots_used);

	return clamp_t(u32, claimed, 1, CORELEND_SLOTS);
}

/**
 * corelend_channel_read() - copy a slot without tearing any counter
 * @channel: pinned
 * @index: below CORELEND_SLOTS
 * @copy: to fill in
 */
void corelend_channel_read(const struct corelend_pinned_channel *channel, u32 index,
			   struct corelend_slot *copy)
{
	const struct corelend_slot *slot = &channel->shared->slots[index];
	const u64 *from = (const u64 *)&slot->counts;
	u64 *to = (u64 *)&copy->counts;

	copy->tid = READ_ONCE(slot->tid);
	copy->flags = READ_ONCE(slot->flags) & CORELEND_TASK_WORKER;
	for (size_t word = 0; word < sizeof(slot->counts) / sizeof(*from); word++)
		to[word] = READ_ONCE(from[word]);
}

/**
 * corelend_channel_renew() - say how long the decision stands
 * @channel: pinned
 * @expiry_ns: on CLOCK_MONOTONIC; 0 ends it at once
 */
void corelend_channel_renew(struct corelend_pinned_channel *channel, u64 expiry_ns)
{
	WRITE_ONCE(channel->shared->decision_page.expiry_ns, expiry_ns);
}

/**
 * corelend_channel_publish() - write the decision page
 * @channel: pinned, with no other writer
 * @decision: renewed beforehand, or it is born expired
 */
void corelend_channel_publish(struct corelend_pinned_channel *channel,
			      const struct corelend_decision *decision)
{
	struct corelend_decision_page *page = &channel->shared->decision_page;

	WRITE_ONCE(page->sequence, ++channel->sequence);
	/* The odd sequence before the decision; pairs with corelend_client_decision()'s fence. */
	smp_wmb();
	page->decision = *decision;
	/* The decision before the even sequence; pairs with that function's first load. */
	smp_store_release(&page->sequence, ++channel->sequence);
}

// SPDX-License-Identifier: GPL-2.0
/*
 * The only code that touches memory shared with a client. Each word is read once, into a copy.
 * The pages are pinned, so no access can fault whatever the client does to its memfd. Pinning a
 * page allocates it, at the agent's expense, so slots are pinned only as they come into use.
 */
#include "channel.h"

#include <linux/file.h>
#include <linux/sched.h>

#define SLOT_OFFSET(index) \
	(offsetof(struct corelend_channel_base, slots) + (index) * sizeof(struct corelend_slot))
#define SHARED(channel, member) shared_at(channel, offsetof(struct corelend_channel_base, member))

static_assert(!IS_ENABLED(CONFIG_HIGHMEM), "every page must have an address");

/* Good up to the end of that page only. */
static void *shared_at(const struct corelend_pinned_channel *channel, size_t offset)
{
	return page_address(channel->pages[offset >> PAGE_SHIFT]) + offset_in_page(offset);
}

/* Returns, with a reference, the file that the caller has mapped there, shared; or NULL. */
static struct file *mapped_file(unsigned long address)
{
	struct vm_area_struct *area;
	struct file *file = NULL;

	if (!current->mm)
		return NULL;
	mmap_read_lock(current->mm);
	area = vma_lookup(current->mm, address);
	if (area && area->vm_file && (area->vm_flags & VM_SHARED))
		file = get_file(area->vm_file);
	mmap_read_unlock(current->mm);
	return file;
}

static bool is_mapped(const struct corelend_pinned_channel *channel, unsigned long address)
{
	struct file *file = mapped_file(address);

	if (file)
		fput(file);
	return file == channel->file;
}

/* Fails if the agent has mapped something else there since it attached the client. */
static bool pin_next_page(struct corelend_pinned_channel *channel)
{
	unsigned long address = channel->address + channel->pinned * PAGE_SIZE;

	if (!is_mapped(channel, address) ||
	    pin_user_pages_fast(address, 1, FOLL_WRITE | FOLL_LONGTERM,
				&channel->pages[channel->pinned]) != 1)
		return false;
	/* The page before the count; pairs with pinned_slots(). */
	smp_store_release(&channel->pinned, channel->pinned + 1);
	return true;
}

static u32 pinned_slots(const struct corelend_pinned_channel *channel)
{
	/* The count before the pages; pairs with pin_next_page(). */
	size_t size = smp_load_acquire(&channel->pinned) * PAGE_SIZE;

	return size > SLOT_OFFSET(0) ? (size - SLOT_OFFSET(0)) / sizeof(struct corelend_slot) : 0;
}

/**
 * corelend_channel_extend() - pin more of a channel's slots
 * @channel: attached by the calling process
 * @slots: how many are wanted, from the first; at most CORELEND_SLOTS
 *
 * Return: how many of those can now be read.
 */
u32 corelend_channel_extend(struct corelend_pinned_channel *channel, u32 slots)
{
	while (pinned_slots(channel) < slots && pin_next_page(channel))
		;
	return min(slots, pinned_slots(channel));
}

/**
 * corelend_channel_pin() - take hold of a channel, as far as its first slots
 * @channel: zeroed; to be unpinned even if this fails
 * @address: where the calling process has it mapped
 * @extack: for the cause of a refusal
 *
 * Return: 0 or a negative errno.
 */
int corelend_channel_pin(struct corelend_pinned_channel *channel, unsigned long address,
			 struct netlink_ext_ack *extack)
{
	const struct corelend_decision_page *page;
	const struct corelend_header *header;

	channel->address = address;
	channel->file = mapped_file(address);
	if (!channel->file) {
		NL_SET_ERR_MSG(extack, "the channel's address is not in a shared mapping");
		return -EFAULT;
	}
	if (!PAGE_ALIGNED(address) || !corelend_channel_extend(channel, 1)) {
		NL_SET_ERR_MSG(extack, "no writable channel can be pinned at that address");
		return -EFAULT;
	}

	header = SHARED(channel, header);
	if (READ_ONCE(header->magic) != CORELEND_CHANNEL_MAGIC ||
	    READ_ONCE(header->version) != CORELEND_UAPI_VERSION) {
		NL_SET_ERR_MSG(extack, "the module needs a channel of version " VERSION_TEXT);
		return -EPROTO;
	}
	/* Counts on from an earlier agent. A client that forges this misleads only itself. */
	page = SHARED(channel, decision_page);
	channel->sequence = round_up(READ_ONCE(page->sequence), 2);
	return 0;
}

/**
 * corelend_channel_unpin() - let go of a channel
 * @channel: pinned or not, and no longer read
 */
void corelend_channel_unpin(struct corelend_pinned_channel *channel)
{
	unpin_user_pages_dirty_lock(channel->pages, channel->pinned, true);
	if (channel->file)
		fput(channel->file);
}

/**
 * corelend_channel_claimed() - count the slots that the client says it has used
 * @channel: pinned
 *
 * Return: from 1, since the shared slot is never claimed, to CORELEND_SLOTS.
 */
u32 corelend_channel_claimed(const struct corelend_pinned_channel *channel)
{
	const struct corelend_header *header = SHARED(channel, header);
	u32 claimed = READ_ONCE(header->slots_used);

	return clamp_t(u32, claimed, 1, CORELEND_SLOTS);
}

/**
 * corelend_channel_slots() - count the slots that are worth reading, and can be read
 * @channel: pinned or not
 *
 * Return: at least 1 if it is pinned.
 */
u32 corelend_channel_slots(const struct corelend_pinned_channel *channel)
{
	if (!channel->file)
		return 0;
	return min(corelend_channel_claimed(channel), pinned_slots(channel));
}

/**
 * corelend_channel_read() - copy a slot without tearing any counter
 * @channel: pinned
 * @index: of a slot that can be read
 * @copy: to fill in
 */
void corelend_channel_read(const struct corelend_pinned_channel *channel, u32 index,
			   struct corelend_slot *copy)
{
	/* A slot may lie across two pages, so each word is looked up by itself. */
	for (size_t offset = 0; offset < sizeof(*copy); offset += sizeof(u64)) {
		const u64 *word = shared_at(channel, SLOT_OFFSET(index) + offset);

		*(u64 *)((char *)copy + offset) = READ_ONCE(*word);
	}
	copy->flags &= CORELEND_TASK_WORKER;
}

/**
 * corelend_channel_renew() - say how long the decision stands
 * @channel: pinned
 * @expiry_ns: on CLOCK_MONOTONIC; 0 ends it at once
 */
void corelend_channel_renew(struct corelend_pinned_channel *channel, u64 expiry_ns)
{
	struct corelend_decision_page *page = SHARED(channel, decision_page);

	WRITE_ONCE(page->expiry_ns, expiry_ns);
}

/**
 * corelend_channel_publish() - write the decision page
 * @channel: pinned, with no other writer
 * @decision: renewed beforehand, or it is born expired
 */
void corelend_channel_publish(struct corelend_pinned_channel *channel,
			      const struct corelend_decision *decision)
{
	struct corelend_decision_page *page = SHARED(channel, decision_page);

	WRITE_ONCE(page->sequence, ++channel->sequence);
	/* The odd sequence before the decision; pairs with corelend_client_decision()'s fence. */
	smp_wmb();
	page->decision = *decision;
	/* The decision before the even sequence; pairs with that function's first load. */
	smp_store_release(&page->sequence, ++channel->sequence);
}

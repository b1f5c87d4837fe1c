/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The channel: a memfd that a program creates, seals against shrinking and hands to the agent.
 *
 * It begins with the fixed part of channel_base.h. One section for each runtime follows, and the
 * table in the header says where each is. A section has its own version, so adding or changing one
 * needs no new module, and an agent ignores the sections that it does not know.
 */
#ifndef _UAPI_CORELEND_CHANNEL_H
#define _UAPI_CORELEND_CHANNEL_H

#include <assert.h>
#include <corelend/channel_base.h>
#include <corelend/phases.h>
#include <corelend/speculation.h>
#include <corelend/teams.h>
#include <stddef.h>

enum corelend_section_id {
	CORELEND_SECTION_NONE,
	CORELEND_SECTION_SPECULATION, /* struct corelend_speculation */
	CORELEND_SECTION_TEAMS, /* struct corelend_teams */
	CORELEND_SECTION_PHASES, /* struct corelend_phases */
};

/* The channel as this release's runtimes lay it out. Other processes must use the table. */
struct corelend_channel {
	struct corelend_header header;
	struct corelend_decision_page decision_page;
	struct corelend_slot slots[CORELEND_SLOTS];
	struct corelend_speculation speculation;
	struct corelend_teams teams __attribute__((aligned(CORELEND_PAGE_SIZE)));
	struct corelend_phases phases __attribute__((aligned(CORELEND_PAGE_SIZE)));
};

static_assert(offsetof(struct corelend_channel, speculation) ==
		      sizeof(struct corelend_channel_base),
	      "the sections follow the fixed part");

#define CORELEND_SECTION(id, version, member)                             \
	(struct corelend_section)                                         \
	{                                                                 \
		id, version, offsetof(struct corelend_channel, member),   \
			sizeof(((struct corelend_channel *)NULL)->member) \
	}

/* Fills in the header of a new struct corelend_channel, which is all zeroes. */
static inline void corelend_header_init(struct corelend_header *header)
{
	header->magic = CORELEND_CHANNEL_MAGIC;
	header->version = CORELEND_UAPI_VERSION;
	header->sections[0] = CORELEND_SECTION(CORELEND_SECTION_SPECULATION,
					       CORELEND_SPECULATION_VERSION, speculation);
	header->sections[1] = CORELEND_SECTION(CORELEND_SECTION_TEAMS, CORELEND_TEAMS_VERSION,
					       teams);
	header->sections[2] = CORELEND_SECTION(CORELEND_SECTION_PHASES, CORELEND_PHASES_VERSION,
					       phases);
}

/**
 * corelend_section_find() - look a section up, and check that it is safe to use
 * @table: a private copy of the header's sections
 * @channel_size: the size of the memfd
 * @id: an enum corelend_section_id
 * @version: of the layout that the caller knows
 * @size: of that layout
 *
 * Return: the section's offset; or 0 if the table lacks it, or if it has another version or size,
 * is misaligned, or does not lie between the fixed part and the end of the channel.
 */
static inline size_t corelend_section_find(const struct corelend_section *table,
					   size_t channel_size, __u32 id, __u32 version,
					   size_t size)
{
	for (int index = 0; index < CORELEND_MAX_SECTIONS; index++) {
		const struct corelend_section *section = &table[index];

		if (section->id != id)
			continue;
		if (section->version != version || section->size != size ||
		    section->offset % CORELEND_PAGE_SIZE ||
		    section->offset < sizeof(struct corelend_channel_base) ||
		    (__u64)section->offset + section->size > channel_size)
			return 0;
		return section->offset;
	}
	return 0;
}

#endif

/* SPDX-License-Identifier: MIT */
/* Finds the channel's record for a region. */
#ifndef CORELEND_POOLS_SITE_H
#define CORELEND_POOLS_SITE_H

#include <corelend/teams.h>
#include <stdint.h>

/**
 * struct likeness - what regions of one site have in common
 * @code: the function that the team runs
 * @requested: as in struct corelend_team_site
 * @most: as there
 * @magnitude: of the loop's length where the library is told it, or else 0
 */
struct likeness {
	void (*code)(void *data);
	uint32_t requested, most, magnitude;
};

/* Without a @likeness, or once the channel is full, returns the site that stands for all others. */
struct corelend_team_site *site_find(struct corelend_teams *teams, const struct likeness *likeness);

/* For the child of a fork, whose channel is blank. */
void sites_forget(void);

#endif

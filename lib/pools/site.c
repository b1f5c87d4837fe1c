// SPDX-License-Identifier: MIT
/* An open hash table that only grows, so that a lookup takes no lock. */
#include "lib/pools/site.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* Twice the sites, so that a probe always ends, and soon. */
#define TABLE_BITS 8
#define TABLE_SIZE (1U << TABLE_BITS)
_Static_assert(TABLE_SIZE >= 2 * CORELEND_TEAM_SITES, "the table must stay half empty");

#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL
#define OVERFLOW_SITE (CORELEND_TEAM_SITES - 1)

static struct entry {
	struct likeness likeness;
	struct corelend_team_site *site;
} table[TABLE_SIZE];

static unsigned int site_count;
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t mix(uint64_t hash, uint64_t value)
{
	return (hash ^ hash >> 32 ^ value) * GOLDEN_RATIO;
}

static uint64_t mix_request(uint64_t hash, const struct likeness *likeness)
{
	return mix(mix(0, hash),
		   (uint64_t)likeness->requested << 32 ^ likeness->most << 8 ^ likeness->magnitude);
}

/* Returns the site, or NULL with *@end at the entry where it would go. */
static struct corelend_team_site *probe(const struct likeness *likeness, struct entry **end)
{
	size_t index = mix_request((uintptr_t)likeness->code, likeness) >> (64 - TABLE_BITS);

	for (;; index = (index + 1) % TABLE_SIZE) {
		struct entry *entry = &table[index];
		/* Pairs with add_site(). */
		struct corelend_team_site *site = __atomic_load_n(&entry->site, __ATOMIC_ACQUIRE);

		*end = entry;
		if (!site || (entry->likeness.code == likeness->code &&
			      entry->likeness.requested == likeness->requested &&
			      entry->likeness.most == likeness->most &&
			      entry->likeness.magnitude == likeness->magnitude))
			return site;
	}
}

static void name_site(struct corelend_team_site *site, const struct likeness *likeness)
{
	uintptr_t offset = (uintptr_t)likeness->code;
	struct dl_find_object object;
	const char *module = "";
	uint64_t hash = 0;

	/* Unlike dladdr(), it takes no lock that a dlopen() in progress would hold. */
	if (!_dl_find_object(likeness->code, &object)) {
		module = basename(object.dlfo_link_map->l_name);
		offset -= object.dlfo_link_map->l_addr;
	}
	snprintf(site->place, sizeof(site->place), "%.36s%s%#lx", module, *module ? "+" : "",
		 (unsigned long)offset);
	for (const char *letter = module; *letter; letter++)
		hash = mix(hash, (unsigned char)*letter);
	site->requested = likeness->requested;
	site->most = likeness->most;
	/* The rest before the key; pairs with the agent's load of it. */
	__atomic_store_n(&site->key, (mix_request(mix(hash, offset), likeness) >> 32) ?: 1,
			 __ATOMIC_RELEASE);
}

static struct corelend_team_site *add_site(struct corelend_teams *teams,
					   const struct likeness *likeness)
{
	struct corelend_team_site *site;
	struct entry *entry;

	pthread_mutex_lock(&table_lock);
	site = probe(likeness, &entry);
	if (!site && site_count < OVERFLOW_SITE) {
		site = &teams->sites[site_count];
		__atomic_store_n(&site_count, site_count + 1, __ATOMIC_RELAXED);
		name_site(site, likeness);
		entry->likeness = *likeness;
		/* The likeness before the site; pairs with probe(). */
		__atomic_store_n(&entry->site, site, __ATOMIC_RELEASE);
	}
	pthread_mutex_unlock(&table_lock);
	return site;
}

struct corelend_team_site *site_find(struct corelend_teams *teams, const struct likeness *likeness)
{
	struct entry *end;
	struct corelend_team_site *site = likeness ? probe(likeness, &end) : NULL;

	if (likeness && !site && __atomic_load_n(&site_count, __ATOMIC_RELAXED) < OVERFLOW_SITE)
		site = add_site(teams, likeness);
	return site ?: &teams->sites[OVERFLOW_SITE];
}

void sites_forget(void)
{
	memset(table, 0, sizeof(table));
	site_count = 0;
	pthread_mutex_init(&table_lock, NULL);
}

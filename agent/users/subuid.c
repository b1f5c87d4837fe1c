// SPDX-License-Identifier: MIT
#include "agent/users/subuid.h"

#include <limits.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Root's ranges are for containers, which by convention take this many each. */
#define IDS_PER_CONTAINER 65536

/* @owner is looked up from @name when it is first needed, which makes it @known. */
struct id_range {
	char *name;
	unsigned long first, count;
	bool known;
	uid_t owner;
};

static const char *path_of(const struct owners *owners, const char *name, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "%s/%s", owners->directory ?: "/etc", name);
	return path;
}

void owners_free(struct owners *owners)
{
	while (owners->count)
		free(owners->ranges[--owners->count].name);
	free(owners->ranges);
	owners->ranges = NULL;
	owners->status = (struct stat){ 0 };
}

/* Consumes @line, which is NAME:FIRST:COUNT. */
static void add_range(struct owners *owners, char *line)
{
	const char *name = strsep(&line, ":"), *first = strsep(&line, ":");
	struct id_range *grown;

	if (!line || *name == '#')
		return;
	grown = reallocarray(owners->ranges, owners->count + 1, sizeof(*grown));
	if (!grown)
		return;
	owners->ranges = grown;
	grown[owners->count] = (struct id_range){ .name = strdup(name),
						  .first = strtoul(first, NULL, 0),
						  .count = strtoul(line, NULL, 0) };
	owners->count += !!grown[owners->count].name;
}

static void refresh(struct owners *owners)
{
	char path[PATH_MAX], *line = NULL;
	struct stat status = { 0 };
	size_t capacity = 0;
	FILE *file;

	stat(path_of(owners, "subuid", path), &status);
	if (status.st_ino == owners->status.st_ino && status.st_size == owners->status.st_size &&
	    !memcmp(&status.st_ctim, &owners->status.st_ctim, sizeof(status.st_ctim)))
		return;
	owners_free(owners);
	file = fopen(path, "re");
	if (!file)
		return;
	owners->status = status;
	while (getline(&line, &capacity, file) > 0)
		add_range(owners, line);
	free(line);
	fclose(file);
}

/* Not through NSS, which may wait for a network. A name that is only there has one more ration. */
static uid_t look_up(const struct owners *owners, const char *name)
{
	const struct id_range *first = owners->ranges;
	const struct passwd *entry = NULL;
	char path[PATH_MAX], *end;
	uid_t owner = strtoul(name, &end, 10);
	FILE *file;

	if (end > name && !*end)
		return owner;
	while (strcmp(first->name, name))
		first++;
	file = fopen(path_of(owners, "passwd", path), "re");
	while (file && (entry = fgetpwent(file)) && strcmp(entry->pw_name, name))
		;
	owner = entry ? entry->pw_uid : first->first;
	if (file)
		fclose(file);
	return owner;
}

uid_t owner_of(struct owners *owners, uid_t uid)
{
	if (!uid)
		return uid;
	refresh(owners);
	for (size_t index = 0; index < owners->count; index++) {
		struct id_range *range = &owners->ranges[index];

		if (uid < range->first || uid - range->first >= range->count)
			continue;
		if (!range->known)
			range->owner = look_up(owners, range->name);
		range->known = true;
		return range->owner ?: (uid - (uid - range->first) % IDS_PER_CONTAINER) ?: uid;
	}
	return uid;
}

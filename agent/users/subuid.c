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

static const char *path_of(const struct subuids *subuids, const char *name, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "%s/%s", subuids->directory ?: "/etc", name);
	return path;
}

void subuids_free(struct subuids *subuids)
{
	while (subuids->count)
		free(subuids->ranges[--subuids->count].name);
	free(subuids->ranges);
	subuids->ranges = NULL;
	subuids->status = (struct stat){ 0 };
}

/* Consumes @line, which is NAME:FIRST:COUNT. */
static void add_range(struct subuids *subuids, char *line)
{
	const char *name = strsep(&line, ":"), *first = strsep(&line, ":");
	struct id_range *grown;

	if (!line || *name == '#')
		return;
	grown = reallocarray(subuids->ranges, subuids->count + 1, sizeof(*grown));
	if (!grown)
		return;
	subuids->ranges = grown;
	grown[subuids->count] = (struct id_range){ .name = strdup(name),
						   .first = strtoul(first, NULL, 0),
						   .count = strtoul(line, NULL, 0) };
	subuids->count += !!grown[subuids->count].name;
}

static void refresh(struct subuids *subuids)
{
	char path[PATH_MAX], *line = NULL;
	struct stat status = { 0 };
	size_t capacity = 0;
	FILE *file;

	stat(path_of(subuids, "subuid", path), &status);
	if (status.st_ino == subuids->status.st_ino && status.st_size == subuids->status.st_size &&
	    !memcmp(&status.st_ctim, &subuids->status.st_ctim, sizeof(status.st_ctim)))
		return;
	subuids_free(subuids);
	file = fopen(path, "re");
	if (!file)
		return;
	subuids->status = status;
	while (getline(&line, &capacity, file) > 0)
		add_range(subuids, line);
	free(line);
	fclose(file);
}

/*
 * Not through NSS, which may wait for a network. A name that is only there gets limits of its own.
 */
static uid_t look_up(const struct subuids *subuids, const char *name)
{
	const struct id_range *first = subuids->ranges;
	const struct passwd *entry = NULL;
	char path[PATH_MAX], *end;
	uid_t owner = strtoul(name, &end, 10);
	FILE *file;

	if (end > name && !*end)
		return owner;
	while (strcmp(first->name, name))
		first++;
	file = fopen(path_of(subuids, "passwd", path), "re");
	while (file && (entry = fgetpwent(file)) && strcmp(entry->pw_name, name))
		;
	owner = entry ? entry->pw_uid : first->first;
	if (file)
		fclose(file);
	return owner;
}

uid_t subuid_owner(struct subuids *subuids, uid_t uid)
{
	if (!uid)
		return uid;
	refresh(subuids);
	for (size_t index = 0; index < subuids->count; index++) {
		struct id_range *range = &subuids->ranges[index];

		if (uid < range->first || uid - range->first >= range->count)
			continue;
		if (!range->known)
			range->owner = look_up(subuids, range->name);
		range->known = true;
		return range->owner ?: (uid - (uid - range->first) % IDS_PER_CONTAINER) ?: uid;
	}
	return uid;
}

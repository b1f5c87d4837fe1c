// SPDX-License-Identifier: MIT
#include "common/names.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/cgroup.h"
#include "common/knobs.h"
#include "common/units.h"

#define UNIT_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789:-_.\\@"
#define LONGEST_UNIT 255

/* Version 2's line in /proc/PID/cgroup. */
#define UNIFIED "0::"

static bool ends_with(const char *text, size_t length, const char *ending)
{
	return length >= strlen(ending) &&
	       !memcmp(text + length - strlen(ending), ending, strlen(ending));
}

static const char *parse_process(struct corelend_name *name, const char *text)
{
	char *end;
	unsigned long pid = strtoul(text, &end, 10);

	if (!isdigit((unsigned char)*text) || *end || !pid || pid > INT_MAX)
		return "a process ID";
	snprintf(name->text, sizeof(name->text), "%lu", pid);
	return NULL;
}

/* As for systemctl, a name with no type is that of a service. */
static const char *parse_unit(struct corelend_name *name, const char *text)
{
	static const char *const types[] = { ".service", ".scope", ".slice",
					     ".socket",	 ".mount", ".swap" };
	size_t length = strlen(text);
	bool has_type = false;

	for (size_t index = 0; index < ARRAY_SIZE(types); index++)
		has_type |= ends_with(text, length, types[index]);
	if (!length || *text == '.' || length > LONGEST_UNIT ||
	    text[strspn(text, UNIT_CHARACTERS)] || ends_with(text, length, ".target") ||
	    ends_with(text, length, ".timer"))
		return "the name of a systemd unit that has processes, such as cron.service";
	snprintf(name->text, sizeof(name->text), "%s%s", text, has_type ? "" : ".service");
	return NULL;
}

/* Leaves the path as /proc/PID/cgroup would have it, except that the root is empty. */
static const char *parse_cgroup(struct corelend_name *name, const char *text)
{
	size_t used = 0, mount = strlen(CGROUP_ROOT);

	if (!*text || strchr(text, '\n'))
		return "the path of a cgroup, such as /system.slice";
	if (!strncmp(text, CGROUP_ROOT, mount) && (!text[mount] || text[mount] == '/'))
		text += mount;
	for (size_t length; *(text += strspn(text, "/")); text += length) {
		length = strcspn(text, "/");
		if (length <= 2 && !strncmp(text, "..", length))
			return "a path with no . or .. in it";
		if (used + 1 + length >= sizeof(name->text))
			return "a shorter path";
		used += sprintf(name->text + used, "/%.*s", (int)length, text);
	}
	return NULL;
}

const char *name_parse(struct corelend_name *name, enum corelend_name_kind kind, const char *text)
{
	*name = (struct corelend_name){ .kind = kind };
	switch (kind) {
	case CORELEND_NAME_PROCESS:
		return parse_process(name, text);
	case CORELEND_NAME_UNIT:
		return parse_unit(name, text);
	case CORELEND_NAME_CGROUP:
		return parse_cgroup(name, text);
	}
	return "a process, a unit or a cgroup";
}

bool name_valid(const struct corelend_name *name)
{
	struct corelend_name parsed;

	return memchr(name->text, '\0', sizeof(name->text)) &&
	       !name_parse(&parsed, name->kind, *name->text ? name->text : "/") &&
	       name_equal(name, &parsed);
}

bool settings_suit_name(const struct corelend_settings *settings)
{
	return settings_valid(settings) && !settings->flags &&
	       !(settings->fixed & ~(1U << CORELEND_KNOB_GANG | 1U << CORELEND_KNOB_PLACEMENT));
}

bool name_equal(const struct corelend_name *one, const struct corelend_name *other)
{
	return one->kind == other->kind && !strcmp(one->text, other->text);
}

const char *name_label(const struct corelend_name *name, char label[NAME_LABEL_SIZE])
{
	static const char *const kinds[] = { [CORELEND_NAME_PROCESS] = "process",
					     [CORELEND_NAME_UNIT] = "unit",
					     [CORELEND_NAME_CGROUP] = "cgroup" };

	snprintf(label, NAME_LABEL_SIZE, "%s %s", kinds[name->kind],
		 *name->text ? name->text : "/");
	return label;
}

/*
 * The system's units are the slices at the top of the path, and the first group that is no slice.
 * Whatever is below that may have been named by a user or by a container.
 */
static size_t unit_depth(const char *unit, const char *path)
{
	if (!strcmp(unit, "-.slice"))
		return 1;
	for (const char *part = path; *part == '/';) {
		/* systemd puts this before a name that could be taken for a file of the kernel's. */
		const char *own = part + 1 + (part[1] == '_');
		size_t length = strcspn(own, "/\n");

		part = own + length;
		if (length == strlen(unit) && !memcmp(own, unit, length))
			return 1 + part - path;
		if (!ends_with(own, length, ".slice"))
			break;
	}
	return 0;
}

size_t name_depth(const struct corelend_name *name, const char *membership)
{
	size_t length = strlen(name->text);
	const char *path = membership;

	while (path && strncmp(path, UNIFIED, strlen(UNIFIED)))
		path = strchr(path, '\n') ? strchr(path, '\n') + 1 : NULL;
	if (!path || name->kind == CORELEND_NAME_PROCESS)
		return 0;
	path += strlen(UNIFIED);
	if (name->kind == CORELEND_NAME_UNIT)
		return unit_depth(name->text, path);
	return !strncmp(path, name->text, length) && strchr("/\n", path[length]) ? 1 + length : 0;
}

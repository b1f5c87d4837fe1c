// SPDX-License-Identifier: MIT
#include "agent/service/configuration_file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <grp.h>
#include <ini.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/log.h"
#include "agent/users/user.h"
#include "common/cpus.h"
#include "common/knobs.h"
#include "common/names.h"
#include "common/to_json.h"
#include "common/units.h"

/* A reload holds up the rounds, so a file that was named by mistake must be refused unread. */
#define LARGEST_FILE (1 << 20)

/* Prometheus is commonly set to scrape this often. */
#define DEFAULT_PERIOD_SECONDS 15
#define LONGEST_PERIOD_SECONDS 86400

#define KNOBS_SECTION "knobs"
#define BLANKS " \t"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum kind {
	KIND_SWITCH,
	KIND_LEVEL,
	KIND_NUMBER,
	KIND_CPUS,
	KIND_PATH,
	KIND_GROUP,
	KIND_NAME
};

/**
 * struct key - one setting, other than a knob
 * @section: where it stands
 * @name: its key
 * @offset: its place in struct configuration
 * @kind: how its value is written
 * @highest: for a number, which starts at 1
 * @zero: for a number, the word that is stored as 0, if there is one
 * @name_kind: for a name
 */
static const struct key {
	const char *section, *name;
	size_t offset;
	enum kind kind;
	unsigned int highest;
	const char *zero;
	enum corelend_name_kind name_kind;
} keys[] = {
#define KEY(section_, name_, field) \
	.section = (section_), .name = (name_), .offset = offsetof(struct configuration, field)
	{ KEY("agent", "dry_run", dry_run), KIND_SWITCH },
	{ KEY("agent", "log_level", log_level), KIND_LEVEL },
	{ KEY("agent", "all", all), KIND_SWITCH },
	{ KEY("attach", "pid", names), KIND_NAME, .name_kind = CORELEND_NAME_PROCESS },
	{ KEY("attach", "unit", names), KIND_NAME, .name_kind = CORELEND_NAME_UNIT },
	{ KEY("attach", "cgroup", names), KIND_NAME, .name_kind = CORELEND_NAME_CGROUP },
	{ KEY("limits", "never_lend", never_lend), KIND_CPUS },
	{ KEY("limits", "clients_per_user", clients_per_user), KIND_NUMBER, CLIENTS_PER_USER },
	{ KEY("limits", "lent_cpus_per_user", lent_cpus_per_user), KIND_NUMBER, CORELEND_MAX_CPUS,
	  "all" },
	{ KEY("metrics", "file", metrics.file), KIND_PATH },
	{ KEY("metrics", "period", metrics.period_seconds), KIND_NUMBER, LONGEST_PERIOD_SECONDS },
	{ KEY("metrics", "programs", metrics.programs), KIND_SWITCH },
	{ KEY("metrics", "group", metrics.group), KIND_GROUP },
#undef KEY
};

static const char *const levels[] = {
	[LOG_ERR] = "error", [LOG_WARNING] = "warning", [LOG_NOTICE] = "notice",
	[LOG_INFO] = "info", [LOG_DEBUG] = "debug",
};

/**
 * struct parser - one reading of the file
 * @result: what has been read so far
 * @file: the file
 * @text: getline()'s buffer
 * @capacity: its size
 * @line: the number of the latest line
 * @key_lines: where each key was set, or 0
 * @knob_lines: the same for the knobs
 * @fault: what is wrong with that line, or ""
 */
struct parser {
	struct configuration result;
	FILE *file;
	char *text;
	size_t capacity;
	int line;
	int key_lines[ARRAY_SIZE(keys)], knob_lines[CORELEND_KNOB_COUNT];
	char fault[256];
};

struct configuration configuration_defaults(bool system)
{
	struct configuration defaults = {
		.log_level = LOG_DEFAULT_LEVEL,
		.clients_per_user = CLIENTS_PER_USER,
		.metrics.period_seconds = DEFAULT_PERIOD_SECONDS,
	};

	if (system)
		strcpy(defaults.metrics.file, CORELEND_SYSTEM_DIRECTORY "/metrics.prom");
	return defaults;
}

__attribute__((format(printf, 2, 3))) static bool fault(struct parser *parser, const char *format,
							...)
{
	size_t used = strlen(parser->fault);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(parser->fault + used, sizeof(parser->fault) - used, format, arguments);
	va_end(arguments);
	return false;
}

static bool parse_switch(struct parser *parser, const char *text, bool *value)
{
	static const char *const words[] = { "no", "yes", "false", "true", "off", "on", "0", "1" };

	for (size_t index = 0; index < ARRAY_SIZE(words); index++) {
		*value = index % 2;
		if (!strcasecmp(text, words[index]))
			return true;
	}
	return fault(parser, "yes or no");
}

static bool parse_level(struct parser *parser, const char *text, int *level)
{
	for (*level = LOG_ERR; *level <= LOG_DEBUG; ++*level)
		if (!strcasecmp(text, levels[*level]))
			return true;
	return fault(parser, "error, warning, notice, info or debug");
}

/* Takes digits alone, and steps over them. */
static bool take_number(const char **text, unsigned int highest, unsigned int *number)
{
	char *end;
	unsigned long value = strtoul(*text, &end, 10);

	if (!isdigit((unsigned char)**text) || value > highest)
		return false;
	*number = value;
	*text = end;
	return true;
}

static bool parse_number(struct parser *parser, const struct key *key, const char *text,
			 unsigned int *number)
{
	*number = 0;
	if ((key->zero && !strcasecmp(text, key->zero)) ||
	    (take_number(&text, key->highest, number) && !*text && *number))
		return true;
	return fault(parser, "a whole number from 1 to %u%s%s", key->highest,
		     key->zero ? ", or " : "", key->zero ?: "");
}

static bool take_range(const char **text, struct corelend_cpus *cpus)
{
	unsigned int first, last;

	if (!take_number(text, CORELEND_MAX_CPUS - 1, &first))
		return false;
	last = first;
	if (**text == '-') {
		++*text;
		if (!take_number(text, CORELEND_MAX_CPUS - 1, &last) || last < first)
			return false;
	}
	while (first <= last)
		cpus_add(cpus, first++);
	return true;
}

/* cpus_parse() is for the kernel's lists: it would read 010 as 8, and pass over 2000. */
static bool parse_cpus(struct parser *parser, const char *text, struct corelend_cpus *cpus)
{
	for (; *text; text += strspn(text, "," BLANKS))
		if (!take_range(&text, cpus))
			return fault(parser, "CPUs below %d, as in 0-3,8", CORELEND_MAX_CPUS);
	return true;
}

/* The collector reads no other ending, and a slip must not have the agent replace another file. */
static bool parse_path(struct parser *parser, const char *text, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "%s", text);
	return !*text || !fnmatch("/*.prom", text, 0) ||
	       fault(parser, "an absolute path that ends in .prom, or nothing");
}

static bool parse_group(struct parser *parser, const char *text, struct metrics_settings *metrics)
{
	const struct group *group = *text ? getgrnam(text) : NULL;

	snprintf(metrics->group, sizeof(metrics->group), "%s", text);
	metrics->gid = group ? group->gr_gid : 0;
	return !*text || group || fault(parser, "the name of a group that exists, or nothing");
}

static bool parse_name(struct parser *parser, const struct key *key, const char *text,
		       struct configured_names *names)
{
	const char *wanted;

	if (!*text)
		return true;
	if (names->count == CONFIGURATION_NAMES)
		return fault(parser, "at most %d names, such as a slice for its units",
			     CONFIGURATION_NAMES);
	wanted = name_parse(&names->all[names->count++], key->name_kind, text);
	return !wanted || fault(parser, "%s", wanted);
}

/* On failure, the fault says what to give. */
static bool parse_value(struct parser *parser, const struct key *key, const char *text)
{
	void *field = (char *)&parser->result + key->offset;

	switch (key->kind) {
	case KIND_SWITCH:
		return parse_switch(parser, text, field);
	case KIND_LEVEL:
		return parse_level(parser, text, field);
	case KIND_NUMBER:
		return parse_number(parser, key, text, field);
	case KIND_CPUS:
		return parse_cpus(parser, text, field);
	case KIND_PATH:
		return parse_path(parser, text, field);
	case KIND_GROUP:
		return parse_group(parser, text, &parser->result.metrics);
	case KIND_NAME:
		return parse_name(parser, key, text, field);
	}
	return false;
}

static bool is_first_mention(struct parser *parser, const char *name, int *line)
{
	if (*line)
		return fault(parser, "%s is already set on line %d", name, *line);
	*line = parser->line;
	return true;
}

static bool set_key(struct parser *parser, const struct key *key, const char *text)
{
	/* A list of CPUs may be longer than a line, and each name has a line of its own. */
	if (key->kind != KIND_CPUS && key->kind != KIND_NAME &&
	    !is_first_mention(parser, key->name, &parser->key_lines[key - keys]))
		return false;
	fault(parser, "%s cannot be '%.60s': give ", key->name, text);
	if (!parse_value(parser, key, text))
		return false;
	parser->fault[0] = '\0';
	return true;
}

static bool set_knob(struct parser *parser, const char *name, const char *text)
{
	char assignment[2 * INI_MAX_LINE];

	for (enum corelend_knob knob = 0; knob < CORELEND_KNOB_COUNT; knob++)
		if (!strcmp(name, knob_name(knob)) &&
		    !is_first_mention(parser, name, &parser->knob_lines[knob]))
			return false;
	snprintf(assignment, sizeof(assignment), "%s=%s", name, text);
	return settings_parse(&parser->result.knobs, assignment, parser->fault,
			      sizeof(parser->fault));
}

static bool refuse_name(struct parser *parser, const char *section, const char *name)
{
	bool known_section = false;

	for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
		if (strcmp(section, key->section))
			continue;
		if (known_section)
			fault(parser, ", %s", key->name);
		else
			fault(parser, "[%s] has no setting '%.60s': use one of %s", section, name,
			      key->name);
		known_section = true;
	}
	if (known_section)
		return false;
	if (*section)
		fault(parser, "there is no section [%.60s]", section);
	else
		fault(parser, "'%.60s' is in no section", name);
	return fault(parser, ": use [agent], [attach], [" KNOBS_SECTION "], [limits] or [metrics]");
}

static int on_setting(void *context, const char *section, const char *name, const char *value)
{
	bool quoted = !fnmatch("\"*\"", value, 0);
	struct parser *parser = context;
	char text[INI_MAX_LINE];

	snprintf(text, sizeof(text), "%.*s", (int)strlen(value) - 2 * quoted, value + quoted);
	for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
		if (strcmp(name, key->name))
			continue;
		if (!strcmp(section, key->section))
			return set_key(parser, key, text);
		return fault(parser, "%s belongs under [%s]", name, key->section);
	}
	if (!strcmp(section, KNOBS_SECTION))
		return set_knob(parser, name, text);
	return refuse_name(parser, section, name);
}

/* Returns what is left of the line without its comment and the blanks around it. */
static char *trim(char *line)
{
	size_t length = 0;

	line += strspn(line, BLANKS);
	while (line[length] &&
	       !(strchr("#;", line[length]) && (!length || strchr(BLANKS, line[length - 1]))))
		length++;
	while (length && isspace((unsigned char)line[length - 1]))
		length--;
	line[length] = '\0';
	return line;
}

/*
 * Counts the lines, and keeps from inih what it would misread in silence: it takes an indented line
 * for more of the last value, splits a long one, and drops whatever follows a heading.
 */
static char *next_line(char *room, int size, void *context)
{
	struct parser *parser = context;
	ssize_t length;
	char *line;

	if (parser->fault[0])
		return NULL;
	length = getline(&parser->text, &parser->capacity, parser->file);
	if (length < 0)
		return NULL;
	parser->line++;
	line = parser->text;
	if (strcspn(line, "\r\n") + 2 < (size_t)length || memchr(line, '\0', length)) {
		fault(parser, "this is not plain text: save it as UTF-8, with LF or CRLF");
		return NULL;
	}
	if (!strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		line += strlen(BYTE_ORDER_MARK);
	line = trim(line);
	if (snprintf(room, size, "%s", line) >= size)
		fault(parser, "the line is longer than %d bytes", size - 1);
	else if (*line == '[' && strcspn(line, "]") + 1 != strlen(line))
		fault(parser, "a section heading must be alone on its line, as in [agent]");
	return parser->fault[0] ? NULL : room;
}

/* Returns NULL, or why not. A FIFO must not hold the agent up. */
static const char *open_file(const char *path, FILE **file)
{
	int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	const char *why;
	struct stat status;

	if (descriptor < 0)
		return strerror(errno);
	if (fstat(descriptor, &status) || !S_ISREG(status.st_mode)) {
		why = "not a regular file";
	} else if (status.st_size > LARGEST_FILE) {
		why = "larger than 1 MiB";
	} else {
		*file = fdopen(descriptor, "r");
		why = *file ? NULL : strerror(errno);
	}
	if (why)
		close(descriptor);
	return why;
}

bool configuration_read(struct configuration *configuration, const char *path,
			char error[CONFIGURATION_ERROR_SIZE])
{
	struct parser parser = { .result = *configuration };
	const char *why = open_file(path, &parser.file);
	int bad_line = 0;

	if (!why) {
		bad_line = ini_parse_stream(next_line, &parser, on_setting, &parser);
		why = bad_line < 0 || ferror(parser.file) ? strerror(errno) : NULL;
		fclose(parser.file);
		free(parser.text);
	}
	if (why)
		snprintf(error, CONFIGURATION_ERROR_SIZE, "%.400s: %s", path, why);
	else if (parser.fault[0] && (!bad_line || bad_line == parser.line))
		snprintf(error, CONFIGURATION_ERROR_SIZE, "%.400s:%d: %s", path, parser.line,
			 parser.fault);
	else if (bad_line)
		snprintf(error, CONFIGURATION_ERROR_SIZE,
			 "%.400s:%d: expected KEY = VALUE, [SECTION] or a # comment", path,
			 bad_line);
	else
		*configuration = parser.result;
	return !why && !bad_line && !parser.fault[0];
}

static json_t *names_to_json(const struct configured_names *names, enum corelend_name_kind kind)
{
	json_t *texts = json_array();

	for (const struct corelend_name *name = names->all; name < names->all + names->count;
	     name++)
		if (name->kind == kind)
			json_array_append_new(texts, text_to_json(*name->text ? name->text : "/"));
	return texts;
}

static json_t *value_to_json(const struct key *key, const void *field)
{
	char cpus[CPUS_TEXT_SIZE];

	switch (key->kind) {
	case KIND_SWITCH:
		return json_string(*(const bool *)field ? "yes" : "no");
	case KIND_LEVEL:
		return json_string(levels[*(const int *)field]);
	case KIND_NUMBER:
		if (!*(const unsigned int *)field)
			return json_string(key->zero);
		return json_sprintf("%u", *(const unsigned int *)field);
	case KIND_CPUS:
		return json_string(cpus_format(field, cpus, sizeof(cpus)));
	case KIND_PATH:
	case KIND_GROUP:
		return text_to_json(field);
	case KIND_NAME:
		return names_to_json(field, key->name_kind);
	}
	return NULL;
}

json_t *configuration_file_to_json(const struct configuration *configuration)
{
	const struct corelend_settings *settings = &configuration->knobs;
	json_t *sections = json_object(), *knobs = json_object();
	char value[KNOB_VALUE_SIZE];

	for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
		if (!json_object_get(sections, key->section))
			json_object_set_new(sections, key->section, json_object());
		json_object_set_new(json_object_get(sections, key->section), key->name,
				    value_to_json(key, (const char *)configuration + key->offset));
	}
	for (enum corelend_knob knob = 0; knob < CORELEND_KNOB_COUNT; knob++)
		if (knob_is_fixed(settings, knob))
			json_object_set_new(knobs, knob_name(knob),
					    json_string(
						    knob_format(&settings->knobs, knob, value)));
	if (settings->flags & CORELEND_RUN_AUTO_PLACEMENT)
		json_object_set_new(knobs, knob_name(CORELEND_KNOB_PLACEMENT), json_string("auto"));
	json_object_set_new(sections, KNOBS_SECTION, knobs);
	return sections;
}

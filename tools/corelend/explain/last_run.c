// SPDX-License-Identifier: MIT
#include "tools/corelend/explain/last_run.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/escape.h"
#include "common/store/store.h"
#include "tools/corelend/commands.h"

#define USE_REPORT "pass --report FILE to both corelend run and corelend explain"

static bool find_path(char path[PATH_MAX], const char *suffix)
{
	char store[PATH_MAX];

	return store_user_path(store) &&
	       snprintf(path, PATH_MAX, "%s/last-run.json%s", dirname(store), suffix) < PATH_MAX;
}

void last_run_save(const json_t *report)
{
	static char path[PATH_MAX], draft[PATH_MAX];
	bool written;
	FILE *stream;

	if (!find_path(path, "") || !find_path(draft, ".XXXXXX"))
		return;
	store_make_directories(path);
	stream = fdopen(mkstemp(draft), "w");
	if (!stream)
		return;
	written = !json_dumpf(report, stream, JSON_COMPACT);
	/* First, so that a failure leaves no older run behind, and ext4 has no data to flush. */
	unlink(path);
	if (fclose(stream) || !written || rename(draft, path))
		unlink(draft);
}

/* A report may come from anywhere, and not only from an agent, which has done this already. */
static void escape_strings(json_t *value)
{
	const char *key, *text = json_string_value(value);
	char *escaped = text ? malloc(ESCAPED_SIZE(strlen(text))) : NULL;
	json_t *member;
	size_t index;

	if (text)
		json_string_set(value, escaped ? escape_text(text, escaped) : "");
	free(escaped);
	json_object_foreach(value, key, member)
		escape_strings(member);
	json_array_foreach(value, index, member)
		escape_strings(member);
}

static const char *find_format_error(const json_t *report)
{
	const json_t *clients = json_object_get(report, "clients");

	if (!json_is_array(clients) && !json_object_get(report, "error"))
		return "no \"clients\"";
	if (json_is_string(json_object_get(json_array_get(clients, 0), "pid")))
		return "strings where numbers should be";
	return NULL;
}

json_t *report_load(const char *path)
{
	FILE *stream = fopen(path, "re");
	json_error_t error;
	json_t *report;

	if (!stream) {
		complain("cannot read %s: %s", path, strerror(errno));
		return NULL;
	}
	/* Skips a byte order mark, which some editors add. */
	(void)!fscanf(stream, "\xef\xbb\xbf");
	report = json_loadf(stream, 0, &error);
	if (ferror(stream))
		complain("cannot read %s: %s", path, strerror(errno));
	else if (!report)
		complain("%s:%d: %s: give a file that corelend run --report wrote", path,
			 error.line, error.text);
	fclose(stream);
	if (report && find_format_error(report)) {
		complain("%s has %s: give a file that corelend run --report wrote", path,
			 find_format_error(report));
		json_decref(report);
		return NULL;
	}
	escape_strings(report);
	return report;
}

bool last_run_exists(void)
{
	char path[PATH_MAX];

	return find_path(path, "") && (!access(path, F_OK) || errno != ENOENT);
}

/* Returns why no run could be recorded at @path, as an errno, or 0. */
static int find_write_error(char *path)
{
	while (eaccess(path, W_OK)) {
		if (errno != ENOENT)
			return errno;
		path = dirname(path);
	}
	return 0;
}

json_t *last_run_load(void)
{
	char path[PATH_MAX];
	int error;

	if (!find_path(path, "")) {
		complain(
			"no run has been saved, since neither HOME nor XDG_STATE_HOME names a directory: " USE_REPORT);
		return NULL;
	}
	if (last_run_exists())
		return report_load(path);
	error = find_write_error(strdupa(path));
	if (error)
		complain("no run has been saved, since %s cannot be written (%s): " USE_REPORT,
			 path, strerror(error));
	else
		complain("no run has been saved in %s: use corelend run first", path);
	return NULL;
}

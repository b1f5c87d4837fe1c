// SPDX-License-Identifier: MIT
#include "tools/corelend/last_run.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/store/store.h"
#include "tools/corelend/commands.h"

static bool find_path(char path[PATH_MAX], const char *suffix)
{
	char store[PATH_MAX];

	return store_user_path(store) &&
	       snprintf(path, PATH_MAX, "%s/last-run.json%s", dirname(store), suffix) < PATH_MAX;
}

void last_run_save(const json_t *report)
{
	char path[PATH_MAX], draft[PATH_MAX];
	bool written;
	FILE *stream;

	if (!find_path(path, "") || !find_path(draft, ".XXXXXX"))
		return;
	store_make_directories(path);
	stream = fdopen(mkstemp(draft), "w");
	if (!stream)
		return;
	written = !json_dumpf(report, stream, JSON_COMPACT);
	/* First, so that a failure leaves no older run to pass for this one, and ext4 no data to flush. */
	unlink(path);
	if (fclose(stream) || !written || rename(draft, path))
		unlink(draft);
}

json_t *last_run_load(void)
{
	char path[PATH_MAX] = "the state directory";
	json_error_t error;
	json_t *report;

	if (!find_path(path, "") || (access(path, F_OK) && errno == ENOENT)) {
		complain("no run is on record in %s: use corelend run first", path);
		return NULL;
	}
	report = json_load_file(path, 0, &error);
	if (!report)
		complain("cannot read %s (%s): use corelend run again", path, error.text);
	return report;
}

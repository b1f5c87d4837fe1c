// SPDX-License-Identifier: MIT
/* corelend doctor: what this machine lets corelend do, and how to fix what it does not. */
#include "tools/corelend/doctor/doctor.h"

#include <corelend/rtm.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/topology.h"
#include "common/units.h"
#include "lib/tm/rtm.h"
#include "tools/corelend/commands.h"
#include "tools/corelend/run/headroom.h"
#include "tools/corelend/util/agent_client.h"
#include "tools/corelend/util/format.h"
#include "tools/corelend/util/json_get.h"
#include "tools/corelend/util/options.h"
#include "tools/corelend/util/style.h"
#include "tools/corelend/util/system.h"

#define STATE_WIDTH 9
#define NAME_WIDTH 10
#define REMEDY "remedy: "

static const char usage[] =
	"Usage: corelend doctor [--json]\n"
	"\n"
	"Checks the kernel, the module, BPF, perf, RTM, the ptrace policy, resource limits,\n"
	"CPU quotas, the CPUs and the agent, and says how to fix each problem that it finds.\n"
	"It changes nothing. Each check is \"ok\", \"limited\" (an optional feature is missing)\n"
	"or \"broken\". The exit status is 1 if any is broken.\n"
	"\n"
	"  --json  print the results as JSON\n"
	"\n"
	"Example: corelend doctor\n";

static bool rtm_always_aborts(void)
{
	unsigned int eax, ebx, ecx, edx;

	return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && edx & CORELEND_RTM_ALWAYS_ABORT;
}

static const char *find_missing_file(char path[PATH_MAX])
{
	static const char *const names[] = { "bin/corelend-agent",
					     "lib/corelend/libcorelend-hook.so",
					     "lib/corelend/libcorelend-pools.so",
					     "lib/corelend/libitm.so.1" };

	for (size_t index = 0; index < ARRAY_SIZE(names); index++) {
		installed_path(path, names[index]);
		if (access(path, R_OK))
			return path;
	}
	return NULL;
}

static json_t *examine(void)
{
	struct agent_client connection = { .socket = -1 };
	/* No process has the number 0, so the agent says only who it is. */
	json_t *reply = agent_client_get_process(&connection, 0), *results;
	const json_t *agent = json_object_get(reply, "agent");
	const char *no_room_for_run = headroom_for_run();
	struct topology topology;
	char path[PATH_MAX];

	topology_load(&topology, NULL);
	results = doctor_examine(&(struct machine){
		.root = "",
		.rtm_usable = tm_rtm_usable(),
		.rtm_has_erratum = corelend_cpu_has_rtm_erratum(),
		.rtm_always_aborts = rtm_always_aborts(),
		.shape = topology.shape,
		.missing_file = find_missing_file(path),
		.no_room_for_run = no_room_for_run,
		/* Only if there is room for a run: the two reasons share a buffer. */
		.no_room_for_agent = no_room_for_run ? NULL : headroom_for_agent(),
		.agent = json_is_object(agent) ? agent : NULL,
		.agent_error = reply ? NULL : connection.error,
	});
	json_decref(reply);
	return results;
}

static bool is_in_state(const json_t *check, const char *state)
{
	return !strcmp(get_text(check, "state"), state);
}

static void print_check(const json_t *check)
{
	const int indent = STATE_WIDTH + NAME_WIDTH;

	style_print(is_in_state(check, "ok")	  ? STYLE_GOOD :
		    is_in_state(check, "limited") ? STYLE_WARNING :
						    STYLE_BAD,
		    "%-*s", STATE_WIDTH, get_text(check, "state"));
	style_print(STYLE_HEADING, "%-*s", NAME_WIDTH, get_text(check, "name"));
	style_fold(indent, "%s", get_text(check, "finding"));
	if (!*get_text(check, "remedy"))
		return;
	printf("%*s" REMEDY, indent, "");
	style_fold(indent + strlen(REMEDY), "%s", get_text(check, "remedy"));
}

int command_doctor(int argc, char **argv)
{
	bool as_json;
	int status = parse_json_option(argc, argv, usage, &as_json), broken = 0;
	json_t *results, *check;
	size_t index;

	if (status != OPTIONS_ACCEPTED)
		return status;
	results = json_pack("{s:o}", "checks", examine());
	json_array_foreach(json_object_get(results, "checks"), index, check) {
		broken += is_in_state(check, "broken");
		if (!as_json)
			print_check(check);
	}
	if (as_json)
		print_json(results);
	else if (broken)
		printf("\n%d check%s found something broken.\n", broken, plural(broken));
	else
		puts("\nNothing is broken: \"corelend run -- PROG\" works here.");
	json_decref(results);
	return broken ? EXIT_FAILURE : EXIT_SUCCESS;
}

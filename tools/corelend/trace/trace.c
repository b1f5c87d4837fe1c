// SPDX-License-Identifier: MIT
/* corelend trace: its actions and their options. */
#include "tools/corelend/trace/trace.h"

#include <stdlib.h>
#include <string.h>

#include "common/spelling.h"
#include "common/units.h"
#include "lib/trace/recording.h"
#include "tools/corelend/commands.h"
#include "tools/corelend/util/options.h"

/* A screenful, of sub-paths that each fit on a few lines. */
#define DEFAULT_TOP 10
#define DEFAULT_LENGTH 8

#define MOST_TOP 10000
#define MOST_LENGTH 1000

static const char usage[] =
	"Usage: corelend trace record [--loops | --paths | --calls] -o FILE -- PROG [ARGUMENT]...\n"
	"       corelend trace summary [--top N] [--length N] [--json] FILE\n"
	"       corelend trace expand [--json] FILE\n"
	"\n"
	"\"record\" runs PROG and saves a compressed trace of what it did. Its input, output,\n"
	"signals and exit status pass through unchanged. A trace holds loops, paths or calls.\n"
	"Loops are recorded from an unchanged program, which runs as under \"corelend run\". To\n"
	"record paths, which are runs of basic blocks without a loop, compile and link PROG with\n"
	"\n"
	"    clang -O2 " TRACE_COMPILER_FLAG "\n"
	"\n"
	"To record calls, with their durations and conflicts, PROG must use corelend_call().\n"
	"\n"
	"\"summary\", or \"show\", lists the hottest functions and sub-paths (repeated sequences)\n"
	"in a trace. \"expand\" prints every pass, path or call in order.\n"
	"\n"
	"  --output FILE  or -o FILE: write the trace to FILE\n"
	"  --loops        record the passes through loops\n"
	"  --paths        record paths only\n"
	"  --calls        record calls only, even if the program was built for paths\n"
	"  --top N        list this many functions and sub-paths (default: 10)\n"
	"  --length N     put at most this many paths or calls in a sub-path (default: 8)\n"
	"  --json         print JSON\n"
	"\n"
	"Example: corelend trace record --loops -o run.trace -- ./program input\n";

enum action {
	RECORD,
	SUMMARY,
	SHOW,
	EXPAND
};

/* Each with the options that it takes. */
static const struct {
	const char *name;
	const char *options;
} actions[] = {
	[RECORD] = { "record", "opcL" },
	[SUMMARY] = { "summary", "tlj" },
	[SHOW] = { "show", "tlj" },
	[EXPAND] = { "expand", "j" },
};

static const struct option options[] = {
	{ "output", required_argument, NULL, 'o' },
	{ "paths", no_argument, NULL, 'p' },
	{ "calls", no_argument, NULL, 'c' },
	{ "top", required_argument, NULL, 't' },
	{ "length", required_argument, NULL, 'l' },
	{ "json", no_argument, NULL, 'j' },
	{ "loops", no_argument, NULL, 'L' },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

struct request {
	enum action action;
	const char *output;
	uint32_t wanted;
	uint32_t top;
	uint32_t length;
	bool wants_loops, as_json;
};

static bool parse_action(const char *word, enum action *action)
{
	struct spelling spelling = { .typed = word };

	for (*action = 0; *action < ARRAY_SIZE(actions); ++*action) {
		if (!strcmp(word, actions[*action].name))
			return true;
		spelling_consider(&spelling, actions[*action].name);
	}
	complain("unknown action '%s'%s: trace takes record, summary or expand first", word,
		 spelling.question);
	return false;
}

static bool handle_option(void *context, int option, const char *name, char *text)
{
	struct request *request = context;

	if (!strchr(actions[request->action].options, option)) {
		complain("trace %s does not take --%s: see corelend trace --help",
			 actions[request->action].name, name);
		return false;
	}
	switch (option) {
	case 't':
		return parse_u32(name, text, 1, MOST_TOP, &request->top);
	case 'l':
		return parse_u32(name, text, 1, MOST_LENGTH, &request->length);
	case 'o':
		request->output = text;
		break;
	case 'L':
		request->wants_loops = true;
		break;
	case 'j':
		request->as_json = true;
		break;
	default:
		request->wanted |= option == 'p' ? SUBJECT_PATHS : SUBJECT_CALLS;
	}
	return true;
}

static int parse(int argc, char **argv, struct request *request)
{
	const struct command_syntax syntax = {
		usage, options, request->action == RECORD ? "+:ho:" : ":ho:", handle_option
	};

	return parse_options(argc, argv, &syntax, request);
}

static int record(const struct request *request, char **command)
{
	if (!request->output || !*request->output)
		complain("no file for the trace: name one with -o FILE");
	else if (!*command)
		complain(
			"no program to record: give one, as in corelend trace record -o FILE -- PROG");
	else if (request->wanted == (SUBJECT_PATHS | SUBJECT_CALLS))
		complain("a trace holds paths or calls, not both: give --paths or --calls");
	else if (request->wants_loops && request->wanted)
		complain(
			"a trace of loops holds no paths or calls: give only one of those options");
	else if (request->wants_loops)
		return record_loops(request->output, command);
	else
		return record_trace(request->output,
				    request->wanted ?: SUBJECT_PATHS | SUBJECT_CALLS, command);
	return EXIT_USAGE;
}

struct trace *load_trace(const char *path)
{
	char error[TRACE_ERROR_SIZE];
	struct trace *trace = trace_load(path, error);

	if (!trace)
		complain("%s: %s", path, error);
	return trace;
}

static int view(const struct request *request, const char *path)
{
	struct trace *trace = load_trace(path);

	if (!trace)
		return EXIT_FAILURE;
	make_names_printable(trace);
	if (request->action == EXPAND) {
		print_expansion(trace, request->as_json);
	} else {
		json_t *summary = summarise_trace(trace, request->top, request->length);

		(request->as_json ? print_json : print_summary)(summary);
		json_decref(summary);
	}
	trace_free(trace);
	return EXIT_SUCCESS;
}

int command_trace(int argc, char **argv)
{
	struct request request = { .top = DEFAULT_TOP, .length = DEFAULT_LENGTH };
	int status;

	if (argc < 2 || *argv[1] == '-') {
		status = parse(argc, argv, &request);
		if (status != OPTIONS_ACCEPTED)
			return status;
		return complain_of_usage(argv[0], "trace takes record, summary or expand first");
	}
	if (!parse_action(argv[1], &request.action))
		return EXIT_USAGE;
	argv[1] = argv[0];
	status = parse(--argc, ++argv, &request);
	if (status != OPTIONS_ACCEPTED)
		return status;
	if (request.action == RECORD)
		return record(&request, argv + optind);
	if (argc - optind == 1)
		return view(&request, argv[optind]);
	complain("trace %s takes one trace file: see corelend trace --help",
		 actions[request.action].name);
	return EXIT_USAGE;
}

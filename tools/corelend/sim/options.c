// SPDX-License-Identifier: MIT
/* The command line of corelend sim. */
#include <corelend/decision.h>
#include <math.h>
#include <string.h>

#include "common/units.h"
#include "tools/corelend/commands.h"
#include "tools/corelend/sim/sim.h"
#include "tools/corelend/util/options.h"

#define DEFAULT_PREDICTIONS 10
#define MOST_STEPS 1000000
#define MOST_EPISODES 1000000

static const char usage[] =
	"Usage: corelend sim [OPTION]... FILE\n"
	"\n"
	"Simulates speculation on a trace from \"corelend trace record\". With a trace of loops\n"
	"or calls, it estimates the speed-up of that program. With a trace of paths, it compares\n"
	"dispatch policies on an ideal machine. Defaults are in brackets.\n"
	"\n"
	"  --cpus N          the number of CPUs, including the one that runs the program [16]\n"
	"  --policy LIST     all, or any of learner, paper, never, random, largest, confident,\n"
	"                    gain and oracle [learner,random,gain,oracle]. Loops have only\n"
	"                    learner, never and oracle\n"
	"  --threshold X     use this threshold for largest, confident and gain instead of the\n"
	"                    best one. It is in steps for paths and in microseconds for calls,\n"
	"                    where confident takes a percentage\n"
	"  --load PERCENT    how much of the time other work occupies each other CPU [0]\n"
	"  --seed N          the first seed for random choices [1]\n"
	"  --seeds N         how many seeds to run; more than one gives 95% intervals [1]\n"
	"  --json            print JSON\n"
	"  --svg             plot how the results improve with learning\n"
	"\n"
	"For a trace of paths, where a step is the time that one path takes:\n"
	"  --grammar FILE    predict from another trace of the same program\n"
	"  --predictions K   the number of predictions made at each step [10]\n"
	"  --actions SET     single runs a prediction on one CPU, split on up to eight [split]\n"
	"  --cost STEPS      the cost of giving work to one CPU [4]\n"
	"  --penalty STEPS   the cost of an invalid choice [1]\n"
	"  --reward NAME     what a learner maximises: saved, total, discounted or costed [saved]\n"
	"  --others D        for discounted and costed, the weight of other options' CPUs [0.25]\n"
	"  --discount D      the factor by which a reward is discounted for each step [0.5]\n"
	"  --episodes N      the number of portions of the trace that a learner trains on [1024]\n"
	"  --portion N       the number of paths in each portion [4096]\n"
	"\n"
	"Example: corelend sim --cpus 4 --policy learner,oracle calls.trace\n";

static const struct option options[] = {
	{ "cpus", required_argument, NULL, 'c' },
	{ "policy", required_argument, NULL, 'p' },
	{ "threshold", required_argument, NULL, 't' },
	{ "load", required_argument, NULL, 'l' },
	{ "seed", required_argument, NULL, 'z' },
	{ "seeds", required_argument, NULL, 'n' },
	{ "json", no_argument, NULL, 'J' },
	{ "svg", no_argument, NULL, 'V' },
	{ "help", no_argument, NULL, 'h' },
	{ "grammar", required_argument, NULL, 'g' },
	{ "predictions", required_argument, NULL, 'k' },
	{ "actions", required_argument, NULL, 'a' },
	{ "cost", required_argument, NULL, 'x' },
	{ "penalty", required_argument, NULL, 'y' },
	{ "reward", required_argument, NULL, 'r' },
	{ "others", required_argument, NULL, 'o' },
	{ "discount", required_argument, NULL, 'd' },
	{ "episodes", required_argument, NULL, 'e' },
	{ "portion", required_argument, NULL, 'w' },
	{ 0 },
};

static bool parse_policies(struct sim_request *request, char *text)
{
	unsigned int listed = 0;
	size_t policy;

	request->policy_count = 0;
	request->names_policies = strcmp(text, "all");
	if (!request->names_policies) {
		for (; request->policy_count < POLICY_COUNT; request->policy_count++)
			request->policies[request->policy_count] = request->policy_count;
		return true;
	}
	while (text) {
		if (!parse_choice("policy", strsep(&text, ","), policy_names, POLICY_COUNT,
				  &policy))
			return false;
		if (!(listed & 1U << policy))
			request->policies[request->policy_count++] = policy;
		listed |= 1U << policy;
	}
	return true;
}

static bool take_path_value(struct sim_request *request, int option, const char *name, char *text)
{
	static const char *const action_sets[] = { "single", "split" };
	struct training *training = &request->training;
	size_t choice = 0;
	bool parsed;

	switch (option) {
	case 'g':
		request->grammar_path = text;
		return true;
	case 'k':
		return parse_u32(name, text, 1, MOST_PREDICTIONS, &request->predictions);
	case 'a':
		parsed = parse_choice("action set", text, action_sets, ARRAY_SIZE(action_sets),
				      &choice);
		training->environment.splits = choice ? SPLITS : 1;
		return parsed;
	case 'x':
		return parse_u32(name, text, 0, MOST_STEPS, &training->environment.cost);
	case 'y':
		return parse_u32(name, text, 0, MOST_STEPS, &training->environment.penalty);
	case 'r':
		parsed = parse_choice(name, text, reward_names, REWARD_COUNT, &choice);
		training->reward = choice;
		return parsed;
	case 'o':
		return parse_real(name, text, 0, 1, &training->others);
	case 'd':
		return parse_real(name, text, 0, 1, &training->discount);
	case 'e':
		return parse_u32(name, text, 1, MOST_EPISODES, &training->episodes);
	default:
		return parse_u32(name, text, 1, MOST_STEPS, &training->portion);
	}
}

static bool take_value(struct sim_request *request, int option, const char *name, char *text)
{
	struct environment *environment = &request->training.environment;

	switch (option) {
	case 'c':
		return parse_u32(name, text, 1, CORELEND_MAX_CPUS, &environment->cpus);
	case 'p':
		return parse_policies(request, text);
	case 't':
		return parse_real(name, text, 0, MOST_STEPS, &request->threshold);
	case 'l':
		return parse_percentage(name, text, &environment->load);
	case 'z':
		return parse_u32(name, text, 0, UINT32_MAX, &request->seed);
	case 'n':
		return parse_u32(name, text, 1, SIM_MOST_SEEDS, &request->seeds);
	default:
		request->path_option = name;
		return take_path_value(request, option, name, text);
	}
}

static bool handle_option(void *context, int option, const char *name, char *text)
{
	struct sim_request *request = context;

	request->as_json |= option == 'J';
	request->as_svg |= option == 'V';
	return !text || take_value(request, option, name, text);
}

static const char *find_conflict(const struct sim_request *request, int arguments)
{
	if (arguments != 1)
		return "sim takes one trace";
	if (request->as_svg && request->as_json)
		return "--svg cannot be used with --json";
	if (request->training.discount == 1)
		return "--discount must be below 1, or the learnt values grow without limit";
	return NULL;
}

int sim_parse_options(struct sim_request *request, int argc, char **argv)
{
	static const struct command_syntax syntax = { usage, options, NULL, handle_option };
	const char *conflict;
	int status;

	*request = (struct sim_request){
		.policies = { POLICY_LEARNER, POLICY_RANDOM, POLICY_GAIN, POLICY_ORACLE },
		.policy_count = 4,
		.training = training_default(NULL),
		.predictions = DEFAULT_PREDICTIONS,
		.threshold = NAN,
		.seed = 1,
		.seeds = 1,
	};
	request->training.portion = 0;
	status = parse_options(argc, argv, &syntax, request);
	if (status != OPTIONS_ACCEPTED)
		return status;
	conflict = find_conflict(request, argc - optind);
	request->path = argv[optind];
	return conflict ? complain_of_usage(argv[0], conflict) : OPTIONS_ACCEPTED;
}

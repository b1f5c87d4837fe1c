// SPDX-License-Identifier: MIT
/* The command line of corelend sim. */
#include <corelend/decision.h>
#include <getopt.h>
#include <math.h>
#include <string.h>

#include "common/units.h"
#include "tools/corelend/commands.h"
#include "tools/corelend/sim/sim.h"
#include "tools/corelend/util/options.h"

#define DEFAULT_PREDICTIONS 10
#define MOST_STEPS 1000000
#define MOST_EPISODES 1000000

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

static bool parse_count(const char *option, const char *text, size_t least, size_t most,
			uint32_t *count)
{
	size_t number;
	bool parsed = parse_whole(option, text, least, most, &number);

	*count = number;
	return parsed;
}

static bool parse_real(const char *option, const char *text, double most, double *number)
{
	char *end;

	*number = strtod(text, &end);
	if (end != text && !*end && *number >= 0 && *number <= most)
		return true;
	complain("--%s takes a number from 0 to %.0f, not '%s'", option, most, text);
	return false;
}

static bool parse_policies(struct sim_request *request, char *text)
{
	unsigned int listed = 0;
	size_t policy;

	request->policy_count = 0;
	if (!strcmp(text, "all")) {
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
		return parse_count(name, text, 1, MOST_PREDICTIONS, &request->predictions);
	case 'a':
		parsed = parse_choice("action set", text, action_sets, ARRAY_SIZE(action_sets),
				      &choice);
		training->environment.splits = choice ? SPLITS : 1;
		return parsed;
	case 'x':
		return parse_count(name, text, 0, MOST_STEPS, &training->environment.cost);
	case 'y':
		return parse_count(name, text, 0, MOST_STEPS, &training->environment.penalty);
	case 'r':
		parsed = parse_choice(name, text, reward_names, REWARD_COUNT, &choice);
		training->reward = choice;
		return parsed;
	case 'o':
		return parse_real(name, text, 1, &training->others);
	case 'd':
		return parse_real(name, text, 1, &training->discount);
	case 'e':
		return parse_count(name, text, 1, MOST_EPISODES, &training->episodes);
	default:
		return parse_count(name, text, 1, MOST_STEPS, &training->portion);
	}
}

static bool take_value(struct sim_request *request, int option, const char *name, char *text)
{
	struct environment *environment = &request->training.environment;

	switch (option) {
	case 'c':
		return parse_count(name, text, 1, CORELEND_MAX_CPUS, &environment->cpus);
	case 'p':
		return parse_policies(request, text);
	case 't':
		return parse_real(name, text, MOST_STEPS, &request->threshold);
	case 'l':
		return parse_percentage(name, text, &environment->load);
	case 'z':
		return parse_count(name, text, 0, UINT32_MAX, &request->seed);
	case 'n':
		return parse_count(name, text, 1, SIM_MOST_SEEDS, &request->seeds);
	default:
		request->path_option = name;
		return take_path_value(request, option, name, text);
	}
}

static bool take_option(void *context, int option, const char *name, char *text)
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
		return "--svg does not go with --json";
	if (request->training.discount == 1)
		return "--discount must be below 1, or values have no bound";
	return NULL;
}

bool sim_parse_options(struct sim_request *request, int argc, char **argv)
{
	const char *conflict;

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
	if (!parse_options(argc, argv, options, take_option, request, &request->help))
		return false;
	if (request->help)
		return true;
	conflict = find_conflict(request, argc - optind);
	if (conflict)
		complain("%s: see corelend sim --help", conflict);
	request->path = argv[optind];
	return !conflict;
}

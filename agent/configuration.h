/* SPDX-License-Identifier: MIT */
/* What the administrator has set. agent/service/configuration_file.h reads it from the file. */
#ifndef CORELEND_AGENT_CONFIGURATION_H
#define CORELEND_AGENT_CONFIGURATION_H

#include <corelend/socket.h>
#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#define CONFIGURATION_NAMES 64

/**
 * struct configuration - zeroed, it restricts nothing; a reload may replace it between two rounds
 * @dry_run: every client is observed and advised, and nothing is applied
 * @all: every ordinary process is named
 * @names: those under [attach]
 * @names.count: how many
 * @names.all: in the order of the file
 * @log_level: the least urgent priority that is logged
 * @knobs: for the knobs that a client's user has not set
 * @never_lend: CPUs that no worker is given
 * @clients_per_user: fewer than CLIENTS_PER_USER, or 0 for that many
 * @lent_cpus_per_user: the most that one user's clients hold at once, or 0 for no limit
 * @metrics: the Prometheus text file
 * @metrics.file: its path, or "" for none
 * @metrics.period_seconds: the least time between two writes
 * @metrics.programs: it names programs and their users, and is therefore not for all to read
 * @metrics.group: who may read it then, besides the agent's user; "" for nobody
 * @metrics.gid: that group's number
 */
struct configuration {
	bool dry_run, all;
	struct configured_names {
		size_t count;
		struct corelend_name all[CONFIGURATION_NAMES];
	} names;
	int log_level;
	struct corelend_settings knobs;
	struct corelend_cpus never_lend;
	unsigned int clients_per_user;
	unsigned int lent_cpus_per_user;
	struct metrics_settings {
		char file[PATH_MAX];
		unsigned int period_seconds;
		bool programs;
		char group[LOGIN_NAME_MAX];
		gid_t gid;
	} metrics;
};

/* Returns the settings of a client whose user asked for @asked. */
struct corelend_settings configuration_settings(const struct configuration *configuration,
						const struct corelend_settings *asked);

#endif

/* SPDX-License-Identifier: MIT */
/* The options by which a command is pointed at a store, and at one user's rows in it. */
#ifndef CORELEND_COMMAND_DB_STORE_OPTIONS_H
#define CORELEND_COMMAND_DB_STORE_OPTIONS_H

#include "common/store/store.h"

/* clang-format off */
#define STORE_OPTIONS \
	{ "store", required_argument, NULL, 'S' }, \
	{ "system", no_argument, NULL, 'Y' }, \
	{ "user", required_argument, NULL, 'U' }
/* clang-format on */

#define STORE_OPTIONS_USAGE                                              \
	"  --store FILE     use this store instead of your own\n"        \
	"  --system         use the system agent's store (needs root)\n" \
	"  --user USER      use this user's rows, by name or number\n"

/* NULL stands for the caller's own. */
struct store_options {
	const char *path, *user;
};

/* Does nothing if @option is none of these. */
void store_options_handle(struct store_options *options, int option, const char *text);

/* Returns false after complaining. */
bool store_options_open(const struct store_options *options, bool create, struct store *store,
			uid_t *uid);

#endif

// SPDX-License-Identifier: MIT
#include "tools/corelend/db/store_options.h"

#include <ctype.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/corelend/commands.h"

/* The system agent keeps a transaction open for up to a second. */
#define BUSY_TIMEOUT_MS 10000

void store_options_handle(struct store_options *options, int option, const char *text)
{
	if (option == 'S' || option == 'Y')
		options->path = option == 'S' ? text : STORE_SYSTEM_PATH;
	else if (option == 'U')
		options->user = text;
}

static bool find_user(const char *user, uid_t *uid)
{
	const struct passwd *account = getpwnam(user);
	char *end;
	unsigned long number = strtoul(user, &end, 10);

	*uid = account ? account->pw_uid : number;
	if (account || (isdigit((unsigned char)*user) && !*end && number == *uid))
		return true;
	complain("there is no user '%s': give a name or a number", user);
	return false;
}

bool store_options_open(const struct store_options *options, bool create, struct store *store,
			uid_t *uid)
{
	char own[PATH_MAX];

	*uid = geteuid();
	if (options->user && !find_user(options->user, uid))
		return false;
	if (options->path ? !*options->path : !store_user_path(own)) {
		complain("cannot tell where the store is: set HOME, or give --store FILE");
		return false;
	}
	/* A file that was named and is missing is more likely a typing mistake than empty. */
	if (options->path && !create && access(options->path, F_OK)) {
		complain("cannot open %s: %m", options->path);
		return false;
	}
	store_await_flush(options->path ?: own);
	if (store_open(store, options->path ?: own, create, BUSY_TIMEOUT_MS))
		return true;
	complain("%s", store->error);
	return false;
}

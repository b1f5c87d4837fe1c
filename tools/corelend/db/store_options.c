// SPDX-License-Identifier: MIT
#include "tools/corelend/db/store_options.h"

#include <ctype.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/corelend/commands.h"

/* The system agent keeps a transaction open for up to a second. */
#define BUSY_TIMEOUT_MS 10000

void store_choice_handle(struct store_choice *choice, int option, const char *text)
{
	if (option == 'S' || option == 'Y')
		choice->path = option == 'S' ? text : STORE_SYSTEM_PATH;
	else if (option == 'U')
		choice->user = text;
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

bool store_choice_open(const struct store_choice *choice, bool create, struct store *store,
		       uid_t *uid)
{
	char own[PATH_MAX];

	*uid = geteuid();
	if (choice->user && !find_user(choice->user, uid))
		return false;
	if (choice->path ? !*choice->path : !store_user_path(own)) {
		complain("there is no path for the store: set HOME, or give --store FILE");
		return false;
	}
	/* A file that was named and is missing is more likely a typing mistake than empty. */
	if (choice->path && !create && access(choice->path, F_OK)) {
		complain("cannot open %s: %m", choice->path);
		return false;
	}
	store_await_flush(choice->path ?: own);
	if (store_open(store, choice->path ?: own, create, BUSY_TIMEOUT_MS))
		return true;
	complain("%s", store->error);
	return false;
}

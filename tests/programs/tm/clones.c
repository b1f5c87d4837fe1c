// SPDX-License-Identifier: MIT
/* Calls through pointers find their clones while objects are loaded and unloaded. */
#include <dlfcn.h>

#include "tests/programs/tm/check.h"

typedef void __attribute__((transaction_safe)) (*safe_function)(long *);

long own_word, plugin_word;
static bool finished;

opaque static void add_one(long *word)
{
	++*word;
}

__attribute__((transaction_unsafe, noipa)) static void add_without_clone(long *word)
{
	++*word;
}

/* Only the clone's write can be cancelled. */
__attribute__((noipa)) static void call(safe_function function, long *word, bool cancel)
{
	__transaction_atomic
	{
		function(word);
		if (cancel)
			__transaction_cancel;
	}
}

__attribute__((noipa)) static void call_any(void (*function)(long *), long *word)
{
	__transaction_relaxed
	{
		++*word;
		function(word);
	}
}

static void *keep_calling(void *unused)
{
	for (long round = 0; !__atomic_load_n(&finished, __ATOMIC_RELAXED); round++) {
		call(add_one, &own_word, true);
		call_any(add_without_clone, &own_word);
		check(own_word == 2 * (round + 1));
	}
	return NULL;
}

int main(void)
{
	pthread_t thread = start_thread(keep_calling, 0);

	for (long round = 1; round <= 100; round++) {
		void *plugin = dlopen("$ORIGIN/plugin.so", RTLD_NOW);
		safe_function function = plugin ? dlsym(plugin, "plugin_add") : NULL;

		if (!function) {
			fprintf(stderr, "%s\n", dlerror());
			return 1;
		}
		call(function, &plugin_word, true);
		call(function, &plugin_word, false);
		check(plugin_word == 100 * round);
		dlclose(plugin);
	}
	__atomic_store_n(&finished, true, __ATOMIC_RELAXED);
	pthread_join(thread, NULL);
	return 0;
}

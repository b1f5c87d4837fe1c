// SPDX-License-Identifier: MIT
#include "lib/tm/cxx.h"

#include <dlfcn.h>
#include <errno.h>

void *tm_cxx_find(const char *name, void **cache)
{
	void *function = load_relaxed(cache), *library;
	int saved_errno;

	if (function)
		return function;
	saved_errno = errno;
	/* Never closed, so that the function outlives the plugin that brought it. */
	library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
	function = dlsym(RTLD_DEFAULT, name);
	if (!function && library)
		function = dlsym(library, name);
	if (!function)
		tm_fatal("a C++ transaction needs libstdc++.so.6, which is not loaded");
	store_relaxed(cache, function);
	errno = saved_errno;
	return function;
}

// SPDX-License-Identifier: MIT
#include "lib/omp/search.h"

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define CACHE_PATH "/etc/ld.so.cache"
#define CACHE_MAGIC "glibc-ld.so.cache1.1"
#define CACHE_X86_64 0x303

/* As ldconfig has written it since glibc 2.32. Names and paths are offsets into the file. */
struct cache {
	char magic[sizeof(CACHE_MAGIC) - 1];
	uint32_t count;
	uint32_t unused[6];
	struct cache_entry {
		uint32_t kind, name, path, unused;
		uint64_t capabilities;
	} entries[];
};

bool search_directory(const char *directory, char path[PATH_MAX])
{
	char real[PATH_MAX];

	return snprintf(path, PATH_MAX, "%s/" LIBGOMP, *directory ? directory : ".") < PATH_MAX &&
	       !access(path, R_OK) && realpath(path, real) &&
	       !strstr(strrchr(real, '/'), "/libcorelend-omp.");
}

static bool look_up(const struct cache *cache, size_t size, char path[PATH_MAX])
{
	const char *text = (const char *)cache;

	if (size < sizeof(*cache) || memcmp(cache->magic, CACHE_MAGIC, sizeof(cache->magic)) ||
	    cache->count > (size - sizeof(*cache)) / sizeof(*cache->entries))
		return false;
	for (const struct cache_entry *entry = cache->entries;
	     entry < cache->entries + cache->count; entry++)
		if (entry->kind == CACHE_X86_64 && !entry->capabilities && entry->path < size &&
		    entry->name + sizeof(LIBGOMP) <= size &&
		    !memcmp(text + entry->name, LIBGOMP, sizeof(LIBGOMP)))
			return snprintf(path, PATH_MAX, "%.*s", (int)(size - entry->path),
					text + entry->path) < PATH_MAX;
	return false;
}

bool search_cache(char path[PATH_MAX])
{
	int file = open(CACHE_PATH, O_RDONLY | O_CLOEXEC);
	void *cache = MAP_FAILED;
	struct stat status;
	bool found;

	if (file < 0)
		return false;
	if (!fstat(file, &status))
		cache = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
	close(file);
	if (cache == MAP_FAILED)
		return false;
	found = look_up(cache, status.st_size, path);
	munmap(cache, status.st_size);
	return found;
}

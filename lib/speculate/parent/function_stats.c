// SPDX-License-Identifier: MIT
#include "lib/speculate/parent/function_stats.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "lib/client/client.h"
#include "lib/speculate/parent/process_info.h"

/* Static thread-local data lies just below the thread pointer, and seldom exceeds this. */
#define THREAD_LOCAL_BYTES (8 * KIB)

/* @path is all zeroes. The loader has no name for the executable, and may have a relative one. */
static bool find_path(const char *name, char *path)
{
	const size_t room = CORELEND_MODULE_PATH_SIZE - 1;
	long length = 0;

	if (!*name) {
		length = SYSCALL(readlink, "/proc/self/exe", path, room);
		return length > 0 && (size_t)length < room;
	}
	if (*name != '/') {
		length = SYSCALL(getcwd, path, room);
		if (length <= 0)
			return false;
		path[length - 1] = '/';
	}
	if (length + strlen(name) > room)
		return false;
	copy_bytes(path + length, name, strlen(name));
	return true;
}

static uint32_t module_index(const struct link_map *module)
{
	struct corelend_functions *functions = &corelend_client_channel()->speculation.functions;
	char path[CORELEND_MODULE_PATH_SIZE] = { 0 };

	if (!find_path(module->l_name, path))
		return CORELEND_MODULES;
	for (uint32_t index = 0; index < CORELEND_MODULES; index++) {
		if (!functions->modules[index][0])
			copy_bytes(functions->modules[index], path, sizeof(path));
		if (!strncmp(functions->modules[index], path, sizeof(path)))
			return index;
	}
	return CORELEND_MODULES;
}

static struct corelend_place place_of(uintptr_t address)
{
	struct dl_find_object found;

	/* Unlike dladdr(), this takes no lock, which the interrupted program might hold. */
	if (!_dl_find_object((void *)address, &found))
		return (struct corelend_place){ CORELEND_REGION_MODULE,
						module_index(found.dlfo_link_map),
						address - found.dlfo_link_map->l_addr };
	if (process_stack_holds(address))
		return (struct corelend_place){ CORELEND_REGION_STACK, 0, address };
	if (process_info.thread - address <= THREAD_LOCAL_BYTES)
		return (struct corelend_place){ CORELEND_REGION_THREAD_LOCAL, 0, address };
	return (struct corelend_place){ CORELEND_REGION_HEAP, 0, address };
}

struct corelend_function *function_stats_find(struct function_stats *stats, uintptr_t function)
{
	struct corelend_function *records =
		corelend_client_channel()->speculation.functions.functions;

	for (size_t index = 0; index < CORELEND_FUNCTIONS; index++) {
		if (!stats->functions[index]) {
			stats->functions[index] = function;
			records[index].place = place_of(function);
		}
		if (stats->functions[index] == function)
			return &records[index];
	}
	return &stats->overflow;
}

/* A newcomer displaces the rarest, so a conflict that recurs stays however many others pass. */
void function_stats_conflict(struct corelend_function *record, uintptr_t address, bool written)
{
	struct corelend_conflict *conflict = NULL, *rarest = record->conflicts;
	struct corelend_place place = place_of(address);

	for (size_t index = 0; index < CORELEND_CONFLICTS; index++) {
		if (!memcmp(&record->conflicts[index].place, &place, sizeof(place)))
			conflict = &record->conflicts[index];
		if (record->conflicts[index].attempts < rarest->attempts)
			rarest = &record->conflicts[index];
	}
	if (!conflict) {
		conflict = rarest;
		*conflict = (struct corelend_conflict){ .place = place };
	}
	conflict->attempts++;
	conflict->written += written;
}

void function_stats_obstacle(enum corelend_obstacle obstacle)
{
	__u32 *last = &corelend_client_channel()->speculation.functions.obstacle;

	/* Threads that meet the same one at every call then share the line without writing it. */
	if (__atomic_load_n(last, __ATOMIC_RELAXED) != obstacle)
		__atomic_store_n(last, obstacle, __ATOMIC_RELAXED);
}

void function_stats_lift_obstacle(enum corelend_obstacle obstacle)
{
	if (corelend_client_channel()->speculation.functions.obstacle == obstacle)
		function_stats_obstacle(CORELEND_OBSTACLE_NONE);
}

// SPDX-License-Identifier: MIT
#include "agent/platform/kernel_maps.h"

#include <bpf/bpf.h>
#include <corelend/maps.h>
#include <errno.h>
#include <linux/magic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "maps.skel.h"
#include "common/units.h"

struct kernel_maps {
	struct maps_bpf *program;
	bool pinned;
};

static const char *const pins[] = {
	CORELEND_MAP_DIRECTORY "/tasks",
	CORELEND_MAP_DIRECTORY "/cpus",
	CORELEND_MAP_DIRECTORY "/decisions",
};

static void unpin(void)
{
	for (size_t index = 0; index < ARRAY_SIZE(pins); index++)
		unlink(pins[index]);
	rmdir(CORELEND_MAP_DIRECTORY);
}

/* Only the maps are pinned: a pinned link would keep the module loaded after the agent's death. */
static int pin(struct maps_bpf *program)
{
	/* We hold the lease, so any pins there are a dead agent's. */
	unpin();
	if (mkdir(CORELEND_MAP_DIRECTORY, S_IRWXU) && errno != EEXIST)
		return -errno;
	return bpf_object__pin_maps(program->obj, CORELEND_MAP_DIRECTORY);
}

static int load(struct platform *platform, struct kernel_maps *maps)
{
	int cpus = libbpf_num_possible_cpus();
	int error;

	/* Its pages of diagnostics would bury our one line. */
	libbpf_set_print(NULL);
	maps->program = maps_bpf__open();
	error = maps->program ? 0 : -errno;
	if (maps->program) {
		if (cpus > 0 && cpus < CORELEND_MAX_CPUS)
			bpf_map__set_max_entries(maps->program->maps.cpus, cpus);
		error = maps_bpf__load(maps->program) ?: maps_bpf__attach(maps->program);
	}
	if (error)
		return platform_fail(
			platform, error,
			"cannot load the BPF program (%s): it needs CONFIG_BPF_EVENTS, and no lockdown",
			strerror(-error));
	return 0;
}

/**
 * kernel_maps_open() - load and attach the BPF program
 * @platform: for errors
 * @result: gets the maps
 *
 * Return: 0 or a negative errno.
 */
int kernel_maps_open(struct platform *platform, struct kernel_maps **result)
{
	struct kernel_maps *maps;
	struct statfs mount;
	int error;

	if (statfs(CORELEND_BPFFS, &mount) || mount.f_type != BPF_FS_MAGIC)
		return platform_fail(platform, -ENOENT,
				     "bpffs is not mounted: run \"mount -t bpf bpf %s\"",
				     CORELEND_BPFFS);
	maps = calloc(1, sizeof(*maps));
	if (!maps)
		return platform_fail(platform, -ENOMEM, "out of memory");
	error = load(platform, maps);
	if (error)
		kernel_maps_close(maps);
	else
		*result = maps;
	return error;
}

/**
 * kernel_maps_pin() - show the maps in bpffs
 * @platform: which holds the lease
 * @maps: open
 *
 * Return: 0 or a negative errno.
 */
int kernel_maps_pin(struct platform *platform, struct kernel_maps *maps)
{
	int error = pin(maps->program);

	maps->pinned = true;
	if (error)
		return platform_fail(platform, error, "cannot pin the maps (%s): make %s writable",
				     strerror(-error), CORELEND_MAP_DIRECTORY);
	return 0;
}

/**
 * kernel_maps_close() - unpin the maps and unload the program
 * @maps: if pinned, under a lease that is still held, or the pins might be the next agent's
 */
void kernel_maps_close(struct kernel_maps *maps)
{
	if (maps->pinned)
		unpin();
	maps_bpf__destroy(maps->program);
	free(maps);
}

/**
 * kernel_maps_last_descriptor() - say how high the descriptors of the program's links go
 * @maps: open
 *
 * Return: the highest of them.
 */
int kernel_maps_last_descriptor(const struct kernel_maps *maps)
{
	const struct bpf_object_skeleton *skeleton = maps->program->skeleton;
	int last = 0;

	for (int index = 0; index < skeleton->prog_cnt; index++)
		last = MAX(last, bpf_link__fd(*skeleton->progs[index].link));
	return last;
}

/**
 * kernel_maps_cpus() - look up all of "cpus"
 * @platform: for errors
 * @maps: open
 * @cpus: gets CORELEND_MAX_CPUS entries
 *
 * Return: one more than the highest online CPU, or a negative errno.
 */
int kernel_maps_cpus(struct platform *platform, const struct kernel_maps *maps,
		     struct corelend_cpu_sample *cpus)
{
	const struct bpf_map *map = maps->program->maps.cpus;
	uint32_t numbers[CORELEND_MAX_CPUS], count = bpf_map__max_entries(map), cursor;
	int error;

	memset(cpus, 0, CORELEND_MAX_CPUS * sizeof(*cpus));
	error = bpf_map_lookup_batch(bpf_map__fd(map), NULL, &cursor, numbers, cpus, &count, NULL);
	/* -ENOENT is the end of the map. */
	if (error && error != -ENOENT)
		return platform_fail(platform, error, "cannot read the maps: %s", strerror(-error));
	while (count && !cpus[count - 1].time_ns)
		count--;
	return count;
}

/**
 * kernel_maps_tasks() - look up a client's slots in "tasks"
 * @platform: for errors
 * @maps: open
 * @client: the client
 * @tasks: gets up to CORELEND_SLOTS entries
 *
 * Each is asked for by its key. A batch would visit every bucket, which for a few clients takes
 * longer than all the rest of a round.
 *
 * Return: how many, or a negative errno: -ENOSPC if its owner's quota has no room for them all.
 */
int kernel_maps_tasks(struct platform *platform, const struct kernel_maps *maps,
		      const struct platform_client *client, struct corelend_task_sample *tasks)
{
	int map = bpf_map__fd(maps->program->maps.tasks), error;
	struct corelend_task_key key = { .pid = client->pid };

	do
		error = bpf_map_lookup_elem(map, &key, &tasks[key.slot]);
	while (!error && ++key.slot < MIN(tasks->slots_used, CORELEND_SLOTS));
	if (error == -ENOENT && key.slot)
		return platform_fail(platform, -ENOSPC,
				     "its user's programs have more threads than can be sampled");
	if (error && error != -ENOENT)
		return platform_fail(platform, error, "cannot read the maps: %s", strerror(-error));
	return key.slot;
}

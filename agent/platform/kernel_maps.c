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

/* Where a client's slot is in the latest look-up. */
struct task_index {
	struct corelend_task_key key;
	uint32_t position;
};

/* The arrays hold the latest look-up of "tasks"; only as much as it fills is ever touched. */
struct kernel_maps {
	struct maps_bpf *program;
	bool pinned;
	uint32_t task_count;
	struct corelend_task_key keys[CORELEND_MAX_TASKS];
	struct corelend_task_sample samples[CORELEND_MAX_TASKS];
	struct task_index sorted[CORELEND_MAX_TASKS];
};

static const char *const pins[] = {
	CORELEND_MAP_DIRECTORY "/tasks",
	CORELEND_MAP_DIRECTORY "/cpus",
	CORELEND_MAP_DIRECTORY "/decisions",
};

static void unpin(void)
{
	for (size_t index = 0; index < sizeof(pins) / sizeof(*pins); index++)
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

/* Returns how many entries there are. */
static int look_up_all(const struct bpf_map *map, void *keys, void *values)
{
	uint32_t count = bpf_map__max_entries(map), cursor;
	int error = bpf_map_lookup_batch(bpf_map__fd(map), NULL, &cursor, keys, values, &count,
					 NULL);

	/* -ENOENT is the end of the map. */
	return error && error != -ENOENT ? error : (int)count;
}

static int compare_keys(const void *left, const void *right)
{
	const struct corelend_task_key *first = left, *second = right;

	if (first->pid != second->pid)
		return first->pid < second->pid ? -1 : 1;
	return (first->slot > second->slot) - (first->slot < second->slot);
}

/**
 * kernel_maps_read() - look up "cpus" and "tasks", each in one system call
 * @platform: for errors
 * @maps: keeps the tasks
 * @cpus: gets CORELEND_MAX_CPUS entries
 *
 * Return: one more than the highest online CPU, or a negative errno.
 */
int kernel_maps_read(struct platform *platform, struct kernel_maps *maps,
		     struct corelend_cpu_sample *cpus)
{
	uint32_t cpu_numbers[CORELEND_MAX_CPUS];
	int task_count, cpu_count;

	memset(cpus, 0, CORELEND_MAX_CPUS * sizeof(*cpus));
	maps->task_count = 0;
	cpu_count = look_up_all(maps->program->maps.cpus, cpu_numbers, cpus);
	task_count = look_up_all(maps->program->maps.tasks, maps->keys, maps->samples);
	if (cpu_count < 0 || task_count < 0)
		return platform_fail(platform, MIN(cpu_count, task_count),
				     "cannot read the maps: %s",
				     strerror(-MIN(cpu_count, task_count)));

	maps->task_count = task_count;
	for (int position = 0; position < task_count; position++)
		maps->sorted[position] = (struct task_index){ maps->keys[position], position };
	qsort(maps->sorted, task_count, sizeof(*maps->sorted), compare_keys);

	while (cpu_count && !cpus[cpu_count - 1].time_ns)
		cpu_count--;
	return cpu_count;
}

/**
 * kernel_maps_tasks() - copy a client's slots from the latest look-up
 * @platform: for errors
 * @maps: read since the client was attached
 * @client: the client
 * @tasks: gets up to CORELEND_SLOTS entries
 *
 * Return: how many, or -ENOSPC if its owner's ration has no room for all of them.
 */
int kernel_maps_tasks(struct platform *platform, const struct kernel_maps *maps,
		      const struct platform_client *client, struct corelend_task_sample *tasks)
{
	struct corelend_task_key key = { .pid = client->pid };
	const struct task_index *end = maps->sorted + maps->task_count;
	const struct task_index *next = bsearch(&key, maps->sorted, maps->task_count, sizeof(*next),
						compare_keys);

	for (; next && next < end && key.slot < CORELEND_SLOTS && !compare_keys(next, &key); next++)
		tasks[key.slot++] = maps->samples[next->position];
	if (key.slot && key.slot < tasks->slots_used)
		return platform_fail(platform, -ENOSPC,
				     "its user's programs have more threads than can be sampled");
	return key.slot;
}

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
	CORELEND_MAP_DIRECTORY "/sched",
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
	int error = 0;

	/* We hold the lease, so any pins there are a dead agent's. */
	unpin();
	if (mkdir(CORELEND_MAP_DIRECTORY, S_IRWXU) && errno != EEXIST)
		return -errno;
	for (size_t index = 0; !error && index < ARRAY_SIZE(pins); index++)
		error = bpf_map__pin(bpf_object__find_map_by_name(program->obj,
								  strrchr(pins[index], '/') + 1),
				     pins[index]);
	return error;
}

static void fit_to_cpus(struct maps_bpf *program, unsigned int cpus)
{
	unsigned int processes = MAX(cpus * CORELEND_PROCESSES_PER_CPU, CORELEND_MIN_PROCESSES);

	bpf_map__set_max_entries(program->maps.cpus, cpus);
	bpf_map__set_max_entries(program->maps.sched, processes);
	bpf_map__set_max_entries(program->maps.threads, processes);
	bpf_map__set_max_entries(program->maps.verdicts, processes);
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
		if (cpus > 0)
			fit_to_cpus(maps->program, MIN(cpus, CORELEND_MAX_CPUS));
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

/**
 * kernel_maps_process() - look a process up in "sched"
 * @maps: open
 * @pid: in the initial PID namespace
 * @sample: gets its entry
 *
 * Return: whether it has one.
 */
bool kernel_maps_process(const struct kernel_maps *maps, pid_t pid,
			 struct corelend_sched_sample *sample)
{
	return !bpf_map_lookup_elem(bpf_map__fd(maps->program->maps.sched), &pid, sample);
}

/**
 * kernel_maps_most_processes() - say how many entries "sched" can hold
 * @maps: open
 *
 * Return: that number.
 */
size_t kernel_maps_most_processes(const struct kernel_maps *maps)
{
	return bpf_map__max_entries(maps->program->maps.sched);
}

/**
 * kernel_maps_events() - give access to the ring of bpf/events.h
 * @maps: open
 *
 * Return: its descriptor, which @maps keeps.
 */
int kernel_maps_events(const struct kernel_maps *maps)
{
	return bpf_map__fd(maps->program->maps.events);
}

/**
 * kernel_maps_answer() - record the answer to a question, if its place is still remembered
 * @maps: open
 * @place: from the question
 * @verdict: the answer
 */
void kernel_maps_answer(const struct kernel_maps *maps, const struct code_place *place,
			const struct code_verdict *verdict)
{
	bpf_map_update_elem(bpf_map__fd(maps->program->maps.verdicts), place, verdict, BPF_EXIST);
}

// SPDX-License-Identifier: MIT
/*
 * The calls into libgomp that are watched: all that start a team of threads, and those that wait.
 * GOMP_teams_reg(), target regions and OpenACC start no thread on the host; the parallel regions
 * inside them come through here.
 */
#include <errno.h>
#include <stdlib.h>

#include "lib/omp/libgomp.h"
#include "lib/omp/region.h"
#include "lib/omp/waiting.h"

#define UNWRAP(...) __VA_ARGS__

#define TEAM_PARAMETERS void (*code)(void *), void *data, unsigned int threads
#define TEAM_ARGUMENTS(region) (region).given.code, (region).given.data, (region).given.threads
#define REGION(...)                                           \
	{                                                     \
		.asked = { code, data, threads }, __VA_ARGS__ \
	}

/* Each shape is what follows the team's parameters: declared, passed on, and told to the region. */
#define PLAIN (), (), ()
#define SECTIONS (, unsigned int count), (, count), (.sections = count)
#define LOOP                                                       \
	(, long start, long end, long step), (, start, end, step), \
		(.iterations = count_iterations(start, end, step))
#define CHUNKED_LOOP                                                                  \
	(, long start, long end, long step, long chunk), (, start, end, step, chunk), \
		(.iterations = count_iterations(start, end, step))

/* These run the whole region. */
#define FOR_EACH_WHOLE(DO)                                        \
	DO(GOMP_parallel, PLAIN)                                  \
	DO(GOMP_parallel_sections, SECTIONS)                      \
	DO(GOMP_parallel_loop_static, CHUNKED_LOOP)               \
	DO(GOMP_parallel_loop_dynamic, CHUNKED_LOOP)              \
	DO(GOMP_parallel_loop_guided, CHUNKED_LOOP)               \
	DO(GOMP_parallel_loop_nonmonotonic_dynamic, CHUNKED_LOOP) \
	DO(GOMP_parallel_loop_nonmonotonic_guided, CHUNKED_LOOP)  \
	DO(GOMP_parallel_loop_runtime, LOOP)                      \
	DO(GOMP_parallel_loop_nonmonotonic_runtime, LOOP)         \
	DO(GOMP_parallel_loop_maybe_nonmonotonic_runtime, LOOP)

/* Before GCC 4.9: these start the team, and the caller does its part and calls GOMP_parallel_end(). */
#define FOR_EACH_OPENING(DO)                               \
	DO(GOMP_parallel_start, PLAIN)                     \
	DO(GOMP_parallel_sections_start, SECTIONS)         \
	DO(GOMP_parallel_loop_static_start, CHUNKED_LOOP)  \
	DO(GOMP_parallel_loop_dynamic_start, CHUNKED_LOOP) \
	DO(GOMP_parallel_loop_guided_start, CHUNKED_LOOP)  \
	DO(GOMP_parallel_loop_runtime_start, LOOP)

#define FOR_EACH_BARRIER(DO)           \
	DO(GOMP_barrier, void)         \
	DO(GOMP_loop_end, void)        \
	DO(GOMP_sections_end, void)    \
	DO(GOMP_barrier_cancel, bool)  \
	DO(GOMP_loop_end_cancel, bool) \
	DO(GOMP_sections_end_cancel, bool)

/* In these a thread waits for others by itself. Locks are left out, since most are taken at once. */
#define FOR_EACH_LONE_WAIT(DO)       \
	DO(GOMP_taskwait, void)      \
	DO(GOMP_taskgroup_end, void) \
	DO(GOMP_ordered_start, void)

/* These print the spin count. */
#define FOR_EACH_DISPLAY(DO)               \
	DO(omp_display_env, int)           \
	DO(omp_display_env_, const void *) \
	DO(omp_display_env_8_, const void *)

struct open_region {
	struct region region;
	int level;
	struct open_region *outer;
};

static __thread struct open_region *innermost;

static unsigned long count_iterations(long start, long end, long step)
{
	if (step > 0 && end > start)
		return ((unsigned long)end - start - 1) / step + 1;
	if (step < 0 && end < start)
		return ((unsigned long)start - end - 1) / -(unsigned long)step + 1;
	return 0;
}

/* Returns the region as begun. Without memory for it, the team starts as the program asked. */
static const struct region *open_region(struct region *wanted)
{
	struct open_region *open = malloc(sizeof(*open));

	wanted->given = wanted->asked;
	if (!open)
		return wanted;
	*open = (struct open_region){ *wanted, libgomp.get_level() + 1, innermost };
	innermost = open;
	region_begin(&open->region);
	return &open->region;
}

#define DEFINE_WHOLE(name, shape) DEFINE_WHOLE_AS(name, shape)
#define DEFINE_WHOLE_AS(name, parameters, arguments, facts)                                \
	static void (*real_##name)(TEAM_PARAMETERS UNWRAP parameters, unsigned int flags); \
	static void hook_##name(TEAM_PARAMETERS UNWRAP parameters, unsigned int flags)     \
	{                                                                                  \
		struct region region = REGION facts;                                       \
                                                                                           \
		region_begin(&region);                                                     \
		real_##name(TEAM_ARGUMENTS(region) UNWRAP arguments, flags);               \
		region_end(&region);                                                       \
	}
FOR_EACH_WHOLE(DEFINE_WHOLE)

#define DEFINE_OPENING(name, shape) DEFINE_OPENING_AS(name, shape)
#define DEFINE_OPENING_AS(name, parameters, arguments, facts)          \
	static void (*real_##name)(TEAM_PARAMETERS UNWRAP parameters); \
	static void hook_##name(TEAM_PARAMETERS UNWRAP parameters)     \
	{                                                              \
		struct region wanted = REGION facts;                   \
		const struct region *region = open_region(&wanted);    \
                                                                       \
		real_##name(TEAM_ARGUMENTS(*region) UNWRAP arguments); \
		if (region->overrides)                                 \
			libgomp.set_dynamic(true);                     \
	}
FOR_EACH_OPENING(DEFINE_OPENING)

static void (*real_GOMP_parallel_end)(void);
static void hook_GOMP_parallel_end(void)
{
	struct open_region *open = innermost;
	bool is_ours = open && open->level == libgomp.get_level();

	real_GOMP_parallel_end();
	if (!is_ours)
		return;
	innermost = open->outer;
	region_end(&open->region);
	free(open);
}

static unsigned int (*real_GOMP_parallel_reductions)(TEAM_PARAMETERS, unsigned int flags);
static unsigned int hook_GOMP_parallel_reductions(TEAM_PARAMETERS, unsigned int flags)
{
	struct region region = REGION(.reductions = *(void **)data);
	unsigned int size;

	region_begin(&region);
	size = real_GOMP_parallel_reductions(TEAM_ARGUMENTS(region), flags);
	region_end(&region);
	return size;
}

#define DEFINE_WAIT(name, type, is_barrier) \
	static type (*real_##name)(void);   \
	static type hook_##name(void)       \
	{                                   \
		region_at_wait(is_barrier); \
		return real_##name();       \
	}
#define DEFINE_BARRIER(name, type) DEFINE_WAIT(name, type, true)
#define DEFINE_LONE_WAIT(name, type) DEFINE_WAIT(name, type, false)
FOR_EACH_BARRIER(DEFINE_BARRIER)
FOR_EACH_LONE_WAIT(DEFINE_LONE_WAIT)

/* The next region or barrier has the threads sleep again. */
#define DEFINE_DISPLAY(name, type)                \
	static void (*real_##name)(type verbose); \
	static void hook_##name(type verbose)     \
	{                                         \
		waiting_set(false);               \
		real_##name(verbose);             \
	}
FOR_EACH_DISPLAY(DEFINE_DISPLAY)

#define DIVERT(name, ...) libgomp_divert(#name, hook_##name, (void **)&real_##name);

/* With no agent nothing is diverted, and a call costs one jump more than it would. */
__attribute__((constructor)) static void prepare_entries(void)
{
	int saved_errno = errno;

	if (regions_prepare()) {
		FOR_EACH_WHOLE(DIVERT)
		FOR_EACH_OPENING(DIVERT)
		FOR_EACH_BARRIER(DIVERT)
		FOR_EACH_LONE_WAIT(DIVERT)
		FOR_EACH_DISPLAY(DIVERT)
		DIVERT(GOMP_parallel_end)
		DIVERT(GOMP_parallel_reductions)
	}
	errno = saved_errno;
}

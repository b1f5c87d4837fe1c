// SPDX-License-Identifier: MIT
/*
 * Lloyd's k-means in integers. An operation finds a point's nearest centre, outside transactions,
 * and adds the point to that cluster in one. Threads meet at a barrier after each pass, and
 * --operations is rounded up to whole passes.
 */
#include <pthread.h>

#include "tools/workloads/tm/harness.h"

#define DIMENSIONS 8
#define COORDINATE_RANGE 4096

struct point {
	int64_t at[DIMENSIONS];
};

struct cluster {
	struct point sum;
	int64_t members;
} __attribute__((aligned(64)));

static uint64_t point_count = 16384;
static uint64_t cluster_count = 256;

static struct point *points, *centres, sum_of_points;
static struct cluster *clusters;
static pthread_barrier_t pass_end;
static uint64_t passes;
static bool finished;

static void prepare(struct worker *workers)
{
	points = allocate(point_count, sizeof(*points));
	centres = allocate(cluster_count, sizeof(*centres));
	clusters = allocate(cluster_count, sizeof(*clusters));
	for (uint64_t index = 0; index < point_count; index++) {
		for (int axis = 0; axis < DIMENSIONS; axis++) {
			points[index].at[axis] = random_below(workers, COORDINATE_RANGE);
			sum_of_points.at[axis] += points[index].at[axis];
		}
	}
	for (uint64_t index = 0; index < cluster_count; index++)
		centres[index] = points[random_below(workers, point_count)];
	pthread_barrier_init(&pass_end, NULL, thread_count);
}

static struct cluster *nearest_cluster(const struct point *point)
{
	int64_t least = INT64_MAX;
	uint64_t nearest = 0;

	for (uint64_t index = 0; index < cluster_count; index++) {
		int64_t distance = 0;

		for (int axis = 0; axis < DIMENSIONS; axis++) {
			int64_t offset = point->at[axis] - centres[index].at[axis];

			distance += offset * offset;
		}
		if (distance < least) {
			least = distance;
			nearest = index;
		}
	}
	return &clusters[nearest];
}

static one_site void join(struct cluster *cluster, const struct point *point)
{
	__transaction_atomic
	{
		for (int axis = 0; axis < DIMENSIONS; axis++)
			cluster->sum.at[axis] += point->at[axis];
		cluster->members++;
	}
}

static void move_centres(void)
{
	struct point missing = sum_of_points;
	uint64_t members = 0;

	for (uint64_t index = 0; index < cluster_count; index++) {
		struct cluster *cluster = &clusters[index];

		for (int axis = 0; axis < DIMENSIONS && cluster->members; axis++) {
			centres[index].at[axis] = cluster->sum.at[axis] / cluster->members;
			missing.at[axis] -= cluster->sum.at[axis];
		}
		members += cluster->members;
		*cluster = (struct cluster){ 0 };
	}
	require(members == point_count, "a point is not in exactly one cluster");
	for (int axis = 0; axis < DIMENSIONS; axis++)
		require(!missing.at[axis], "the clusters do not add up to the points");
	finished = ++passes * point_count >= operation_count || stopping();
}

static void work(struct worker *worker)
{
	while (!finished) {
		for (uint64_t index = worker->index; index < point_count; index += thread_count) {
			join(nearest_cluster(&points[index]), &points[index]);
			worker->done++;
		}
		pthread_barrier_wait(&pass_end);
		if (!worker->index)
			move_centres();
		pthread_barrier_wait(&pass_end);
	}
}

static uint64_t verify(const struct worker *total)
{
	uint64_t result = 0;

	for (uint64_t index = 0; index < cluster_count; index++) {
		for (int axis = 0; axis < DIMENSIONS; axis++)
			result = scramble(result + centres[index].at[axis]);
	}
	return result;
}

static const struct parameter parameters[] = {
	{ "points", &point_count, 1, 1 << 24, "points" },
	{ "clusters", &cluster_count, 1, 1 << 16, "clusters" },
	{ 0 },
};

const struct workload workload = { parameters, prepare, work, verify };

// SPDX-License-Identifier: MIT
/* A path tracer: matt spheres under a bright sky. Each row seeds its own random numbers. */
#include <math.h>

#include "tools/workloads/loops/digest.h"
#include "tools/workloads/serial/random.h"

#define WIDTH 640
#define HEIGHT (480 * SCALE)
#define SAMPLES 16
#define BOUNCES 8

struct vector {
	double x, y, z;
};

static const struct sphere {
	struct vector centre;
	double radius, albedo;
} spheres[] = {
	{ { 0, -1001, 5 }, 1000, 0.6 }, { { 0, 0, 5 }, 1, 0.8 },  { { -2.1, 0, 6 }, 1, 0.3 },
	{ { 1.6, -0.5, 4 }, 0.5, 0.9 }, { { 2, 2, 10 }, 3, 0.5 }, { { -0.8, -0.7, 3 }, 0.3, 0.7 },
};

static double image[HEIGHT][WIDTH];

static double dot(struct vector a, struct vector b)
{
	return a.x * b.x + a.y * b.y + a.z * b.z;
}

static struct vector along(struct vector from, struct vector way, double times)
{
	return (struct vector){ from.x + way.x * times, from.y + way.y * times,
				from.z + way.z * times };
}

static struct vector unit(struct vector way)
{
	return along((struct vector){ 0 }, way, 1 / sqrt(dot(way, way)));
}

static struct vector any_way(uint64_t *state)
{
	double height = 2 * uniform(state) - 1, angle = 2 * M_PI * uniform(state);
	double radius = sqrt(1 - height * height);

	return (struct vector){ radius * cos(angle), height, radius * sin(angle) };
}

static double brightness(struct vector from, struct vector way, int bounces, uint64_t *state)
{
	const struct sphere *hit = NULL;
	double nearest = INFINITY;

	for (size_t index = 0; index < sizeof(spheres) / sizeof(*spheres); index++) {
		const struct sphere *sphere = &spheres[index];
		struct vector offset = along(sphere->centre, from, -1);
		double middle = dot(offset, way);
		double square = middle * middle - dot(offset, offset) + pow(sphere->radius, 2);
		double distance = square > 0 ? middle - sqrt(square) : 0;

		if (distance > 1e-6 && distance < nearest) {
			nearest = distance;
			hit = sphere;
		}
	}
	if (!hit)
		return 0.6 + 0.4 * way.y;
	if (!bounces)
		return 0;
	from = along(from, way, nearest);
	way = unit(along(unit(along(from, hit->centre, -1)), any_way(state), 1));
	return hit->albedo * brightness(from, way, bounces - 1, state);
}

int main(void)
{
#pragma omp parallel for schedule(dynamic)
	for (int row = 0; row < HEIGHT; row++) {
		uint64_t state = seeded(row);

		for (int column = 0; column < WIDTH; column++) {
			for (int sample = 0; sample < SAMPLES; sample++) {
				struct vector eye = { 0 }, way = { .z = WIDTH };

				way.x = column + uniform(&state) - WIDTH / 2.0;
				way.y = HEIGHT / 2.0 - row - uniform(&state);
				image[row][column] += brightness(eye, unit(way), BOUNCES, &state);
			}
		}
	}
	print_digest(image, sizeof(image));
	return 0;
}

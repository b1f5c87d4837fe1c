// SPDX-License-Identifier: MIT
/* Bodies under gravity. Each time step needs the one before, and takes a few milliseconds. */
#include <math.h>

#include "tools/workloads/loops/digest.h"
#include "tools/workloads/serial/random.h"

#define BODIES 1000
#define STEPS 250
#define TIME_STEP 1e-3
#define SOFTENING 1e-4

static struct body {
	double x, y, z, vx, vy, vz, mass;
} bodies[BODIES];

static void accelerate(void)
{
	for (int i = 0; i < BODIES; i++) {
		double ax = 0, ay = 0, az = 0;

		for (int j = 0; j < BODIES; j++) {
			double dx = bodies[j].x - bodies[i].x;
			double dy = bodies[j].y - bodies[i].y;
			double dz = bodies[j].z - bodies[i].z;
			double square = dx * dx + dy * dy + dz * dz + SOFTENING;
			double pull = bodies[j].mass / (square * sqrt(square));

			ax += pull * dx;
			ay += pull * dy;
			az += pull * dz;
		}
		bodies[i].vx += ax * TIME_STEP;
		bodies[i].vy += ay * TIME_STEP;
		bodies[i].vz += az * TIME_STEP;
	}
}

static void move(void)
{
	for (int i = 0; i < BODIES; i++) {
		bodies[i].x += bodies[i].vx * TIME_STEP;
		bodies[i].y += bodies[i].vy * TIME_STEP;
		bodies[i].z += bodies[i].vz * TIME_STEP;
	}
}

int main(void)
{
	uint64_t state = seeded(1);

	for (int i = 0; i < BODIES; i++) {
		bodies[i].x = uniform(&state);
		bodies[i].y = uniform(&state);
		bodies[i].z = uniform(&state);
		bodies[i].mass = uniform(&state) / BODIES;
	}
	for (int step = 0; step < STEPS; step++) {
		accelerate();
		move();
	}
	print_digest(bodies, sizeof(bodies));
	return 0;
}

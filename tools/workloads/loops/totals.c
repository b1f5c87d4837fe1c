// SPDX-License-Identifier: MIT
/* Fires shots at many angles through air that thins with height, and sums up where they land. */
#include <math.h>
#include <stdio.h>

#define SHOTS 20000
#define SPEED 300.0
#define GRAVITY 9.81
#define TIME_STEP 0.02
#define TARGET 2000.0

static double range_of(double angle, int *steps)
{
	double x = 0, y = 0, vx = SPEED * cos(angle), vy = SPEED * sin(angle);

	for (*steps = 0; y >= 0; ++*steps) {
		double drag = 5e-4 * exp(-y / 8500) * hypot(vx, vy);

		vx -= drag * vx * TIME_STEP;
		vy -= (drag * vy + GRAVITY) * TIME_STEP;
		x += vx * TIME_STEP;
		y += vy * TIME_STEP;
	}
	return x;
}

int main(void)
{
	double sum = 0, longest = 0;
	int beyond = 0, best = 0;
	long all_steps = 0;

	for (int shot = 0; shot < SHOTS; shot++) {
		int steps;
		double range = range_of(M_PI_2 * shot / SHOTS, &steps);

		if (range > TARGET)
			beyond++;
		all_steps += steps;
		sum += range;
		if (range > longest) {
			longest = range;
			best = shot;
		}
	}
	printf("%d shots passed the target, in %ld steps\n", beyond, all_steps);
	printf("mean range %.17g, longest %.17g by shot %d\n", sum / SHOTS, longest, best);
	return 0;
}

/* SPDX-License-Identifier: MIT */
/* How fast a program has been measured to run on how many cores, and so what one more is worth. */
#ifndef CORELEND_COMMON_LEARN_GAIN_H
#define CORELEND_COMMON_LEARN_GAIN_H

/* A search tries 1, 2, 3, 4, 6, 8 ... threads, which makes twenty counts up to 1,024. */
#define GAIN_POINTS 24

/* Zeroed, nothing is measured. The points are in order of cores. */
struct gain_curve {
	unsigned int count;
	struct gain_point {
		unsigned int cores;
		float rate;
	} points[GAIN_POINTS];
};

/* Notes a rate, in any one unit. Of several for as many cores, the best stands. */
void gain_record(struct gain_curve *curve, unsigned int cores, double rate);

/* The rate on @cores, of a curve that has a point. */
double gain_speed_on(const struct gain_curve *curve, unsigned int cores);

/* By what share of its speed on @cores the program gains for each further one; 0 if hardly any. */
double gain_of_next(const struct gain_curve *curve, unsigned int cores);

#endif

/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_BASE_UNITS_H
#define CORELEND_BASE_UNITS_H

/* Times are in nanoseconds unless their name says otherwise. */
#define MICROSECOND 1000ULL
#define MILLISECOND 1000000ULL
#define SECOND 1000000000ULL

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

#endif

/* SPDX-License-Identifier: MIT */
/* A controller that asks for two CPUs, and lets a client run as many threads as it is granted. */
#ifndef CORELEND_TESTS_TOY_H
#define CORELEND_TESTS_TOY_H

#include "agent/controller.h"

/* An id that no runtime has. */
#define TOY_SECTION 1000
#define TOY_VERSION 1

/* The program writes @work, and the controller copies it to @seen. */
struct toy_section {
	uint32_t work, seen;
};

extern const struct controller_ops toy_controller;

#endif

/* SPDX-License-Identifier: MIT */
/* What corelend_freeze() makes, which the trace's observer must recognise too. */
#ifndef CORELEND_BASE_FROZEN_COPY_H
#define CORELEND_BASE_FROZEN_COPY_H

#include <stddef.h>

/* A private, read-only mapping of @bytes in all. */
struct frozen_copy {
	size_t bytes;
	char data[] __attribute__((aligned(64)));
};

#endif

/* SPDX-License-Identifier: MIT */
/* Memory for the runtime, away from the program's heap and from the holes in its mappings. */
#ifndef CORELEND_SPECULATE_PARENT_PRIVATE_MMAP_H
#define CORELEND_SPECULATE_PARENT_PRIVATE_MMAP_H

#include <stddef.h>

/* Returns private zeroes, which cost nothing until they are touched, or NULL. */
void *private_mmap(size_t size, int protection);

/* The same for memory that will all be written, so that the kernel may refuse a hopeless size. */
void *private_mmap_reserved(size_t size);

void private_munmap(const void *memory, size_t size);

#endif

/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_WORKLOADS_LOOPS_DIGEST_H
#define CORELEND_WORKLOADS_LOOPS_DIGEST_H

#include <stdio.h>
#include <string.h>

/* How many times as much work a program does. */
#ifndef SCALE
#define SCALE 1
#endif

/* Prints a hash of whole words, which a change in any one bit alters. */
static inline void print_digest(const void *data, size_t bytes)
{
	unsigned long digest = 0, word;

	for (size_t offset = 0; offset + sizeof(word) <= bytes; offset += sizeof(word)) {
		memcpy(&word, (const char *)data + offset, sizeof(word));
		digest = (digest ^ word) * 0x9e3779b97f4a7c15UL;
		digest ^= digest >> 32;
	}
	printf("%016lx\n", digest);
}

#endif

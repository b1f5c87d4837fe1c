/* SPDX-License-Identifier: MIT */
/* FNV-1a, to make short names of long ones. */
#ifndef CORELEND_COMMON_HASH_H
#define CORELEND_COMMON_HASH_H

#include <stdint.h>

#define HASH_START UINT64_C(0xcbf29ce484222325)

static inline uint64_t hash_text(uint64_t hash, const char *text)
{
	for (; *text; text++)
		hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
	return hash;
}

#endif

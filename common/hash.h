/* SPDX-License-Identifier: MIT */
/* FNV-1a, to make short names of long ones. */
#ifndef CORELEND_COMMON_HASH_H
#define CORELEND_COMMON_HASH_H

#include <stdint.h>
#include <string.h>

#define HASH_START UINT64_C(0xcbf29ce484222325)
#define HASH_PRIME UINT64_C(0x100000001b3)

static inline uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
	for (size_t index = 0; index < size; index++)
		hash = (hash ^ ((const uint8_t *)bytes)[index]) * HASH_PRIME;
	return hash;
}

static inline uint64_t hash_text(uint64_t hash, const char *text)
{
	return hash_bytes(hash, text, strlen(text));
}

#endif

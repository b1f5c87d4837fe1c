// SPDX-License-Identifier: MIT
/*
 * The typed barriers of the ABI, and its memcpy(), memmove() and memset().
 *
 * The forms that promise an earlier access (after read, after write, for write) are aliases of
 * the plain ones. GCC emits "after write" for places that it has only read "for write".
 */
#include <immintrin.h>
#include <string.h>

#include "lib/tm/abi.h"
#include "lib/tm/access.h"
#include "lib/tm/norec.h"
#include "lib/tm/orec.h"

/* Bytes that a copy moves at a time, through the stack. */
#define CHUNK 256

static never_inlined uint64_t read_slowly(const void *address, unsigned int size)
{
	uint64_t value = 0;

	if (tm_subword_size(address, size) == size)
		return tm_read_subword(tm_self, address, size);
	tm_read_range(tm_self, &value, address, size);
	return value;
}

static always_inlined uint64_t read_scalar(const void *address, unsigned int size)
{
	struct tm_thread *self = tm_self;
	bool aligned = (uintptr_t)address % size == 0;
	uint64_t value;

	if (likely(self->access == TM_BY_VERSION)) {
		if (likely(aligned && tm_orec_try_read(self, address, size, &value)))
			return value;
	} else if (self->access == TM_DIRECT) {
		self->sampler.footprint += (uintptr_t)address;
		return tm_subword_load(address, size);
	} else if (self->access == TM_BY_VALUE) {
		if (likely(aligned && tm_norec_try_read(self, address, size, &value)))
			return value;
	}
	return read_slowly(address, size);
}

static never_inlined void write_unaligned(void *address, uint64_t value, unsigned int size)
{
	tm_write_range(tm_self, address, &value, size);
}

static always_inlined void write_scalar(void *address, uint64_t value, unsigned int size)
{
	struct tm_thread *self = tm_self;

	if (self->access == TM_DIRECT) {
		tm_note_direct_write(self, address, size);
		tm_subword_store(address, value, size);
	} else if (likely((uintptr_t)address % size == 0)) {
		tm_write_subword(self, address, value, size);
	} else {
		write_unaligned(address, value, size);
	}
}

static always_inlined void read_object(void *object, const void *address, size_t size)
{
	if (size <= TM_WORD) {
		uint64_t value = read_scalar(address, size);

		memcpy(object, &value, size);
	} else {
		tm_read_range(tm_self, object, address, size);
	}
}

static always_inlined void write_object(void *address, const void *object, size_t size)
{
	if (size <= TM_WORD) {
		uint64_t value = 0;

		memcpy(&value, object, size);
		write_scalar(address, value, size);
	} else {
		tm_write_range(tm_self, address, object, size);
	}
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names, types and attributes */
#define ALIAS(name, target) TM_EXPORT extern __typeof__(target) name __attribute__((alias(#target)))

#define BARRIERS(suffix, type, attributes)                                   \
	TM_EXPORT attributes type _ITM_R##suffix(const void *address);       \
	TM_EXPORT attributes void _ITM_W##suffix(void *address, type value); \
	TM_EXPORT void _ITM_L##suffix(const void *address);                  \
	attributes type _ITM_R##suffix(const void *address)                  \
	{                                                                    \
		type value;                                                  \
                                                                             \
		read_object(&value, address, sizeof(value));                 \
		return value;                                                \
	}                                                                    \
	attributes void _ITM_W##suffix(void *address, type value)            \
	{                                                                    \
		write_object(address, &value, sizeof(value));                \
	}                                                                    \
	void _ITM_L##suffix(const void *address)                             \
	{                                                                    \
		tm_remember_range(tm_self, address, sizeof(type));           \
	}                                                                    \
	ALIAS(_ITM_RaR##suffix, _ITM_R##suffix);                             \
	ALIAS(_ITM_RaW##suffix, _ITM_R##suffix);                             \
	ALIAS(_ITM_RfW##suffix, _ITM_R##suffix);                             \
	ALIAS(_ITM_WaR##suffix, _ITM_W##suffix);                             \
	ALIAS(_ITM_WaW##suffix, _ITM_W##suffix)
/* NOLINTEND(bugprone-macro-parentheses) */

BARRIERS(U1, uint8_t, );
BARRIERS(U2, uint16_t, );
BARRIERS(U4, uint32_t, cache_aligned);
BARRIERS(U8, uint64_t, cache_aligned);
BARRIERS(F, float, );
BARRIERS(D, double, );
BARRIERS(E, long double, );
BARRIERS(CF, float _Complex, );
BARRIERS(CD, double _Complex, );
BARRIERS(CE, long double _Complex, );
BARRIERS(M64, __m64, );
BARRIERS(M128, __m128, );
BARRIERS(M256, __m256, __attribute__((target("avx"))));

TM_EXPORT void _ITM_LB(const void *address, size_t size);
TM_EXPORT void *_ITM_memmoveRnWt(void *to, const void *from, size_t size);
TM_EXPORT void *_ITM_memmoveRtWn(void *to, const void *from, size_t size);
TM_EXPORT void *_ITM_memmoveRtWt(void *to, const void *from, size_t size);
TM_EXPORT void *_ITM_memsetW(void *to, int byte, size_t size);

void _ITM_LB(const void *address, size_t size)
{
	tm_remember_range(tm_self, address, size);
}

/* The ABI has these return nothing, but GCC may use their result as it would memcpy()'s. */
void *_ITM_memmoveRnWt(void *to, const void *from, size_t size)
{
	if (size)
		tm_write_range(tm_self, to, from, size);
	return to;
}

void *_ITM_memmoveRtWn(void *to, const void *from, size_t size)
{
	if (size)
		tm_read_range(tm_self, to, from, size);
	return to;
}

void *_ITM_memmoveRtWt(void *to, const void *from, size_t size)
{
	bool backwards = (uintptr_t)to - (uintptr_t)from < size;
	char buffer[CHUNK];

	for (size_t left = size, chunk; left; left -= chunk) {
		size_t offset;

		chunk = left < CHUNK ? left : CHUNK;
		offset = backwards ? left - chunk : size - left;
		tm_read_range(tm_self, buffer, (const char *)from + offset, chunk);
		tm_write_range(tm_self, (char *)to + offset, buffer, chunk);
	}
	return to;
}

void *_ITM_memsetW(void *to, int byte, size_t size)
{
	char buffer[CHUNK];

	memset(buffer, byte, size < CHUNK ? size : CHUNK);
	for (size_t done = 0; done < size; done += CHUNK)
		tm_write_range(tm_self, (char *)to + done, buffer,
			       size - done < CHUNK ? size - done : CHUNK);
	return to;
}

#define COPIES(form, target)                            \
	ALIAS(_ITM_memcpy##form, _ITM_memmove##target); \
	ALIAS(_ITM_memmove##form, _ITM_memmove##target)

ALIAS(_ITM_memcpyRnWt, _ITM_memmoveRnWt);
COPIES(RnWtaR, RnWt);
COPIES(RnWtaW, RnWt);
ALIAS(_ITM_memcpyRtWn, _ITM_memmoveRtWn);
COPIES(RtaRWn, RtWn);
COPIES(RtaWWn, RtWn);
ALIAS(_ITM_memcpyRtWt, _ITM_memmoveRtWt);
COPIES(RtWtaR, RtWt);
COPIES(RtWtaW, RtWt);
COPIES(RtaRWt, RtWt);
COPIES(RtaRWtaR, RtWt);
COPIES(RtaRWtaW, RtWt);
COPIES(RtaWWt, RtWt);
COPIES(RtaWWtaR, RtWt);
COPIES(RtaWWtaW, RtWt);
ALIAS(_ITM_memsetWaR, _ITM_memsetW);
ALIAS(_ITM_memsetWaW, _ITM_memsetW);

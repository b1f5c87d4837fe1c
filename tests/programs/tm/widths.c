// SPDX-License-Identifier: MIT
/* Every width and alignment of access, and block operations, against a plain model of memory. */
#include <complex.h>
#include <immintrin.h>
#include <string.h>

#include "tests/programs/tm/check.h"

#define AREA 1024
#define HUGE_SIZE (16 << 20)

#define ABI __attribute__((transaction_pure))
ABI void _ITM_memmoveRtWt(void *to, const void *from, size_t size);
ABI void _ITM_memcpyRtWn(void *to, const void *from, size_t size);
ABI void _ITM_memsetW(void *to, int byte, size_t size);

static _Alignas(64) unsigned char area[AREA], model[AREA], committed[AREA];
static unsigned int seed = 1;

/* Copies one value within the area through the barriers of its type. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and attributes */
#define COPIER(suffix, type, attributes)                                 \
	ABI type _ITM_R##suffix(const void *address);                    \
	ABI void _ITM_WaW##suffix(void *address, type value);            \
	attributes static void copy_##suffix(void *to, const void *from) \
	{                                                                \
		_ITM_WaW##suffix(to, _ITM_R##suffix(from));              \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

COPIER(U1, uint8_t, )
COPIER(U2, uint16_t, )
COPIER(U4, uint32_t, )
COPIER(U8, uint64_t, )
COPIER(F, float, )
COPIER(D, double, )
COPIER(CF, float complex, )
COPIER(CD, double complex, )
COPIER(M64, __m64, )
COPIER(M128, __m128, )
COPIER(M256, __m256, __attribute__((target("avx"))))

static const struct {
	void (*copy)(void *to, const void *from);
	size_t size;
} copiers[] = {
	{ copy_U1, 1 },	 { copy_U2, 2 },    { copy_U4, 4 },    { copy_U8, 8 },
	{ copy_F, 4 },	 { copy_D, 8 },	    { copy_CF, 8 },    { copy_CD, 16 },
	{ copy_M64, 8 }, { copy_M128, 16 }, { copy_M256, 32 },
};

static void step(unsigned int *state)
{
	size_t usable = sizeof(copiers) / sizeof(*copiers) - !__builtin_cpu_supports("avx");
	size_t to = rand_r(state) % (AREA / 2), from = rand_r(state) % (AREA / 2);
	size_t size = rand_r(state) % (AREA / 2), kind = rand_r(state) % (usable + 2);

	if (kind < usable) {
		copiers[kind].copy(area + to, area + from);
		memmove(model + to, model + from, copiers[kind].size);
	} else if (kind == usable) {
		_ITM_memmoveRtWt(area + to, area + from, size);
		memmove(model + to, model + from, size);
	} else {
		_ITM_memsetW(area + to, (int)from, size % 20);
		memset(model + to, (int)from, size % 20);
	}
}

/* Begins from the same state at each attempt. */
pure static void take_steps(unsigned int state)
{
	unsigned char seen[AREA];

	memcpy(model, committed, AREA);
	for (int count = 1 + rand_r(&state) % 12; count; count--)
		step(&state);
	_ITM_memcpyRtWn(seen, area, AREA);
	check(!memcmp(seen, model, AREA));
}

static void random_accesses(bool cancel)
{
	unsigned int state = rand_r(&seed);

	for (int index = 0; index < AREA; index++)
		committed[index] = area[index] = rand_r(&seed);
	__transaction_atomic
	{
		take_steps(state);
		if (cancel)
			__transaction_cancel;
	}
	check(!memcmp(area, cancel ? committed : model, AREA));
}

long double extended = 1;
long double complex extended_pair = 1 + 2 * I;

/* Their padding does not pass through the x87's registers, so they are compared as numbers. */
__attribute__((noipa)) static void extended_precision(bool cancel)
{
	__transaction_atomic
	{
		extended += 0x1p-60L;
		extended_pair += extended_pair;
		if (cancel)
			__transaction_cancel;
	}
}

__attribute__((noipa)) static void copy_huge(char *to, const char *from, bool cancel)
{
	__transaction_atomic
	{
		memcpy(to, from, HUGE_SIZE);
		if (cancel)
			__transaction_cancel;
	}
}

static void huge_copy(void)
{
	static char from[HUGE_SIZE], to[HUGE_SIZE];

	for (size_t index = 0; index < HUGE_SIZE; index++)
		from[index] = (char)(index % 251);
	copy_huge(to, from, true);
	check(!to[0] && !memcmp(to, to + 1, HUGE_SIZE - 1));
	copy_huge(to, from, false);
	check(!memcmp(to, from, HUGE_SIZE));
}

static unsigned char neighbours[8] __attribute__((aligned(8)));

__attribute__((noipa)) static void bump(unsigned char *byte, bool cancel)
{
	__transaction_atomic
	{
		++*byte;
		if (cancel)
			__transaction_cancel;
	}
}

/* Neither a write-back nor a rollback may touch the rest of a word. */
static void *bump_own_byte(void *number)
{
	unsigned char *byte = &neighbours[(uintptr_t)number];

	for (int round = 0; round < 20000; round++) {
		if ((uintptr_t)number % 2) {
			++*(volatile unsigned char *)byte;
		} else {
			bump(byte, true);
			bump(byte, false);
		}
		check(*(volatile unsigned char *)byte == (unsigned char)(round + 1));
	}
	return NULL;
}

int main(void)
{
	for (int round = 0; round < 2000; round++)
		random_accesses(round % 3 == 0);
	extended_precision(true);
	extended_precision(false);
	check(extended == 1 + 0x1p-60L && extended_pair == 2 + 4 * I);
	huge_copy();
	run_threads(bump_own_byte, 4);
	return 0;
}

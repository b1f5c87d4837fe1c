/* SPDX-License-Identifier: MIT */
/*
 * System calls, copies and stack switches on x86-64, without libc. A worker has no libc of its
 * own, and in the program these leave errno alone and are neither intercepted nor cancellable.
 */
#ifndef CORELEND_BASE_ARCH_X86_64_H
#define CORELEND_BASE_ARCH_X86_64_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

#include "lib/base/units.h"

#pragma GCC visibility push(hidden)

#define PAGE_BYTES 4096UL
#define PAGE_WORDS (PAGE_BYTES / 8)
#define KIB (1UL << 10)
#define MIB (1UL << 20)

#define PAGE_ALIGNED __attribute__((aligned(PAGE_BYTES)))

typedef uint64_t __attribute__((may_alias)) memory_word;

struct page {
	memory_word words[PAGE_WORDS];
} PAGE_ALIGNED;

struct address_range {
	uintptr_t start;
	uintptr_t end;
};

/* Returns a negative errno on failure. Its one instruction is all that a worker's filter allows. */
long arch_syscall(long number, long a, long b, long c, long d, long e, long f);
extern const char arch_syscall_return[];
void arch_signal_return(void);

#define SYSCALL_PADDED(number, a, b, c, d, e, f, ...) \
	arch_syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define SYSCALL(name, ...) SYSCALL_PADDED(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)

/* Runs @function on the stack that ends at @top. To an unwinder, that stack has no other frame. */
_Noreturn void arch_switch_stack(void *top, void (*function)(void));

static inline uintptr_t page_of(uintptr_t address)
{
	return address & ~(PAGE_BYTES - 1);
}

static inline size_t round_up(size_t size, size_t power_of_two)
{
	return (size + power_of_two - 1) & ~(power_of_two - 1);
}

static inline uint64_t smaller(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t larger(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

static inline void copy_bytes(void *to, const void *from, size_t size)
{
	__asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

static inline void fill_bytes(void *to, uint8_t value, size_t size)
{
	__asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(value) : "memory");
}

/* Returns the first word, from @word on, at which two pages differ; or PAGE_WORDS. */
static inline size_t next_difference(const struct page *a, const struct page *b, size_t word)
{
	typedef uint64_t __attribute__((vector_size(16), may_alias)) pair;
	const size_t block_words = 16;

	for (; word % block_words; word++)
		if (a->words[word] != b->words[word])
			return word;
	for (; word < PAGE_WORDS; word += block_words) {
		const pair *left = (const pair *)&a->words[word];
		const pair *right = (const pair *)&b->words[word];
		pair difference = { 0 };

#pragma GCC unroll 8
		for (size_t at = 0; at < block_words / 2; at++)
			difference |= left[at] ^ right[at];
		if (difference[0] | difference[1])
			break;
	}
	while (word < PAGE_WORDS && a->words[word] == b->words[word])
		word++;
	return word;
}

static inline bool pages_equal(const struct page *a, const struct page *b)
{
	return next_difference(a, b, 0) == PAGE_WORDS;
}

#pragma GCC visibility pop

#endif

// SPDX-License-Identifier: MIT
/* Checks the decoder against the processor that runs the test. */
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "lib/base/decode.h"
#include "tests/unit/unit.h"

#define PAGE 4096UL
#define BREAKPOINT 0xcc

static sigjmp_buf stopped;
static volatile sig_atomic_t overran;
static uint8_t *code, *data;

static void stop(int signal, siginfo_t *info, void *context)
{
	/* An access past the data's page, or one that never came near it. */
	overran = signal == SIGSEGV &&
		  (info->si_code == SEGV_ACCERR || info->si_code == SEGV_MAPERR);
	siglongjmp(stopped, signal);
}

/* Returns whether the instruction exists here. Its other registers hold a large bit number. */
static bool stays_within(size_t width)
{
	int signal = sigsetjmp(stopped, false);

	if (!signal)
		__asm__ volatile("jmp *%0"
				 :
				 : "r"(code), "D"(data + PAGE - width), "a"(4096), "c"(4096),
				   "d"(4096), "b"(4096), "S"(4096)
				 : "memory");
	if (overran)
		fail_msg("%02x %02x %02x %02x %02x %02x is wider than %zu", code[0], code[1],
			 code[2], code[3], code[4], code[5], width);
	return signal == SIGTRAP;
}

/* Leaves out what starts a longer opcode, what jumps, and most of what would write to %rsp. */
static bool is_safe_to_try(int opcode, int operation)
{
	if (opcode == 0x0f || opcode == 0x62 || opcode == 0xc4 || opcode == 0xc5)
		return false;
	if (opcode == 0xff)
		return operation < 2;
	return operation != 4 || opcode == 0xd9 || opcode == 0xdd;
}

static size_t try_opcodes(const char *prefix)
{
	size_t length = strlen(prefix), tried = 0;

	for (int opcode = 0; opcode < 256; opcode++) {
		for (int operation = 0; operation < 8; operation++) {
			struct access access;

			/* The rest is any immediate, and then a breakpoint. */
			memset(code, BREAKPOINT, 32);
			memccpy(code, prefix, 0, length);
			code[length] = opcode;
			code[length + 1] = operation << 3 | 7; /* (%rdi) */
			if (is_safe_to_try(opcode, operation) && decode_access(code, &access))
				tried += stays_within(access.width);
		}
	}
	return tried;
}

static void no_width_is_too_small(void **unused)
{
	static const char *const prefixes[] = {
		"",
		"\x66",
		"\x48",
		"\x0f",
		"\x48\x0f",
		"\x66\x0f",
		"\xf2\x0f",
		"\xf3\x0f",
		"\x66\x48\x0f",
		"\xf2\x48\x0f",
		"\xf3\x48\x0f",
		"\x66\x0f\x38",
		"\x66\x0f\x3a",
		"\xc5\xf8",
		"\xc5\xf9",
		"\xc5\xfa",
		"\xc5\xfb",
		"\xc5\xfc",
		"\xc5\xfd",
		"\xc5\xfe",
		"\xc5\xff",
		"\xc4\xe1\xf9",
		"\xc4\xe2\x79",
		"\xc4\xe2\xfd",
		"\xc4\xe3\x79",
		"\xc4\xe3\x7d",
		"\x62\xf1\x7d\x48",
		"\x62\xf2\x7d\x48",
	};
	static const int signals[] = { SIGSEGV, SIGILL, SIGTRAP, SIGFPE, SIGBUS };
	const struct sigaction action = { .sa_sigaction = stop,
					  .sa_flags = SA_SIGINFO | SA_NODEFER };
	size_t tried = 0;

	code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		    0);
	data = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	assert_int_equal(mprotect(data + PAGE, PAGE, PROT_NONE), 0);
	for (size_t index = 0; index < sizeof(signals) / sizeof(*signals); index++)
		sigaction(signals[index], &action, NULL);
	for (size_t index = 0; index < sizeof(prefixes) / sizeof(*prefixes); index++)
		tried += try_opcodes(prefixes[index]);
	assert_true(tried > 3000);
}

static void assert_access(const char *bytes, int width, int displacement)
{
	struct access access;

	assert_true(decode_access((const uint8_t *)bytes, &access));
	assert_int_equal(access.width, width);
	assert_int_equal(access.displacement, displacement);
}

static void common_instructions_are_exact(void **unused)
{
	assert_access("\x8b\x07", 4, 0); /* mov (%rdi), %eax */
	assert_access("\x48\x89\x05", 8, 3); /* mov %rax, x(%rip) */
	assert_access("\xff\x25", 8, 2); /* jmp *x(%rip) */
	assert_access("\x0f\xb6\x07", 1, 0); /* movzbl (%rdi), %eax */
	assert_access("\xf2\x0f\x10\x05", 8, 4); /* movsd x(%rip), %xmm0 */
	assert_access("\x64\x48\x8b\x05", 8, 0); /* mov %fs:x(%rip), %rax */
}

static void assert_move(const char *bytes, enum move move, int general, int length)
{
	struct access access;

	assert_true(decode_access((const uint8_t *)bytes, &access));
	assert_int_equal(access.move, move);
	if (move) {
		assert_int_equal(access.general, general);
		assert_int_equal(access.length, length);
	}
}

static void plain_moves_are_recognised(void **unused)
{
	assert_move("\x8b\x0f", MOVE_LOAD, 1, 2); /* mov (%rdi), %ecx */
	assert_move("\x4c\x89\x65\x08", MOVE_STORE, 12, 4); /* mov %r12, 8(%rbp) */
	assert_move("\x41\x0f\xb7\x14\x24", MOVE_LOAD, 2, 5); /* movzwl (%r12), %edx */
	assert_move("\x8b\x04\x85", MOVE_LOAD, 0, 7); /* mov x(,%rax,4), %eax */
	assert_move("\x48\x8b\x9c\x37", MOVE_LOAD, 3, 8); /* mov x(%rdi,%rsi), %rbx */
	assert_move("\x66\x8b\x07", MOVE_NONE, 0, 0); /* mov (%rdi), %ax */
	assert_move("\x03\x07", MOVE_NONE, 0, 0); /* add (%rdi), %eax */
}

static void scattered_accesses_are_unknown(void **unused)
{
	static const char *const unknown[] = {
		"\xf3\xa4", /* rep movsb */
		"\x0f\xbb\x07", /* btc %eax, (%rdi) */
		"\x0f\xae\x07", /* fxsave (%rdi) */
		"\xc4\xe2\x79\x90\x04", /* vpgatherdd */
	};
	struct access access;

	for (size_t index = 0; index < sizeof(unknown) / sizeof(*unknown); index++)
		assert_false(decode_access((const uint8_t *)unknown[index], &access));
}

static void string_stores_are_told_from_their_relatives(void **unused)
{
	assert_int_equal(decode_fill((const uint8_t *)"\xf3\xaa"), 1);
	assert_int_equal(decode_fill((const uint8_t *)"\xf3\xab"), 4);
	assert_int_equal(decode_fill((const uint8_t *)"\xf3\x48\xab"), 8);
	/* A single store, a copy, and a store with a 32-bit address. */
	assert_int_equal(decode_fill((const uint8_t *)"\xaa"), 0);
	assert_int_equal(decode_fill((const uint8_t *)"\xf3\x48\xa5"), 0);
	assert_int_equal(decode_fill((const uint8_t *)"\x67\xf3\xaa"), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(string_stores_are_told_from_their_relatives),
		cmocka_unit_test(no_width_is_too_small),
		cmocka_unit_test(common_instructions_are_exact),
		cmocka_unit_test(plain_moves_are_recognised),
		cmocka_unit_test(scattered_accesses_are_unknown),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

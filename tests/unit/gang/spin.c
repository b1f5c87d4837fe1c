// SPDX-License-Identifier: MIT
/* Loops that wait, and loops that look like them but compute. None is ever run. */
#include "agent/gang/tracer/spin.h"

#include <Zydis/Zydis.h>

#include "tests/unit/unit.h"

/* Each is judged at every instruction from label 1 up to label 2. */
#define LOOP(name, text)                                                                        \
	extern const uint8_t name[], name##_end[];                                              \
	__asm__(".pushsection .rodata\n.intel_syntax noprefix\n" #name ":\n1: " text "\n" #name \
		"_end:\n2: ret\n.att_syntax\n.popsection")

LOOP(bare, "mov eax, [rdi]; test eax, eax; jz 1b");
LOOP(with_pause, "pause; cmp [rip + 4096], edx; jne 1b");
LOOP(with_nops,
     "nop; nop; nop; nop; mov rax, [rsp + 24]; mov rax, [rax + rbx * 8]; test rax, rax; jnz 1b");
LOOP(with_timeout,
     "nop; rdtsc; shl rdx, 32; or rax, rdx; sub rax, r12; cmp rax, [rip + 4096]; ja 2f;"
     "cmp qword ptr [rbx], 0; je 1b");
LOOP(counted, "cmp [rdi], esi; jne 2f; add rax, 1; cmp rax, rdx; jb 1b");
LOOP(rotated, "test eax, eax; jnz 2f; mov eax, [rdi]; jmp 1b");
LOOP(unoptimized, "add dword ptr [rbp - 4], 1; mov rax, [rbp - 24]; add rax, 32; mov rax, [rax];"
		  "mov [rbp - 16], rax; cmp qword ptr [rbp - 16], 0; sete al; test al, al; jnz 1b");
LOOP(flag_on_stack, "cmp dword ptr [rsp + 12], 0; je 1b");
LOOP(test_and_set, "mov eax, 1; xchg [rdi], eax; test eax, eax; jnz 1b");
LOOP(compare_and_swap, "xor eax, eax; lock cmpxchg [rdi], edx; jne 1b");
LOOP(fenced, "lock or qword ptr [rsp], 0; mfence; cmp byte ptr [rdi], 0; je 1b");

LOOP(string_length, "add rdi, 1; cmp byte ptr [rdi], 0; jne 1b");
LOOP(list_walk, "mov rax, [rax]; test rax, rax; jnz 1b");
LOOP(list_walk_unoptimized, "mov rax, [rbp - 8]; mov rax, [rax]; mov [rbp - 8], rax;"
			    "cmp qword ptr [rbp - 8], 0; jne 1b");
LOOP(hash_probe, "inc eax; and eax, esi; cmp [rdi + rax * 4], edx; jne 1b");
LOOP(counting, "add qword ptr [rbp - 8], 1; mov rax, [rip + 4096]; cmp [rbp - 8], rax; jl 1b");
LOOP(until_told, "imul rax, rdx; add rax, 1; cmp byte ptr [rip + 4096], 0; je 1b");
LOOP(floating_until_told, "mulsd xmm0, xmm1; cmp byte ptr [rdi], 0; je 1b");
LOOP(storing_until_told, "inc qword ptr [rsi]; cmp byte ptr [rdi], 0; je 1b");
LOOP(calling_until_told, "call 2f; cmp byte ptr [rdi], 0; je 1b");
LOOP(fibonacci_until_told,
     "lea rcx, [rax + rdx]; mov rax, rdx; mov rdx, rcx; cmp byte ptr [rdi], 0; je 1b");
LOOP(delay, "rdtsc; sub eax, esi; cmp eax, edi; jb 1b");
LOOP(no_loop, "mov eax, [rdi]; test eax, eax; jz 2f; nop");

static void judge(const char *name, const uint8_t *code, const uint8_t *end, bool spins)
{
	ZydisDecodedInstruction instruction;
	size_t size = end - code;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	for (size_t offset = 0; offset < size; offset += instruction.length) {
		if (code_spins(code, size + 1, offset) != spins)
			fail_msg("%s is misjudged at offset %zu", name, offset);
		assert_true(ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(
			&decoder, NULL, code + offset, size - offset, &instruction)));
	}
}

#define JUDGE(name, spins) judge(#name, name, name##_end, spins)

static void loops_that_poll_are_spins(void **state)
{
	JUDGE(bare, true);
	JUDGE(with_pause, true);
	JUDGE(with_nops, true);
	JUDGE(with_timeout, true);
	JUDGE(counted, true);
	JUDGE(rotated, true);
	JUDGE(unoptimized, true);
	JUDGE(flag_on_stack, true);
	JUDGE(test_and_set, true);
	JUDGE(compare_and_swap, true);
	JUDGE(fenced, true);
}

static void loops_that_get_somewhere_are_not(void **state)
{
	JUDGE(string_length, false);
	JUDGE(list_walk, false);
	JUDGE(list_walk_unoptimized, false);
	JUDGE(hash_probe, false);
	JUDGE(counting, false);
	JUDGE(until_told, false);
	JUDGE(floating_until_told, false);
	JUDGE(storing_until_told, false);
	JUDGE(calling_until_told, false);
	JUDGE(fibonacci_until_told, false);
	JUDGE(delay, false);
	JUDGE(no_loop, false);
}

static void a_pause_is_a_spin_in_any_loop(void **state)
{
	static const uint8_t pause_and_return[] = { 0xf3, 0x90, 0xc3 };

	assert_true(code_spins(pause_and_return, sizeof(pause_and_return), 2));
}

/* The code is the program's to choose. Under ASan, this also shows that none is read beyond. */
static void random_bytes_are_hardly_ever_a_spin(void **state)
{
	struct seed seed = seeded(1);
	uint8_t code[2 * SPIN_REACH];
	unsigned int spins = 0;

	for (int round = 0; round < 20; round++) {
		for (size_t offset = 0; offset < sizeof(code); offset++)
			code[offset] = below(&seed, 256);
		for (size_t offset = 0; offset < sizeof(code); offset++)
			spins += code_spins(code, sizeof(code), offset);
	}
	assert_in_range(spins, 0, 20 * sizeof(code) / 500);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(loops_that_poll_are_spins),
		cmocka_unit_test(loops_that_get_somewhere_are_not),
		cmocka_unit_test(a_pause_is_a_spin_in_any_loop),
		cmocka_unit_test(random_bytes_are_hardly_ever_a_spin),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

// SPDX-License-Identifier: MIT
/* The processor's state, and the searches of machine code. */
#include "lib/speculate/shared/processor.h"

#include <string.h>
#include <sys/auxv.h>

#include "lib/speculate/api/modules.h"
#include "tests/unit/unit.h"

#define SSE_COMPONENT 0x2

static void test_both_ways_to_the_bases_agree(void **state)
{
	struct processor processor = processor_detect(getauxval(AT_HWCAP2));
	struct processor plain = processor_detect(0);
	struct processor_mode before = processor_read_mode(&processor), changed = before, found;

	assert_int_equal(before.fs_base, (uintptr_t)__builtin_thread_pointer());
	changed.gs_base = 0x12345000;
	processor_write_mode(&plain, &changed);
	found = processor_read_mode(&processor);
	assert_true(same_processor_mode(&found, &changed));
	assert_false(same_processor_mode(&found, &before));
	processor_write_mode(&processor, &before);
	found = processor_read_mode(&plain);
	assert_true(same_processor_mode(&found, &before));
}

static void test_uncopied_state_matches_nothing(void **state)
{
	const struct processor processor = processor_detect(0);
	struct processor_mode mode = processor_read_mode(&processor);

	assert_false(mode.uncopied);
	assert_int_equal(processor.uncopied_components & SSE_COMPONENT, 0);
	mode.uncopied = true;
	assert_false(same_processor_mode(&mode, &mode));
}

static void test_rdpid_is_found_wherever_pages_cut_it(void **state)
{
	static const uint8_t forms[][6] = { { 4, 0xf3, 0x0f, 0xc7, 0xf8 },
					    { 5, 0xf3, 0x41, 0x0f, 0xc7, 0xff } };
	static uint8_t code[2 * PAGE_BYTES];

	for (size_t form = 0; form < 2; form++) {
		for (size_t at = PAGE_BYTES - 8; at < PAGE_BYTES + 4; at++) {
			memset(code, 0x90, sizeof(code));
			memcpy(code + at, forms[form] + 1, forms[form][0]);
			assert_true(processor_may_name_cpu(code) ||
				    processor_may_name_cpu(code + PAGE_BYTES));
		}
	}
	/* A displacement with three of those bytes. */
	memset(code, 0x90, sizeof(code));
	memcpy(code + 100, (uint8_t[]){ 0xe8, 0x10, 0x0f, 0xc7, 0xff }, 5);
	assert_false(processor_may_name_cpu(code));
}

#define HAS_REQUEST(...) \
	code_has_direct_request((uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }))

static void test_direct_requests(void **state)
{
	/* mov $SYS_prctl, %eax; syscall; ret */
	assert_true(HAS_REQUEST(0xb8, SYS_prctl, 0, 0, 0, 0x0f, 0x05, 0xc3));
	assert_false(HAS_REQUEST(0xb8, SYS_futex, 0, 0, 0, 0x0f, 0x05, 0xc3));
	/* The bytes in a call's displacement, which leads out of the code. */
	assert_false(HAS_REQUEST(0xb8, SYS_prctl, 0, 0, 0, 0xe8, 0x0f, 0x05, 0, 0));
	assert_false(HAS_REQUEST(0xb8, SYS_prctl, 0, 0, 0, 0xe8, 0x0f, 0x05, 0xff, 0xff));
	/* A wrapper, then mov $SYS_execve, %edi; call wrapper */
	assert_true(HAS_REQUEST(0x0f, 0x05, 0xc3, 0xbf, SYS_execve, 0, 0, 0, 0xe8, 0xf3, 0xff, 0xff,
				0xff));
	assert_false(HAS_REQUEST(0x0f, 0x05, 0xc3, 0xbf, SYS_execve, 0, 0, 0, 0xe8, 0xf0, 0xff,
				 0xff, 0xff));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_both_ways_to_the_bases_agree),
		cmocka_unit_test(test_uncopied_state_matches_nothing),
		cmocka_unit_test(test_rdpid_is_found_wherever_pages_cut_it),
		cmocka_unit_test(test_direct_requests),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

// SPDX-License-Identifier: MIT
#include "agent/loops/runner/libc.h"

#include "agent/loops/runner/runner.h"
#include "common/units.h"

#define LIBC_NAME "libc.so.6"
#define CXX_NAME "libstdc++.so.6"
#define FILEBUF "_ZNSt13basic_filebufIcSt11char_traitsIcEE"

/* Each of those functions is shorter. */
#define GENERATOR_BYTES 160

/* Names that are one function are listed once. */
static const struct {
	const char *name;
	enum corelend_loop_function function;
} taken[] = {
	{ "__sigsetjmp", CORELEND_FUNCTION_CONTEXT },
	{ "longjmp", CORELEND_FUNCTION_CONTEXT },
	{ "__longjmp_chk", CORELEND_FUNCTION_CONTEXT },
	{ "getcontext", CORELEND_FUNCTION_CONTEXT },
	{ "setcontext", CORELEND_FUNCTION_CONTEXT },
	{ "swapcontext", CORELEND_FUNCTION_CONTEXT },
	{ "malloc", CORELEND_FUNCTION_MALLOC },
	{ "free", CORELEND_FUNCTION_FREE },
	{ "calloc", CORELEND_FUNCTION_CALLOC },
	{ "realloc", CORELEND_FUNCTION_REALLOC },
	{ "memalign", CORELEND_FUNCTION_MEMALIGN },
	{ "aligned_alloc", CORELEND_FUNCTION_MEMALIGN },
	{ "posix_memalign", CORELEND_FUNCTION_POSIX_MEMALIGN },
	{ "valloc", CORELEND_FUNCTION_HEAP_STATE },
	{ "pvalloc", CORELEND_FUNCTION_HEAP_STATE },
	{ "mallopt", CORELEND_FUNCTION_HEAP_STATE },
	{ "mallinfo", CORELEND_FUNCTION_HEAP_STATE },
	{ "mallinfo2", CORELEND_FUNCTION_HEAP_STATE },
	{ "malloc_info", CORELEND_FUNCTION_HEAP_STATE },
	{ "malloc_stats", CORELEND_FUNCTION_HEAP_STATE },
	{ "malloc_trim", CORELEND_FUNCTION_HEAP_STATE },
	{ "fork", CORELEND_FUNCTION_HEAP_STATE },
	{ "printf", CORELEND_FUNCTION_PRINTF },
	{ "fprintf", CORELEND_FUNCTION_FPRINTF },
	{ "vprintf", CORELEND_FUNCTION_VPRINTF },
	{ "vfprintf", CORELEND_FUNCTION_VFPRINTF },
	{ "__printf_chk", CORELEND_FUNCTION_PRINTF_CHK },
	{ "__fprintf_chk", CORELEND_FUNCTION_FPRINTF_CHK },
	{ "__vprintf_chk", CORELEND_FUNCTION_VPRINTF_CHK },
	{ "__vfprintf_chk", CORELEND_FUNCTION_VFPRINTF_CHK },
	{ "puts", CORELEND_FUNCTION_PUTS },
	{ "fputs", CORELEND_FUNCTION_FPUTS },
	{ "fputs_unlocked", CORELEND_FUNCTION_FPUTS },
	{ "fwrite", CORELEND_FUNCTION_FWRITE },
	{ "fwrite_unlocked", CORELEND_FUNCTION_FWRITE },
	{ "putchar", CORELEND_FUNCTION_PUTCHAR },
	{ "putchar_unlocked", CORELEND_FUNCTION_PUTCHAR },
	{ "putc", CORELEND_FUNCTION_PUTC },
	{ "putc_unlocked", CORELEND_FUNCTION_PUTC },
	{ "fputc", CORELEND_FUNCTION_PUTC },
	{ "fputc_unlocked", CORELEND_FUNCTION_PUTC },
	{ "__overflow", CORELEND_FUNCTION_OVERFLOW },
	{ "fflush", CORELEND_FUNCTION_FFLUSH },
	{ "fflush_unlocked", CORELEND_FUNCTION_FFLUSH },
};

_Static_assert(ARRAY_SIZE(taken) + 3 <= MOST_FUNCTIONS, "with those of std::filebuf");

static struct libc libc;

static bool find_all(const char *library, const char *const *names, uintptr_t *found, size_t count)
{
	return program_find_exports(runner.program, library, names, found, count) &&
	       !is_among(0, found, count);
}

static void take_over(uintptr_t address, enum corelend_loop_function function)
{
	libc.context_count += function == CORELEND_FUNCTION_CONTEXT;
	libc.functions[libc.function_count++] = (struct function_entry){ address, function };
}

static bool find_addresses(void)
{
	static const char *const names[] = {
		"_IO_file_jumps",  "_IO_file_xsputn",  "putc_unlocked", "fflush_unlocked",
		"__vsnprintf_chk", "__errno_location", "malloc",	"free",
		"_Fork", /* new in 2.34 */
	};
	uintptr_t found[ARRAY_SIZE(names)];

	if (!find_all(LIBC_NAME, names, found, ARRAY_SIZE(names)))
		return false;
	libc.addresses = (struct corelend_loop_libc){
		.stdout_pointer = program_find_variable(runner.program, found[1], "stdout"),
		.file_methods = found[0],
		.write = found[1],
		.put = found[2],
		.flush = found[3],
		.format = found[4],
		.errno_location = found[5],
		.malloc = found[6],
		.free = found[7],
	};
	return libc.addresses.stdout_pointer;
}

static bool find_functions(void)
{
	static const char *const generators[] = { "random", "random_r", "erand48_r" };
	const char *names[ARRAY_SIZE(taken)];
	uintptr_t found[ARRAY_SIZE(taken)];

	for (size_t index = 0; index < ARRAY_SIZE(taken); index++)
		names[index] = taken[index].name;
	if (!find_all(LIBC_NAME, names, found, ARRAY_SIZE(taken)))
		return false;
	for (size_t index = 0; index < ARRAY_SIZE(taken); index++)
		take_over(found[index], taken[index].function);
	return program_find_exports(runner.program, LIBC_NAME, generators, libc.generators,
				    ARRAY_SIZE(generators));
}

static void find_filebuf(void)
{
	static const char *const names[] = {
		FILEBUF "6xsputnEPKcl",
		FILEBUF "8overflowEi",
		FILEBUF "4syncEv",
		"_ZNSt15basic_streambufIcSt11char_traitsIcEE5sputcEc",
		"_ZNKSt7codecvtIcc11__mbstate_tE16do_always_noconvEv",
		/* These two have sputc() inlined: std::ostream::put(), and what pads a string. */
		"_ZNSo3putEc",
		"_ZSt16__ostream_insertIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_PKS3_l",
	};
	uintptr_t found[ARRAY_SIZE(names)];

	if (!find_all(CXX_NAME, names, found, ARRAY_SIZE(names)))
		return;
	libc.addresses.filebuf = (struct corelend_loop_filebuf){ found[0], found[2], found[3],
								 found[4] };
	take_over(found[0], CORELEND_FUNCTION_FILEBUF_WRITE);
	take_over(found[1], CORELEND_FUNCTION_FILEBUF_OVERFLOW);
	take_over(found[2], CORELEND_FUNCTION_FILEBUF_SYNC);
	for (size_t index = 5; index < ARRAY_SIZE(names); index++)
		libc.buffer_test_count +=
			program_find_buffer_tests(runner.program, found[index],
						  libc.buffer_tests + libc.buffer_test_count,
						  MOST_BUFFER_TESTS - libc.buffer_test_count);
}

const struct libc *libc_find(void)
{
	static bool has_looked, is_found;

	if (!has_looked && find_addresses() && find_functions()) {
		find_filebuf();
		is_found = true;
	}
	has_looked = true;
	return is_found ? &libc : NULL;
}

bool libc_has(uintptr_t instruction)
{
	return libc_find() &&
	       (program_has_one_module(runner.program, libc.addresses.malloc, instruction) ||
		(libc.addresses.filebuf.write &&
		 program_has_one_module(runner.program, libc.addresses.filebuf.write,
					instruction)));
}

bool libc_is_generator(uintptr_t instruction)
{
	for (size_t index = 0; libc_find() && index < ARRAY_SIZE(libc.generators); index++)
		if (instruction - libc.generators[index] < GENERATOR_BYTES)
			return true;
	return false;
}

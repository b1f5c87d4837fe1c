// SPDX-License-Identifier: MIT
/* The arguments of some standard functions. Any other import may read every argument register. */
#include <stdio.h>

#include "agent/loops/runner/code/registers.h"

#define WORDS_1 GENERAL(REG_RDI)
#define WORDS_2 (WORDS_1 | GENERAL(REG_RSI))
#define WORDS_3 (WORDS_2 | GENERAL(REG_RDX))
#define WORDS_4 (WORDS_3 | GENERAL(REG_RCX))

/* Each name has a space on both sides. One of libm's also stands for its form for float. */
static const struct {
	register_set arguments;
	const char *names;
} prototypes[] = {
	{ LOW(1),
	  " acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor"
	  " lgamma llround log log10 log1p log2 lrint lround nearbyint rint round sin sinh sqrt"
	  " tan tanh tgamma trunc " },
	{ LOW(3), " atan2 copysign fdim fmax fmin fmod hypot pow remainder " },
	{ LOW(7), " fma " },
	{ LOW(1) | WORDS_1, " frexp ldexp modf scalbn " },
	{ LOW(1) | WORDS_2, " sincos " },
	{ 0,
	  " __ctype_b_loc __ctype_tolower_loc __ctype_toupper_loc __errno_location"
	  " __cxa_end_catch __stack_chk_fail _ZSt16__throw_bad_castv _ZSt17__throw_bad_allocv abort " },
	{ WORDS_1,
	  " __cxa_allocate_exception __cxa_begin_catch _Unwind_Resume _ZSt19__throw_logic_errorPKc"
	  " _ZSt20__throw_length_errorPKc _ZdaPv _ZdlPv _Znam _Znwm atof atoi atol exit fclose fflush free malloc putchar"
	  " puts rand_r strdup strlen tolower toupper " },
	{ WORDS_2, " __longjmp_chk _longjmp longjmp siglongjmp"
		   " _ZdlPvm calloc fopen fputc fputs putc realloc strchr strcmp strcpy strrchr"
		   " strstr strtod " },
	{ WORDS_3,
	  " __cxa_throw"
	  " memchr memcmp memcpy memmove memset read strncmp strncpy strtol strtoul write " },
	{ WORDS_4, " __assert_fail fread fwrite qsort " },
};

bool prototype_arguments(const char *name, register_set *arguments)
{
	int length = strlen(name);
	char exact[64], for_double[64];

	snprintf(exact, sizeof(exact), " %s ", name);
	snprintf(for_double, sizeof(for_double), " %.*s ", length - 1, name);
	for (size_t index = 0; length && index < ARRAY_SIZE(prototypes); index++) {
		*arguments = prototypes[index].arguments;
		if (strstr(prototypes[index].names, exact) ||
		    (*arguments & LOW(1) && name[length - 1] == 'f' &&
		     strstr(prototypes[index].names, for_double)))
			return true;
	}
	return false;
}

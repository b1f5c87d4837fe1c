/* SPDX-License-Identifier: MIT */
/* In place of libc's string functions, which another library may wrap: see system_call.h. */
#ifndef CORELEND_LIB_TEXT_H
#define CORELEND_LIB_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Returns what follows @prefix in @text, or NULL if that does not start with it. */
static inline const char *text_after(const char *text, const char *prefix)
{
	while (*prefix)
		if (*text++ != *prefix++)
			return NULL;
	return text;
}

static inline bool text_equal(const char *text, const char *other)
{
	const char *rest = text_after(text, other);

	return rest && !*rest;
}

static inline size_t text_length(const char *text)
{
	size_t length = 0;

	while (text[length])
		length++;
	return length;
}

/* Returns the last component of @path. */
static inline const char *text_file_name(const char *path)
{
	const char *name = path;

	while (*path)
		if (*path++ == '/')
			name = path;
	return name;
}

/* Reads as many digits of that @base, up to 16, as there are. NULL gives 0. */
static inline uint64_t text_number(const char *text, unsigned int base)
{
	uint64_t number = 0;

	for (; text; text++) {
		unsigned int digit = *text > '9' ? (*text | ' ') - 'a' + 10 : *text - '0';

		if (digit >= base || (*text > '9' && digit < 10))
			break;
		number = number * base + digit;
	}
	return number;
}

static inline size_t text_count(char *const *strings)
{
	size_t count = 0;

	while (strings[count])
		count++;
	return count;
}

static inline const char *text_variable(char *const *environment, const char *name)
{
	for (; environment && *environment; environment++) {
		const char *rest = text_after(*environment, name);

		if (rest && *rest == '=')
			return rest + 1;
	}
	return NULL;
}

#endif

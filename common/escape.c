// SPDX-License-Identifier: MIT
#include "common/escape.h"

#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

const char *escape_text(const char *raw, char *text)
{
	static locale_t utf8;
	const char *end = raw + strlen(raw);
	locale_t previous;
	char *next = text;

	utf8 = utf8 ?: newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
	previous = uselocale(utf8);
	while (raw < end) {
		mbstate_t state = { 0 };
		wchar_t character;
		size_t length = mbrtowc(&character, raw, end - raw, &state);

		if (length <= (size_t)(end - raw) && iswprint(character)) {
			next = mempcpy(next, raw, length);
			raw += length;
		} else {
			next += sprintf(next, "\\x%02x", (unsigned char)*raw++);
		}
	}
	*next = '\0';
	uselocale(previous);
	return text;
}

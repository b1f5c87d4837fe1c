// SPDX-License-Identifier: MIT
#include "tools/corelend/top/canvas.h"

#include <langinfo.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/escape.h"

/* In bytes: more than a reason, or a path and a remedy, that anyone would read in one line. */
#define LONGEST_TEXT 512

bool canvas_create(struct canvas *canvas, int width, int height)
{
	*canvas = (struct canvas){
		.width = width,
		.height = height,
		.unicode = !strcmp(nl_langinfo(CODESET), "UTF-8"),
		.cells = calloc((size_t)width * height + 1, sizeof(*canvas->cells)),
	};
	for (int index = 0; canvas->cells && index < width * height; index++)
		canvas->cells[index].character = ' ';
	return canvas->cells;
}

void canvas_put(struct canvas *canvas, int row, int column, enum style style, wchar_t character)
{
	if (row >= 0 && row < canvas->height && column >= 0 && column < canvas->width)
		*canvas_at(canvas, row, column) = (struct canvas_cell){ character, style };
}

/* Characters of no width are left out: some of them would turn the rest of the line around. */
static void widen(const char *text, bool unicode, wchar_t *wide)
{
	while (*text) {
		mbstate_t state = { 0 };
		size_t left = strlen(text),
		       length = mbrtowc(wide, text, unicode ? left : 1, &state);

		if (length > left || wcwidth(*wide) < 0 || (!unicode && *text & 0x80)) {
			wide += swprintf(wide, sizeof("\\xNN"), L"\\x%02x", (unsigned char)*text++);
		} else {
			wide += wcwidth(*wide) > 0;
			text += length;
		}
	}
	*wide = 0;
}

int canvas_write(struct canvas *canvas, int row, int column, int room, enum style style,
		 const char *format, ...)
{
	int end = MIN(column + room, canvas->width);
	wchar_t wide[ESCAPED_SIZE(LONGEST_TEXT)];
	char text[LONGEST_TEXT];
	va_list arguments;
	bool cut;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	widen(text, canvas->unicode, wide);
	cut = column + wcswidth(wide, wcslen(wide)) > end;
	for (const wchar_t *next = wide; *next && column + wcwidth(*next) <= end - cut; next++) {
		canvas_put(canvas, row, column++, style, *next);
		if (wcwidth(*next) > 1)
			canvas_put(canvas, row, column++, style, 0);
	}
	if (cut && column < end)
		canvas_put(canvas, row, column++, style, canvas->unicode ? L'…' : '>');
	return column;
}

void canvas_restyle_row(struct canvas *canvas, int row, enum style style)
{
	for (int column = 0; row >= 0 && row < canvas->height && column < canvas->width; column++)
		canvas_at(canvas, row, column)->style = style;
}

void canvas_print(const struct canvas *canvas, int rows, FILE *stream)
{
	for (int row = 0; row < MIN(rows, canvas->height); row++) {
		int end = canvas->width;

		while (end && canvas_at(canvas, row, end - 1)->character == ' ')
			end--;
		for (int column = 0; column < end; column++)
			if (canvas_at(canvas, row, column)->character)
				fprintf(stream, "%lc",
					(wint_t)canvas_at(canvas, row, column)->character);
		fputc('\n', stream);
	}
}

/* SPDX-License-Identifier: MIT */
/* Escapes untrusted text, such as the name of a program, for printing. */
#ifndef CORELEND_COMMON_ESCAPE_H
#define CORELEND_COMMON_ESCAPE_H

#define ESCAPED_SIZE(length) (4 * (length) + 1)

/*
 * Makes valid UTF-8 that a terminal takes for text, by writing other bytes as \xNN. Returns @text.
 */
const char *escape_text(const char *raw, char *text);

#endif

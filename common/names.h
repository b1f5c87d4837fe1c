/* SPDX-License-Identifier: MIT */
/* The names by which root gives programs to the system agent, as people write them. */
#ifndef CORELEND_COMMON_NAMES_H
#define CORELEND_COMMON_NAMES_H

#include <corelend/socket.h>
#include <stdbool.h>
#include <stddef.h>

#define NAME_LABEL_SIZE (CORELEND_NAME_TEXT_SIZE + 16)

/* Returns NULL, or what should have been given, such as "a process ID". */
const char *name_parse(struct corelend_name *name, enum corelend_name_kind kind, const char *text);

/* Whether name_parse() could have made it. */
bool name_valid(const struct corelend_name *name);

/* Whether they are valid, and set only knobs that need no runtime in the program. */
bool settings_suit_name(const struct corelend_settings *settings);

bool name_equal(const struct corelend_name *one, const struct corelend_name *other);

/* Writes, for example, "unit cron.service". Returns @label. */
const char *name_label(const struct corelend_name *name, char label[NAME_LABEL_SIZE]);

/*
 * Returns 0 unless a unit or a cgroup contains the process whose /proc/PID/cgroup is @membership.
 * Otherwise the result is the greater, the deeper that unit or cgroup is.
 */
size_t name_depth(const struct corelend_name *name, const char *membership);

#endif

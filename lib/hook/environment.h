/* SPDX-License-Identifier: MIT */
/* How "corelend run" names the loader hook in LD_AUDIT, and what the hook asks of the loader. */
#ifndef CORELEND_LIB_HOOK_ENVIRONMENT_H
#define CORELEND_LIB_HOOK_ENVIRONMENT_H

#include "lib/client/text.h"

#define HOOK_VARIABLE "LD_AUDIT"
#define HOOK_FILE "/libcorelend-hook.so"
#define TUNABLES_VARIABLE "GLIBC_TUNABLES"

/* How many namespaces the loader has. The hook takes one. */
#define LOADER_NAMESPACES 16

/* The hook's entry in the variable, and where HOOK_FILE starts in it. */
struct hook_entry {
	char *start, *file, *end;
};

/* @list is the variable's value, or NULL. */
static inline bool hook_entry_find(const char *list, struct hook_entry *entry)
{
	entry->start = (char *)list;
	for (entry->file = (char *)list; entry->file && *entry->file; entry->file++) {
		if (*entry->file == ':')
			entry->start = entry->file + 1;
		entry->end = (char *)text_after(entry->file, HOOK_FILE);
		if (entry->end && (!*entry->end || *entry->end == ':'))
			return true;
	}
	return false;
}

/* Shortens the string in place, by the entry and one colon. */
static inline void hook_entry_remove(const char *list, const struct hook_entry *entry)
{
	char *to = entry->start - (!*entry->end && entry->start != list);
	const char *from = entry->end + (*entry->end == ':');

	while ((*to++ = *from++))
		;
}

/* Returns the value that follows @name, which ends in '=', in @tunables; or @value. */
static inline size_t hook_tunable(const char *tunables, const char *name, size_t value)
{
	for (; tunables && *tunables; tunables++) {
		const char *digits = text_after(tunables, name);

		if (digits && text_after(digits, "0x"))
			value = text_number(digits + 2, 16);
		else if (digits)
			value = text_number(digits, *digits == '0' ? 8 : 10);
	}
	return value;
}

/* If not, the loader would refuse to start any program that has the hook. */
static inline bool hook_has_namespace(const char *tunables)
{
	return hook_tunable(tunables, "glibc.rtld.nns=", 0) < LOADER_NAMESPACES;
}

/*
 * Whether some bytes of a loader say that it is of glibc 2.@minor or later, as it would for
 * --version. Those before 2.33 do not say.
 */
static inline bool hook_loader_is_recent(const char *bytes, size_t size, unsigned int minor)
{
	static const char words[] = " release version 2.";

	for (; size > sizeof(words) + 2; bytes++, size--) {
		const char *digits = text_after(bytes, words);

		if (digits)
			return text_number(digits, 10) >= minor;
	}
	return false;
}

#endif

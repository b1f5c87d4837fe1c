/* SPDX-License-Identifier: MIT */
/* The names that root has given, by command and in the file, and which of them covers a process. */
#ifndef CORELEND_AGENT_NAMED_TABLE_H
#define CORELEND_AGENT_NAMED_TABLE_H

#include <jansson.h>
#include <sys/queue.h>

#include "agent/configuration.h"
#include "common/names.h"

/**
 * struct name_entry - one name
 * @link: in the table, where those given by command come first
 * @name: it
 * @label: as people read it
 * @settings: for the processes that it covers
 * @configured: it is from the file
 * @pid: for a process, and otherwise 0
 * @pidfd: the same, or -1
 */
struct name_entry {
	TAILQ_ENTRY(name_entry) link;
	struct corelend_name name;
	char label[NAME_LABEL_SIZE];
	struct corelend_settings settings;
	bool configured;
	pid_t pid;
	int pidfd;
};

/* Replaces the names from the file. One that cannot be used is logged. */
void table_configure(const struct configuration *configuration);

/* These return NULL, or why not; that lasts until the next call. */
const char *table_add(const struct corelend_name *name, const struct corelend_settings *settings);
const char *table_remove(const struct corelend_name *name);

/* Forgets the processes that have exited, and returns whether any name is left. */
bool table_prune(void);
void table_clear(void);

/* Returns the closest name that covers the process, or NULL if none does or it is exempt. */
const struct name_entry *table_match(pid_t pid);

json_t *table_to_json(void);

#endif

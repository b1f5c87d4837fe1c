/* SPDX-License-Identifier: GPL-2.0 */
/* What the suites share: the module, a process to be its client, and ways to look at both. */
#ifndef CORELEND_SELFTESTS_TEST_PROCESS_H
#define CORELEND_SELFTESTS_TEST_PROCESS_H

#include <corelend/maps.h>
#include <stdbool.h>

#include "agent/platform/platform.h"
#include "tests/selftests/stress.h"

#define OWNER_UID 1000
#define STRANGER_UID 1001

#define SETUID_SHELL "/run/setuid-shell"

#define PAGES_TO_TOUCH 200

enum order {
	ORDER_START_THREAD,
	ORDER_START_CHILD,
	ORDER_TOUCH_PAGES,
	ORDER_END_MAIN_THREAD,
	ORDER_EXEC,
	ORDER_EXEC_SETUID, /* as OWNER_UID, of SETUID_SHELL, which answers with its user's name */
};

/**
 * struct subject - a process that shares a channel with the test, which fills in its slots
 * @client: ready to be attached
 * @orders: the test's end of a socket to it
 */
struct subject {
	struct platform_client client;
	int orders;
};

/* Each of these ends the test if it cannot do its job. */
void subject_start(struct subject *subject, unsigned long clone_flags);
/* Returns when it is carried out, with a new task's number in the subject's PID namespace. */
pid_t subject_order(struct subject *subject, enum order order);
void subject_claim(struct subject *subject, unsigned int slot, pid_t tid, uint32_t flags);
/* Leaves its channel and its pidfd, which subject_free() does not. */
void subject_end(struct subject *subject);
void subject_free(struct subject *subject);

/* These return 0 or a negative errno. */
int module_load(const char *parameters);
int module_unload(void);
int map_look_up(const char *map, const void *key, void *value);

/* Returns how many, or a negative errno. */
int map_entries(const char *map);

/* The first 64 CPUs of a thread's mask. */
unsigned long mask_of(pid_t tid);

bool write_file(const char *path, const char *text);

/* The first line of a file, or the name of the errno; good until the next call. */
const char *module_file(const char *name);
const char *client_file(const struct subject *subject, const char *name);

/* In the whole guest, where only the module pins any. */
long pinned_pages(void);

uint64_t now_ns(void);

#endif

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

enum test_request {
	REQUEST_START_THREAD,
	REQUEST_START_CHILD,
	REQUEST_TOUCH_PAGES,
	REQUEST_END_MAIN_THREAD,
	REQUEST_EXEC,
	REQUEST_EXEC_SETUID, /* as OWNER_UID, of SETUID_SHELL, which answers with its user's name */
};

/**
 * struct test_process - a process that shares a channel with the test, which fills in its slots
 * @client: ready to be attached
 * @requests: the test's end of a socket to it
 */
struct test_process {
	struct platform_client client;
	int requests;
};

/* Each of these ends the test if it cannot do its job. */
void test_process_start(struct test_process *process, unsigned long clone_flags);
/* Returns when it is carried out, with a new task's number in the test process's PID namespace. */
pid_t test_process_request(struct test_process *process, enum test_request request);
void test_process_claim(struct test_process *process, unsigned int slot, pid_t tid, uint32_t flags);
/* Leaves its channel and its pidfd, which test_process_free() does not. */
void test_process_end(struct test_process *process);
void test_process_free(struct test_process *process);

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
const char *client_file(const struct test_process *process, const char *name);

/* In the whole guest, where only the module pins any. */
long pinned_pages(void);

uint64_t now_ns(void);

#endif

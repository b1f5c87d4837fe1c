/* SPDX-License-Identifier: MIT */
/*
 * Where the agent's counters come from and where its decisions go. Everything above this
 * interface is the same for the system agent and for the local one.
 *
 * Functions that return int return a negative errno on failure, and platform.error then holds
 * one line that names the cause and, where there is one, the remedy.
 */
#ifndef CORELEND_AGENT_PLATFORM_H
#define CORELEND_AGENT_PLATFORM_H

#include <corelend/channel.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define PLATFORM_ERROR_SIZE 256

/**
 * struct platform_client - a client, as far as a platform needs to know it
 * @pid: the process; no two attached clients share one
 * @pidfd: the same process, or -1 if it exited before it was attached and only counts remain
 * @uid: its user
 * @owner: whose limits it counts against: see subuid.h
 * @channel: the agent's mapping of its channel; NULL for a program that root has named
 * @sequence: the platform's own; zero before attach()
 * @index: the same
 */
struct platform_client {
	pid_t pid;
	int pidfd;
	uid_t uid, owner;
	struct corelend_channel *channel;
	uint32_t sequence;
	size_t index;
};

struct platform;

/**
 * struct platform_operations - what a platform does
 * @attach: starts sampling a client
 * @sample: takes a sample of every CPU and client, and renews the lease on every decision.
 *          Fills @cpus, which has CORELEND_MAX_CPUS entries, and returns one more than the
 *          highest CPU in it. Returns -ETIME once, with nothing sampled, if the agent stalled
 *          and decisions were withdrawn meanwhile: clients stay attached, and want theirs again
 * @read_tasks: fills @tasks, which has CORELEND_SLOTS entries, by slot from the latest sample,
 *              and returns how many. A client that has ended keeps its counts until @release
 * @apply: puts a decision into force
 * @narrow: confines one of the client's threads to those of @cpus that it may already use
 * @inspect: returns how many of the client's threads are runnable or held, and sets @cpus to
 *           where those may run. Only the system agent has this and @hold
 * @hold: makes those threads sleep, or lets them run again; the lease ends a hold
 * @release: withdraws the client's decision and forgets the client; masks are the caller's job
 * @close: ends the platform
 */
struct platform_operations {
	int (*attach)(struct platform *platform, struct platform_client *client);
	int (*sample)(struct platform *platform, struct corelend_cpu_sample *cpus);
	int (*read_tasks)(struct platform *platform, const struct platform_client *client,
			  struct corelend_task_sample *tasks);
	int (*apply)(struct platform *platform, struct platform_client *client,
		     const struct corelend_decision *decision, const char *reason);
	int (*narrow)(struct platform *platform, const struct platform_client *client, pid_t tid,
		      const struct corelend_cpus *cpus);
	int (*inspect)(struct platform *platform, const struct platform_client *client,
		       struct corelend_cpus *cpus);
	int (*hold)(struct platform *platform, const struct platform_client *client, bool held);
	void (*release)(struct platform *platform, struct platform_client *client);
	void (*close)(struct platform *platform);
};

/* @netlink and @maps are for observing the machine, and only the kernel platform has them. */
struct platform {
	const char *name;
	const struct platform_operations *operations;
	void *state;
	char error[PLATFORM_ERROR_SIZE];
	struct kernel_netlink *netlink;
	struct kernel_maps *maps;
};

int platform_open_kernel(struct platform *platform);
int platform_open_local(struct platform *platform);

/* Sets platform.error and returns @error. */
__attribute__((format(printf, 3, 4))) int platform_fail(struct platform *platform, int error,
							const char *format, ...);

#endif

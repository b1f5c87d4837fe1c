/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The module's generic netlink family, whose version is CORELEND_UAPI_VERSION.
 *
 * Every command needs CAP_SYS_ADMIN in the initial user namespace (else -EPERM). All but ACQUIRE
 * must come from the socket that holds the lease (else -ENOLCK). An attribute is required unless
 * it is marked optional, and one that is not listed is refused. Only INSPECT has a reply before
 * its acknowledgement. A refusal changes nothing and carries extack text. Process and thread
 * numbers are those of the agent's PID namespace, and name an attached client (else -ENOENT).
 *
 * CORELEND_COMMAND_ACQUIRE takes the lease, until the socket closes. Every decision is then
 * withdrawn and every client forgotten. -EPROTO: the versions differ. -EBUSY: it is taken.
 *
 *     CORELEND_ATTRIBUTE_VERSION: u32, CORELEND_UAPI_VERSION
 *
 * CORELEND_COMMAND_ATTACH adds a client and pins the fixed part of its channel, which may be of any
 * larger size. A client is sampled but not tuned if it has no pidfd, or once its process has ended
 * or called exec. -EEXIST: attached already. -ESRCH: the pidfd is not that process's.
 * -EFAULT, -EPROTO: no channel of this version is there. -ENOSPC: there are CORELEND_MAX_CLIENTS.
 *
 * A program that root has named has no channel. Its slots are its oldest threads, in order, and
 * all are empty once it has ended, called exec or become exempt. -EPERM: it is exempt, as init,
 * the caller and a process with a real-time thread are.
 *
 *     CORELEND_ATTRIBUTE_PID: u32, a process and no kernel thread
 *     CORELEND_ATTRIBUTE_PIDFD: s32, optional if there is a channel
 *     CORELEND_ATTRIBUTE_UID: u32, who may read the client's files in sysfs
 *     CORELEND_ATTRIBUTE_QUOTA_UID: u32, optional; whose quota of map entries it counts against, if
 *         not that user's
 *     CORELEND_ATTRIBUTE_CHANNEL: u64, optional; the address of the agent's shared, writable
 *         mapping, which must stay there: more of it is pinned as the client uses more slots
 *
 * CORELEND_COMMAND_SAMPLE fires the tracepoints for every CPU and client, and renews every
 * decision. After CORELEND_LEASE_MS with clients and without this command, every decision is
 * withdrawn; the next one then samples nothing and returns -ETIME. A suspend does not count towards
 * that time. It has no attributes.
 *
 * CORELEND_COMMAND_DECIDE writes a client's decision page. For a client that is not tuned it
 * succeeds and does nothing, since any process may end just before it.
 *
 *     CORELEND_ATTRIBUTE_PID: u32
 *     CORELEND_ATTRIBUTE_KNOBS: nested; attribute n is an optional u32, the nth word of
 *         struct corelend_knobs
 *         CORELEND_KNOB_ATTRIBUTE_BACKEND: an enum corelend_backend
 *         CORELEND_KNOB_ATTRIBUTE_BUDGET: at most CORELEND_MAX_BUDGET
 *         CORELEND_KNOB_ATTRIBUTE_CAPACITY: an enum corelend_capacity
 *         CORELEND_KNOB_ATTRIBUTE_THREADS: any number
 *         CORELEND_KNOB_ATTRIBUTE_PLACEMENT: an enum corelend_placement
 *         CORELEND_KNOB_ATTRIBUTE_WORKERS: at most CORELEND_MAX_CPUS
 *         CORELEND_KNOB_ATTRIBUTE_DISPATCH: an enum corelend_dispatch
 *         any other up to CORELEND_MAX_KNOBS: any number, for a knob that is newer than the module
 *     CORELEND_ATTRIBUTE_CPUS: struct corelend_cpus, optional; the lent cores, which must be
 *         possible CPUs, and no more than there are workers
 *     CORELEND_ATTRIBUTE_REASON: a terminated string within CORELEND_REASON_SIZE, not empty and
 *         without control characters
 *
 * CORELEND_COMMAND_NARROW confines a thread to those of the CPUs that it may already use.
 * -ESRCH: it is no thread of a tuned client. -EINVAL: no CPU would be left. -EPERM: the caller
 * lacks CAP_SYS_NICE, which it would need to widen the mask again; or the client has no channel,
 * and is exempt.
 *
 *     CORELEND_ATTRIBUTE_PID: u32
 *     CORELEND_ATTRIBUTE_TID: u32
 *     CORELEND_ATTRIBUTE_CPUS: struct corelend_cpus
 *
 * CORELEND_COMMAND_INSPECT says what a client needs in order to run all at once.
 *
 *     CORELEND_ATTRIBUTE_PID: u32
 *   The reply:
 *     CORELEND_ATTRIBUTE_RUNNABLE: u32, how many of its threads are runnable or held
 *     CORELEND_ATTRIBUTE_CPUS: struct corelend_cpus, where those may run
 *
 * CORELEND_COMMAND_HOLD makes the client's runnable threads sleep, each between two of its own
 * instructions. They wake at RESUME, when its decision is withdrawn, or soon after
 * CORELEND_LEASE_MS without this command. Repeating it adds the threads that have woken since.
 * After a refusal no thread is held. -EPERM: the client is exempt.
 *
 *     CORELEND_ATTRIBUTE_PID: u32
 *
 * CORELEND_COMMAND_RESUME ends that.
 *
 *     CORELEND_ATTRIBUTE_PID: u32
 *
 * CORELEND_COMMAND_RELEASE withdraws a client's decision and forgets the client.
 *
 *     CORELEND_ATTRIBUTE_PID: u32
 *
 * CORELEND_COMMAND_LEND says whose workers a CPU is lent to, so that the module moves them away
 * while other work wants it. -EOPNOTSUPP: the agent is not in the initial PID namespace.
 *
 *     CORELEND_ATTRIBUTE_CPU: u32, a possible CPU (else -EINVAL)
 *     CORELEND_ATTRIBUTE_PID: u32, optional; any process, or none to end the loan
 *
 * CORELEND_COMMAND_PUBLISH sets the content of the file "tasks" in sysfs, until the lease ends.
 *
 *     CORELEND_ATTRIBUTE_TEXT: a terminated string within CORELEND_TASKS_TEXT_SIZE
 */
#ifndef _UAPI_CORELEND_NETLINK_H
#define _UAPI_CORELEND_NETLINK_H

#define CORELEND_FAMILY_NAME "corelend"

/* Each pins 12 KiB of its channel, and any further slots in the map: 51 MiB at most, in all. */
#define CORELEND_MAX_CLIENTS 4096

/* A page, less the headers of a message. */
#define CORELEND_TASKS_TEXT_SIZE 4000

enum corelend_command {
	CORELEND_COMMAND_UNSPECIFIED,
	CORELEND_COMMAND_ACQUIRE,
	CORELEND_COMMAND_ATTACH,
	CORELEND_COMMAND_SAMPLE,
	CORELEND_COMMAND_DECIDE,
	CORELEND_COMMAND_NARROW,
	CORELEND_COMMAND_RELEASE,
	CORELEND_COMMAND_LEND,
	CORELEND_COMMAND_PUBLISH,
	CORELEND_COMMAND_INSPECT,
	CORELEND_COMMAND_HOLD,
	CORELEND_COMMAND_RESUME,
	CORELEND_COMMAND_COUNT
};

enum corelend_attribute {
	CORELEND_ATTRIBUTE_UNSPECIFIED,
	CORELEND_ATTRIBUTE_VERSION,
	CORELEND_ATTRIBUTE_PID,
	CORELEND_ATTRIBUTE_PIDFD,
	CORELEND_ATTRIBUTE_UID,
	CORELEND_ATTRIBUTE_CHANNEL,
	CORELEND_ATTRIBUTE_KNOBS,
	CORELEND_ATTRIBUTE_CPUS,
	CORELEND_ATTRIBUTE_REASON,
	CORELEND_ATTRIBUTE_TID,
	CORELEND_ATTRIBUTE_QUOTA_UID,
	CORELEND_ATTRIBUTE_CPU,
	CORELEND_ATTRIBUTE_TEXT,
	CORELEND_ATTRIBUTE_RUNNABLE,
	CORELEND_ATTRIBUTE_COUNT
};

enum corelend_knob_attribute {
	CORELEND_KNOB_ATTRIBUTE_UNSPECIFIED,
	CORELEND_KNOB_ATTRIBUTE_BACKEND,
	CORELEND_KNOB_ATTRIBUTE_BUDGET,
	CORELEND_KNOB_ATTRIBUTE_CAPACITY,
	CORELEND_KNOB_ATTRIBUTE_THREADS,
	CORELEND_KNOB_ATTRIBUTE_PLACEMENT,
	CORELEND_KNOB_ATTRIBUTE_WORKERS,
	CORELEND_KNOB_ATTRIBUTE_DISPATCH,
	CORELEND_KNOB_ATTRIBUTE_COUNT
};

#endif

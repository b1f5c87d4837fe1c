/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The agent's socket: SOCK_SEQPACKET, with one struct corelend_request to a packet, or for the
 * three requests about names one struct corelend_name_request.
 *
 * CORELEND_REQUEST_JOIN carries the channel as SCM_RIGHTS, sealed against shrinking, growing and
 * further seals. It has no reply: the agent closes the connection once the first decision stands.
 *
 * Every other reply is one byte that carries a memfd
 * holding a JSON object, so that the agent never waits for a reader. A refusal is an object with
 * the key "error".
 */
#ifndef _UAPI_CORELEND_SOCKET_H
#define _UAPI_CORELEND_SOCKET_H

#include <corelend/channel_base.h>

#define CORELEND_MODULE_DIRECTORY "/sys/kernel/corelend"
#define CORELEND_SYSTEM_DIRECTORY "/run/corelend"
#define CORELEND_SYSTEM_SOCKET CORELEND_SYSTEM_DIRECTORY "/agent.sock"

/* How "corelend run" speaks to the runtime in its descendants. */
#define CORELEND_ENV_SOCKET "CORELEND_SOCKET" /* the path, in place of the system agent's */
#define CORELEND_ENV_RUN "CORELEND_RUN" /* the run's token, in hexadecimal */
#define CORELEND_ENV_AWAIT "CORELEND_AWAIT" /* knobs are fixed: briefly await the first decision */
#define CORELEND_ENV_DRY_RUN "CORELEND_DRY_RUN" /* change nothing before that decision either */
#define CORELEND_ENV_PTRACER "CORELEND_PTRACER" /* the agent's PID, if Yama must be told it */

/* The name of a channel that a program has mapped, and locked, for a system agent yet to start. */
#define CORELEND_WAITING_NAME "corelend-waiting"

enum corelend_request_kind {
	CORELEND_REQUEST_JOIN = 1,
	CORELEND_REQUEST_OPEN_RUN, /* lasts as long as the connection; replied to only if refused */
	CORELEND_REQUEST_REPORT, /* on the connection that opened the run */
	CORELEND_REQUEST_STATUS,
	CORELEND_REQUEST_OVERVIEW, /* the clients' totals and decisions alone */
	CORELEND_REQUEST_CLIENT, /* one client, with its history */
	CORELEND_REQUEST_HAND_OVER, /* another process, with its channel and a pidfd */
	CORELEND_REQUEST_ATTACH, /* root's: adds a name, with the request's settings */
	CORELEND_REQUEST_DETACH, /* root's: removes one */
	CORELEND_REQUEST_NAMES, /* root's: lists them, as the replies to those two do */
};

enum corelend_knob {
	CORELEND_KNOB_BACKEND,
	CORELEND_KNOB_BUDGET,
	CORELEND_KNOB_CAPACITY,
	CORELEND_KNOB_THREADS,
	CORELEND_KNOB_PLACEMENT,
	CORELEND_KNOB_WORKERS,
	CORELEND_KNOB_DISPATCH,
	CORELEND_KNOB_GANG,
	CORELEND_KNOB_RESIZE,
	CORELEND_KNOB_LOOPS,
	CORELEND_KNOB_COUNT
};

#define CORELEND_RUN_DRY 0x1 /* observe and advise, but apply nothing */
#define CORELEND_RUN_AUTO_PLACEMENT 0x2 /* the tuner may place the program's threads */
#define CORELEND_RUN_PASSES 0x4 /* the report lists the passes through loops, for a trace */

/**
 * struct corelend_settings - what a user asked of a run
 * @fixed: bit n is set when enum corelend_knob n keeps its value in @knobs
 * @flags: CORELEND_RUN_*
 * @knobs: the values
 */
struct corelend_settings {
	__u32 fixed;
	__u32 flags;
	struct corelend_knobs knobs;
};

/**
 * struct corelend_request - one packet
 * @version: CORELEND_UAPI_VERSION; this and the next two are alike in every version
 * @kind: an enum corelend_request_kind
 * @run: the token of the run to open or to join, or 0; only root's is good for other users
 * @uid: in its place for CORELEND_REQUEST_HAND_OVER, which also uses all that follows
 * @settings: for CORELEND_REQUEST_OPEN_RUN
 * @build_id: for CORELEND_REQUEST_JOIN: the start of the program's GNU build ID, padded with zeroes
 * @pid: for CORELEND_REQUEST_CLIENT
 */
struct corelend_request {
	__u32 version;
	__u32 kind;
	union {
		__u64 run;
		__u32 uid;
	};
	struct corelend_settings settings;
	__u8 build_id[CORELEND_BUILD_ID_SIZE];
	__u32 pid;
};

#define CORELEND_NAME_TEXT_SIZE 512

enum corelend_name_kind {
	CORELEND_NAME_PROCESS = 1, /* and its descendants */
	CORELEND_NAME_UNIT,
	CORELEND_NAME_CGROUP, /* and those beneath it */
};

/**
 * struct corelend_name - programs that root gives to the system agent
 * @kind: an enum corelend_name_kind
 * @text: a PID in decimal; a unit with its type; or a path as in /proc/PID/cgroup, "" for the root
 */
struct corelend_name {
	__u32 kind;
	char text[CORELEND_NAME_TEXT_SIZE];
};

struct corelend_name_request {
	struct corelend_request head;
	struct corelend_name name;
};

#endif

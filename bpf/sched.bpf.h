/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Keeps the map "sched" from the module's ticks, and tells the agent what it must hear of soon.
 *
 * A tick adds at most one entry to each map, so no rate of forks can replace them faster than the
 * CPUs tick, and the entries that go first are those of processes that do not run.
 *
 * Ticks on several CPUs share an entry without a lock. Its totals are added atomically. The rest
 * are estimates, in which a race loses a sample.
 */
#ifndef CORELEND_BPF_SCHED_H
#define CORELEND_BPF_SCHED_H

#include <corelend/maps.h>
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "events.h"

#define MILLISECOND 1000000ULL

/* A thread that is younger at its first tick counts from its start, and others from that tick. */
#define YOUNG (1000 * MILLISECOND)

/* A process is busy if it runs or waits for one part in so many of a window, and at least so long. */
#define BUSY_FRACTION 5
#define BUSY_DEMAND (16 * MILLISECOND)

/* The agent hears of a busy process at most this often. */
#define ANNOUNCEMENT_PERIOD (200 * MILLISECOND)

/* A process may ask a burst of questions, and then one in each period. */
#define QUESTION_BURST 32
#define QUESTION_PERIOD (50 * MILLISECOND)

/* A question that got no answer is repeated after this long. */
#define ANSWER_TIMEOUT (200 * MILLISECOND)

/* An address that is no longer hot gives way after about a second of ticks. */
#define LONGEST_LEAD 256

#define GOLDEN_RATIO 0x61c8864680b583ebULL

struct thread {
	__u64 born_ns, run_ns, wait_ns;
};

/* The agent enlarges these three for a machine with many CPUs. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, CORELEND_MIN_PROCESSES);
	__type(key, __u32);
	__type(value, struct corelend_sched_sample);
} sched SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, CORELEND_MIN_PROCESSES);
	__type(key, __u32);
	__type(value, struct thread);
} threads SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, CORELEND_MIN_PROCESSES);
	__type(key, struct code_place);
	__type(value, struct code_verdict);
} verdicts SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 256 << 10);
} events SEC(".maps");

/* Returns the thread's times since its last tick. */
static __always_inline struct thread advance_thread(const struct corelend_tick *tick)
{
	struct thread now = { tick->born_ns, tick->run_ns, tick->wait_ns }, since = now;
	struct thread *before = bpf_map_lookup_elem(&threads, &tick->tid);

	if (before && before->born_ns == now.born_ns && before->run_ns <= now.run_ns &&
	    before->wait_ns <= now.wait_ns) {
		since.run_ns -= before->run_ns;
		since.wait_ns -= before->wait_ns;
		*before = now;
		return since;
	}
	bpf_map_update_elem(&threads, &tick->tid, &now, BPF_ANY);
	return tick->time_ns - tick->born_ns < YOUNG ? since : (struct thread){ 0 };
}

static __always_inline struct corelend_sched_sample *find_process(const struct corelend_tick *tick)
{
	struct corelend_sched_sample *process = bpf_map_lookup_elem(&sched, &tick->pid);
	struct corelend_sched_sample fresh;

	if (process && process->identity.start_ns == tick->identity.start_ns &&
	    process->identity.executions == tick->identity.executions)
		return process;
	fresh = (struct corelend_sched_sample){ .identity = tick->identity,
						.since_ns = tick->time_ns,
						.window_ns = tick->time_ns };
	bpf_map_update_elem(&sched, &tick->pid, &fresh, process ? BPF_ANY : BPF_NOEXIST);
	return bpf_map_lookup_elem(&sched, &tick->pid);
}

/* Boyer and Moore's majority vote, among the addresses that hash to each record. */
static __always_inline void count_address(struct corelend_sched_sample *process, __u64 address)
{
	struct corelend_hot_address *hot =
		&process->hot[address * GOLDEN_RATIO >> (64 - CORELEND_HOT_BITS)];
	__u64 lead = *(volatile __u64 *)&hot->lead;

	if (!lead)
		hot->address = address;
	if (hot->address == address)
		hot->lead = lead < LONGEST_LEAD ? lead + 1 : lead;
	else if (lead)
		hot->lead = lead - 1;
}

static __always_inline void ask(const struct code_place *place)
{
	struct code_question *question = bpf_ringbuf_reserve(&events, sizeof(*question), 0);
	const char *start = (const char *)(place->address - code_offset(place->address));

	if (!question)
		return;
	question->event = (struct event){ EVENT_QUESTION, place->pid };
	question->place = *place;
	/* This never waits for a page, and leaves zeroes if it fails. */
#pragma unroll
	for (long piece = 0; piece < CODE_PIECES; piece++)
		bpf_probe_read_user(question->code + piece * CODE_PIECE, CODE_PIECE,
				    start + piece * CODE_PIECE);
	bpf_ringbuf_submit(question, BPF_RB_FORCE_WAKEUP);
}

/* Code is examined only where ticks have found a busy process twice. */
static __always_inline int spins_at(struct corelend_sched_sample *process,
				    const struct corelend_tick *tick)
{
	struct code_place place = { tick->pid, process->since_ns, tick->address };
	struct code_verdict *verdict = bpf_map_lookup_elem(&verdicts, &place);
	__u64 now_ns = tick->time_ns;

	if (!verdict) {
		bpf_map_update_elem(&verdicts, &place, &(struct code_verdict){ 0 }, BPF_NOEXIST);
		return 0;
	}
	if (process->announced && verdict->next_ns <= now_ns &&
	    process->question_ns < now_ns + QUESTION_BURST * QUESTION_PERIOD) {
		verdict->next_ns = now_ns + ANSWER_TIMEOUT;
		process->question_ns = (process->question_ns > now_ns ? process->question_ns :
									now_ns) +
				       QUESTION_PERIOD;
		ask(&place);
	}
	return !!verdict->spins;
}

static __always_inline void announce_if_busy(struct corelend_sched_sample *process,
					     const struct corelend_tick *tick)
{
	__u64 total_ns = process->run_ns + process->wait_ns;
	__s64 demand_ns = total_ns - process->window_demand_ns;
	__s64 window_ns = tick->time_ns - process->window_ns;
	int busy = demand_ns * BUSY_FRACTION >= window_ns, known;

	if (busy && (demand_ns < (__s64)BUSY_DEMAND ||
		     (process->announced && window_ns < (__s64)ANNOUNCEMENT_PERIOD)))
		return;
	/* The agent is reading the ring anyway while it knows of a busy process. */
	known = process->announced && window_ns < 2 * (__s64)ANNOUNCEMENT_PERIOD;
	if (busy)
		bpf_ringbuf_output(&events, &(struct event){ EVENT_BUSY, tick->pid },
				   sizeof(struct event),
				   known ? BPF_RB_NO_WAKEUP : BPF_RB_FORCE_WAKEUP);
	process->announced = busy;
	process->window_ns = tick->time_ns;
	process->window_demand_ns = total_ns;
}

SEC("raw_tp/corelend_tick")
int BPF_PROG(corelend_tick, const struct corelend_tick *original)
{
	struct corelend_sched_sample *process;
	struct corelend_tick tick;
	struct thread since;
	int spins;

	if (bpf_probe_read_kernel(&tick, sizeof(tick), original))
		return 0;
	process = find_process(&tick);
	if (!process)
		return 0;
	since = advance_thread(&tick);
	__sync_fetch_and_add(&process->run_ns, since.run_ns);
	__sync_fetch_and_add(&process->wait_ns, since.wait_ns);
	__sync_fetch_and_add(&process->samples, 1);
	process->identity = tick.identity;
	process->flags = tick.flags;
	process->time_ns = tick.time_ns;
	announce_if_busy(process, &tick);

	spins = tick.flags & CORELEND_TICK_YIELDS;
	if (tick.address) {
		count_address(process, tick.address);
		spins = tick.flags & CORELEND_TICK_64_BIT && spins_at(process, &tick);
		if (spins)
			process->spin_address = tick.address;
	}
	if (spins) {
		__sync_fetch_and_add(&process->spin_ns, since.run_ns);
		__sync_fetch_and_add(&process->spinning_samples, 1);
	}
	return 0;
}

/* If the other threads go on after the main one, the process gets a new entry. */
SEC("raw_tp/sched_process_exit")
int BPF_PROG(corelend_exit)
{
	__u64 numbers = bpf_get_current_pid_tgid();
	__u32 pid = numbers >> 32, tid = numbers;

	bpf_map_delete_elem(&threads, &tid);
	if (tid == pid)
		bpf_map_delete_elem(&sched, &pid);
	return 0;
}

SEC("raw_tp/corelend_wanted")
int BPF_PROG(corelend_wanted, __u32 cpu)
{
	bpf_ringbuf_output(&events, &(struct event){ EVENT_WANTED, cpu }, sizeof(struct event),
			   BPF_RB_FORCE_WAKEUP);
	return 0;
}

#endif

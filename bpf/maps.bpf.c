// SPDX-License-Identifier: GPL-2.0
/*
 * Copies the module's tracepoints (kmod/trace.h) into the maps of <corelend/maps.h>. Raw
 * tracepoints need neither the module's BTF nor a kernel's headers. The module fires a client's
 * one at a time, under its lock.
 */
#include <corelend/maps.h>
#include <corelend/netlink.h>
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "sched.bpf.h"

char LICENSE[] SEC("license") = "GPL";

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, CORELEND_MAX_TASKS);
	__type(key, struct corelend_task_key);
	__type(value, struct corelend_task_sample);
} tasks SEC(".maps");

/* The agent cuts this down to the machine's possible CPUs. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, CORELEND_MAX_CPUS);
	__type(key, __u32);
	__type(value, struct corelend_cpu_sample);
} cpus SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, CORELEND_MAX_CLIENTS);
	__type(key, __u32);
	__type(value, struct corelend_decision_record);
} decisions SEC(".maps");

SEC("raw_tp/corelend_task")
int BPF_PROG(corelend_task, __u32 pid, __u32 slot, const struct corelend_task_sample *sample)
{
	struct corelend_task_key key = { pid, slot };
	struct corelend_task_sample copy;

	if (!bpf_probe_read_kernel(&copy, sizeof(copy), sample))
		bpf_map_update_elem(&tasks, &key, &copy, BPF_ANY);
	return 0;
}

SEC("raw_tp/corelend_cpu")
int BPF_PROG(corelend_cpu, __u32 cpu, const struct corelend_cpu_sample *sample)
{
	struct corelend_cpu_sample copy;

	if (!bpf_probe_read_kernel(&copy, sizeof(copy), sample))
		bpf_map_update_elem(&cpus, &cpu, &copy, BPF_ANY);
	return 0;
}

SEC("raw_tp/corelend_decision")
int BPF_PROG(corelend_decision, __u32 pid, const struct corelend_decision_record *record)
{
	struct corelend_decision_record copy;

	if (!bpf_probe_read_kernel(&copy, sizeof(copy), record))
		bpf_map_update_elem(&decisions, &pid, &copy, BPF_ANY);
	return 0;
}

/* Fired for each slot, since bpf_loop() needs the JIT and the verifier is slow on a plain loop. */
SEC("raw_tp/corelend_release")
int BPF_PROG(corelend_release, __u32 pid, __u32 slot)
{
	bpf_map_delete_elem(&tasks, &(struct corelend_task_key){ pid, slot });
	if (!slot)
		bpf_map_delete_elem(&decisions, &pid);
	return 0;
}

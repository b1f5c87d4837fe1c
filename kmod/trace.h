/* SPDX-License-Identifier: GPL-2.0 */
/* The BPF programs copy what these point to into the maps of <corelend/maps.h>. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM corelend

#if !defined(CORELEND_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define CORELEND_TRACE_H

#include <corelend/maps.h>
#include <linux/tracepoint.h>

/* clang-format off */
TRACE_EVENT(corelend_task,
	    TP_PROTO(u32 pid, u32 slot, const struct corelend_task_sample *sample),
	    TP_ARGS(pid, slot, sample),
	    TP_STRUCT__entry(__field(u32, pid)
			     __field(u32, slot)
			     __field(u32, tid)
			     __field(u64, commits)
			     __field(u64, aborts)),
	    TP_fast_assign(__entry->pid = pid;
			   __entry->slot = slot;
			   __entry->tid = sample->tid;
			   __entry->commits = sample->counts.commits;
			   __entry->aborts = sample->counts.aborts;),
	    TP_printk("pid=%u slot=%u tid=%u commits=%llu aborts=%llu", __entry->pid,
		      __entry->slot, __entry->tid, __entry->commits, __entry->aborts));

TRACE_EVENT(corelend_cpu,
	    TP_PROTO(u32 cpu, const struct corelend_cpu_sample *sample),
	    TP_ARGS(cpu, sample),
	    TP_STRUCT__entry(__field(u32, cpu)
			     __field(u64, idle_ns)),
	    TP_fast_assign(__entry->cpu = cpu;
			   __entry->idle_ns = sample->idle_ns;),
	    TP_printk("cpu=%u idle_ns=%llu", __entry->cpu, __entry->idle_ns));

TRACE_EVENT(corelend_decision,
	    TP_PROTO(u32 pid, const struct corelend_decision_record *record),
	    TP_ARGS(pid, record),
	    TP_STRUCT__entry(__field(u32, pid)
			     __array(char, reason, CORELEND_REASON_SIZE)),
	    TP_fast_assign(__entry->pid = pid;
			   memcpy(__entry->reason, record->reason, CORELEND_REASON_SIZE);),
	    TP_printk("pid=%u reason=%s", __entry->pid, __entry->reason));

TRACE_EVENT(corelend_release,
	    TP_PROTO(u32 pid, u32 slot),
	    TP_ARGS(pid, slot),
	    TP_STRUCT__entry(__field(u32, pid)
			     __field(u32, slot)),
	    TP_fast_assign(__entry->pid = pid;
			   __entry->slot = slot;),
	    TP_printk("pid=%u slot=%u", __entry->pid, __entry->slot));

TRACE_EVENT(corelend_tick,
	    TP_PROTO(const struct corelend_tick *tick),
	    TP_ARGS(tick),
	    TP_STRUCT__entry(__field(u32, tid)
			     __field(u32, flags)
			     __field(u64, address)
			     __field(u64, run_ns)
			     __field(u64, wait_ns)),
	    TP_fast_assign(__entry->tid = tick->tid;
			   __entry->flags = tick->flags;
			   __entry->address = tick->address;
			   __entry->run_ns = tick->run_ns;
			   __entry->wait_ns = tick->wait_ns;),
	    TP_printk("tid=%u flags=%u address=%#llx run_ns=%llu wait_ns=%llu", __entry->tid,
		      __entry->flags, __entry->address, __entry->run_ns, __entry->wait_ns));

TRACE_EVENT(corelend_wanted,
	    TP_PROTO(u32 cpu),
	    TP_ARGS(cpu),
	    TP_STRUCT__entry(__field(u32, cpu)),
	    TP_fast_assign(__entry->cpu = cpu;),
	    TP_printk("cpu=%u", __entry->cpu));
/* clang-format on */

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>

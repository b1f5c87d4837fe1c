// SPDX-License-Identifier: MIT
/* Follows the agent's decision, and runs the scheduler at the calls where that is safe. */
#include "lib/speculate/parent/dispatch.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/single_threaded.h>
#include <time.h>

#include "lib/client/client.h"
#include "lib/speculate/api/modules.h"
#include "lib/speculate/parent/private_mmap.h"
#include "lib/speculate/parent/runtime.h"
#include "lib/speculate/parent/syscall_detect.h"
#include "lib/speculate/shared/call_stack.h"
#include "lib/speculate/shared/frozen.h"
#include "lib/speculate/parent/process_info.h"
#include "lib/base/clock.h"

/* How often the decision's expiry, the program's affinity and the workers' health are looked at. */
#define REVIEW_NS (4 * MILLISECOND)

/* What blocking and unblocking signals takes, which falls outside the runtime's own timing. */
#define UNTIMED_NS 400

#define LOCK_NAP_NS (100 * MICROSECOND)

static struct runtime *runtime;

/* It has been unmapped from @vma_cache on. */
static bool unmapped;

/* The runtime works here, so a call needs no more of the program's stack than with no agent. */
static char own_stack[64 * KIB] __attribute__((aligned(16)));

/* The thread that is using the worker pool, or NULL. Any thread may have to dismiss it. */
static void *worker_pool_holder;

static bool try_lock_worker_pool(void)
{
	void *none = NULL;

	/* The last holder's writes before ours; pairs with unlock_worker_pool(). */
	return __atomic_compare_exchange_n(&worker_pool_holder, &none, __builtin_thread_pointer(),
					   false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

static void unlock_worker_pool(void)
{
	/* Our writes before the next holder's; pairs with try_lock_worker_pool(). */
	__atomic_store_n(&worker_pool_holder, NULL, __ATOMIC_RELEASE);
}

static uint32_t decision_sequence(const struct corelend_channel *channel)
{
	return __atomic_load_n(&channel->decision_page.sequence, __ATOMIC_RELAXED);
}

static size_t runtime_size(void)
{
	return offsetof(struct runtime, predictor) + predictor_size();
}

static bool has_agent(void)
{
	const struct corelend_channel *channel = corelend_client_channel();

	return channel->header.magic || decision_sequence(channel);
}

static bool create_runtime(void)
{
	size_t size = runtime_size();
	struct runtime *created;

	process_info.obstacle = process_admit_worker();
	created = process_info.obstacle ? NULL : private_mmap(size, PROT_READ | PROT_WRITE);
	if (created && !SYSCALL(madvise, created, size, MADV_WIPEONFORK)) {
		runtime = created;
		return true;
	}
	if (created)
		private_munmap(created, size);
	process_info.obstacle = process_info.obstacle ?: CORELEND_OBSTACLE_SYSTEM;
	process_info.thread = 0;
	function_stats_obstacle(process_info.obstacle);
	return false;
}

/* A new decision ends a back-off early. */
static bool is_backing_off(void)
{
	struct backoff *backoff = &runtime->scheduler.backoff;

	if (!backoff->until_ns)
		return false;
	if (backoff_skips_clock(backoff) ||
	    (read_clock_ns(CLOCK_MONOTONIC_COARSE) < backoff->until_ns &&
	     decision_sequence(runtime->channel) == runtime->sequence))
		return true;
	backoff_end(backoff, corelend_client_counts()->calls);
	return false;
}

static uint64_t read_clock(struct scheduler *scheduler)
{
	return process_now_ns();
}

static const struct scheduler_ops runtime_ops = {
	.now_ns = read_clock,
	.submit = &runtime_submit_ops,
	.complete = &runtime_complete_ops,
};

static void review(uint64_t now_ns)
{
	struct corelend_decision *decision = &runtime->decision;

	if (!runtime->channel) {
		runtime->channel = corelend_client_channel();
		runtime->process = SYSCALL(getpid, 0);
		scheduler_start(&runtime->scheduler, &runtime_ops, runtime->channel,
				&runtime->predictor, &runtime->workers.queues, now_ns);
	} else if (now_ns - runtime->reviewed_ns < REVIEW_NS &&
		   runtime->frozen_epoch == frozen.epoch &&
		   decision_sequence(runtime->channel) == runtime->sequence) {
		return;
	}
	runtime->reviewed_ns = now_ns;
	runtime->frozen_epoch = frozen.epoch;
	runtime->sequence = corelend_client_decision(decision);
	runtime->scheduler.always = decision->knobs.dispatch == CORELEND_DISPATCH_ALWAYS;
	if (decision->knobs.dispatch >= CORELEND_DISPATCH_NEVER)
		decision->lent_cpus = (struct corelend_cpus){ 0 };
	/* Another process can set such a limit. */
	if (runtime->workers.queues.count && process_limits_memory()) {
		decision->lent_cpus = (struct corelend_cpus){ 0 };
		function_stats_obstacle(CORELEND_OBSTACLE_RESOURCE_LIMIT);
	}
	worker_pool_update(&runtime->workers, &decision->lent_cpus, decision->knobs.placement);
}

/* Returns false for a stack that may have live memory below it. */
static bool note_site(struct site *site, const struct call *call)
{
	if (site->function != call->function)
		*site = (struct site){
			.function = call->function,
			.record = function_stats_find(&runtime->function_stats,
						      (uintptr_t)call->function),
		};
	site->record->calls++;
	if (site->stack != call->stack || site->caller != call->caller) {
		site->stack = call->stack;
		site->caller = call->caller;
		site->inner_stack = process_is_inner_stack(call->stack);
	}
	if (site->inner_stack)
		function_stats_obstacle(CORELEND_OBSTACLE_OTHER_STACK);
	return !site->inner_stack;
}

static bool can_read(const struct call *call, size_t size)
{
	uintptr_t args = (uintptr_t)call->args;

	return !size ||
	       (page_of(args) == page_of(call->stack) &&
		page_of(args + size - 1) == page_of(args)) ||
	       process_can_access(args, size, false);
}

/* Another thread could unmap a page between the look at it and the read. */
static bool has_other_threads(void)
{
	enum corelend_obstacle obstacle = __libc_single_threaded ? CORELEND_OBSTACLE_NONE :
								   process_check_threads();

	if (!obstacle) {
		function_stats_lift_obstacle(CORELEND_OBSTACLE_THREADS);
		return false;
	}
	function_stats_obstacle(obstacle);
	scheduler_cancel_all(&runtime->scheduler, CORELEND_FAILURE_THREADS);
	return true;
}

static bool has_uncopied_state(void)
{
	if (!processor_has_uncopied_state(&process_info.processor)) {
		function_stats_lift_obstacle(CORELEND_OBSTACLE_PROCESSOR_STATE);
		return false;
	}
	function_stats_obstacle(CORELEND_OBSTACLE_PROCESSOR_STATE);
	return true;
}

static bool observe(struct call *call)
{
	struct predictor *predictor = &runtime->predictor;
	size_t size = smaller(call->size, sizeof(predictor->sites[0].words));
	uintptr_t args = (uintptr_t)call->args;

	if (runtime->decision.knobs.dispatch >= CORELEND_DISPATCH_NEVER || has_other_threads() ||
	    has_uncopied_state() || !can_read(call, size))
		return false;
	call->site = scheduler_observe(&runtime->scheduler, (uintptr_t)call->function, call->caller,
				       call->args, size);
	if (!note_site(&runtime->sites[call->site], call))
		return false;
	if (runtime->scheduler.backoff.observed == 1)
		runtime->sample_until = predictor->calls + DENSE_SAMPLES;
	/* This runtime links its frames into thread-local storage, and glibc's are near by. */
	page_predict_add(&runtime->page_predictor, process_info.thread, predictor->calls);
	page_predict_add(&runtime->page_predictor, (uintptr_t)&errno, predictor->calls);
	if (size && (predictor->sites[call->site].in_place || predictor->calls == 1)) {
		page_predict_add(&runtime->page_predictor, args, predictor->calls);
		page_predict_add(&runtime->page_predictor, args + size - 1, predictor->calls);
	}
	if (predictor->calls < runtime->sample_until)
		page_predict_sample(&runtime->page_predictor, predictor->calls, call->stack);
	return true;
}

static void finish_observing(struct call *call)
{
	struct scheduler *scheduler = &runtime->scheduler;
	struct corelend_function *record = runtime->sites[call->site].record;
	uint64_t now_ns = process_now_ns();

	record->saved_ns += scheduler_leave(scheduler, now_ns, UNTIMED_NS);
	record->call_ns = scheduler->sites[call->site].call_ns;
	call->committed = scheduler->call.committed;
	call->started_ns = call->committed ? 0 : now_ns;
}

static void note_other_caller(void)
{
	if (process_info.obstacle)
		function_stats_obstacle(process_info.obstacle);
	else if ((uintptr_t)__builtin_thread_pointer() == process_info.thread)
		function_stats_obstacle(CORELEND_OBSTACLE_OTHER_STACK);
	else if (process_info.thread)
		function_stats_obstacle(CORELEND_OBSTACLE_THREADS);
}

static void schedule_call(struct call *call)
{
	struct scheduler *scheduler = &runtime->scheduler;
	uint64_t now_ns = process_now_ns();
	bool observed;

	runtime->call = call;
	review(now_ns);
	scheduler_enter(scheduler, now_ns, corelend_client_counts()->calls);
	observed = observe(call);
	if (!observed || !scheduler_run(scheduler)) {
		scheduler_back_off(scheduler, read_clock_ns(CLOCK_MONOTONIC_COARSE));
		syscall_detect_remove();
	}
	if (observed)
		finish_observing(call);
}

/* There may be a filter already. Any workers were ended before that code was loaded. */
static void stop_without_system_call(void)
{
	process_info.obstacle = CORELEND_OBSTACLE_OWN_SYSTEM_CALLS;
	process_info.thread = 0;
	client_sandboxed = runtime;
	function_stats_obstacle(process_info.obstacle);
}

void dispatch_call(struct call *call)
{
	const uint64_t all_signals = ~0ULL;

	if (!process_is_main_thread(call->stack)) {
		note_other_caller();
		return;
	}
	if (!runtime && !has_agent())
		return;
	if (modules_can_bypass()) {
		stop_without_system_call();
		return;
	}
	if ((!runtime && !create_runtime()) || is_backing_off())
		return;
	/* A handler must not see half a commit, change what was checked, or jump out of here. */
	SYSCALL(rt_sigprocmask, SIG_SETMASK, &all_signals, &call->signals, sizeof(all_signals));
	call->signals_blocked = true;
	if (!try_lock_worker_pool())
		return;
	if (process_info.thread)
		call_on_stack(call, 0, schedule_call, (uintptr_t)own_stack + sizeof(own_stack));
	unlock_worker_pool();
}

void dispatch_unblock(const struct call *call)
{
	SYSCALL(rt_sigprocmask, SIG_SETMASK, &call->signals, NULL, sizeof(call->signals));
}

void dispatch_measure(const struct call *call)
{
	if (runtime && !client_sandboxed)
		scheduler_time_call(&runtime->scheduler, call->site,
				    process_now_ns() - call->started_ns);
}

static bool is_main_thread(void)
{
	return (uintptr_t)__builtin_thread_pointer() == process_info.thread;
}

/* The child of a fork finds the runtime blank. */
static bool is_running(void)
{
	return runtime && !unmapped && runtime->channel;
}

/* The child of vfork() does not, since it has the program's memory. */
static bool owns_runtime(void)
{
	return is_running() && !client_sandboxed && runtime->process == SYSCALL(getpid, 0);
}

/* The first few pages stay, since the main thread reads them without the lock. */
static void unmap_runtime(void)
{
	size_t kept = round_up(offsetof(struct runtime, vma_cache), PAGE_BYTES);

	private_munmap((char *)runtime + kept, runtime_size() - kept);
	if (is_main_thread())
		syscall_detect_remove();
	unmapped = true;
	process_info.thread = 0;
}

static void end_workers(bool for_good)
{
	const struct timespec nap = { .tv_nsec = LOCK_NAP_NS };
	const uint64_t all_signals = ~0ULL;
	uint64_t signals = 0;

	/* glibc's free() can abort during a commit, and the program's handler then exits. */
	if (__atomic_load_n(&worker_pool_holder, __ATOMIC_RELAXED) == __builtin_thread_pointer())
		return;
	SYSCALL(rt_sigprocmask, SIG_SETMASK, &all_signals, &signals, sizeof(signals));
	while (!try_lock_worker_pool())
		SYSCALL(nanosleep, &nap, NULL);
	if (is_running()) {
		scheduler_cancel_all(&runtime->scheduler, CORELEND_FAILURE_CANCELLED);
		worker_pool_dismiss(&runtime->workers);
		if (for_good)
			unmap_runtime();
	}
	unlock_worker_pool();
	SYSCALL(rt_sigprocmask, SIG_SETMASK, &signals, NULL, sizeof(signals));
}

bool dispatch_has_begun(void)
{
	return runtime && !unmapped;
}

void dispatch_end_workers(void)
{
	if (owns_runtime())
		end_workers(false);
}

/* Workers die with the program anyway, but would then be left for another process to reap. */
__attribute__((destructor)) static void end_workers_at_exit(void)
{
	if (owns_runtime())
		end_workers(true);
}

void dispatch_retire(enum corelend_obstacle obstacle)
{
	if (owns_runtime()) {
		function_stats_obstacle(obstacle);
		end_workers(true);
	} else if (client_sandboxed || is_running()) {
		/* The child of vfork() restricts only itself. */
		return;
	} else if (runtime && !unmapped && is_main_thread()) {
		unmap_runtime();
	}
	process_info.obstacle = obstacle;
	process_info.thread = 0;
	client_sandboxed = obstacle == CORELEND_OBSTACLE_SECCOMP;
}

// SPDX-License-Identifier: MIT
/*
 * Begin, commit, cancel and restart, on whichever back end admission control allows.
 *
 * Nested transactions are flattened, except that one that may cancel gets a checkpoint. While
 * there is any checkpoint, all code runs instrumented and every write can be taken back.
 *
 * Privatization safety is by quiescence: a transaction that has written, or has read a recent
 * write, returns only when the attempts that overlapped it have ended. No doomed attempt can
 * then touch memory that the program has taken out of shared use, or unmapped.
 */
#include "lib/tm/transaction.h"

#include "lib/tm/access.h"
#include "lib/tm/actions.h"
#include "lib/tm/admission.h"
#include "lib/tm/backend.h"
#include "lib/tm/exceptions.h"
#include "lib/tm/fork.h"
#include "lib/tm/sampling.h"

/* After this many restarts a transaction runs alone, so that even a long one gets through. */
#define MOST_RESTARTS 8

/* Pauses after the first conflict, at most. Each further one doubles it. */
#define FIRST_BACKOFF 4

static bool may_skip_barriers(uint32_t properties)
{
	const uint32_t needed = ITM_HAS_INSTRUMENTED | ITM_HAS_UNINSTRUMENTED | ITM_NEVER_CANCELS;

	/* An irrevocable one counts as an update, which takes the longer commit. */
	return (properties & (needed | ITM_GOES_IRREVOCABLE)) == needed;
}

static bool must_be_irrevocable(uint32_t properties)
{
	return (properties & (ITM_HAS_INSTRUMENTED | ITM_GOES_IRREVOCABLE)) != ITM_HAS_INSTRUMENTED;
}

static struct tm_checkpoint *outermost_checkpoint(const struct tm_thread *self)
{
	return (struct tm_checkpoint *)self->checkpoints.start;
}

/* Returns the checkpoint of the innermost transaction, or NULL if it has none of its own. */
static struct tm_checkpoint *own_checkpoint(const struct tm_thread *self)
{
	struct tm_checkpoint *end = (struct tm_checkpoint *)self->checkpoints.next;

	return tm_revocable(self) && end[-1].depth == self->depth ? &end[-1] : NULL;
}

static always_inlined void push_checkpoint(struct tm_thread *self,
					   const struct tm_registers *registers)
{
	struct tm_checkpoint *checkpoint = tm_vector_push(&self->checkpoints, sizeof(*checkpoint));
	const volatile uintptr_t *saved = registers->callee_saved;

	/* By words, as they were stored a moment ago: a wider load would wait for the stores. */
	checkpoint->registers.stack = registers->stack;
#pragma GCC unroll 6
	for (int index = 0; index < 6; index++)
		checkpoint->registers.callee_saved[index] = saved[index];
	checkpoint->registers.return_address = registers->return_address;
	checkpoint->undo_mark = tm_vector_size(&self->undo);
	checkpoint->action_mark = tm_vector_size(&self->actions);
	checkpoint->exception_mark = tm_vector_size(&self->exceptions);
	checkpoint->depth = self->depth;
	checkpoint->catches = self->catches;
	checkpoint->uncaught = *self->uncaught;
}

/* Chooses the code path of an outermost transaction that has been admitted. */
static always_inlined uint32_t start_attempt(struct tm_thread *self, uint32_t properties,
					     const struct tm_registers *registers, bool alone)
{
	struct tm_sampler *sampler = &self->sampler;

	self->properties = properties;
	self->stack_top = registers->stack;
	sampler->wrote = false;
	sampler->weight = 1;
	sampler->footprint = 0;
	if (!alone) {
		self->backend = tm_configuration.backend;
		self->access = self->backend->begin(self);
	}

	if (unlikely(must_be_irrevocable(properties))) {
		sampler->wrote = true;
		return properties & ITM_HAS_UNINSTRUMENTED ? ITM_RUN_UNINSTRUMENTED :
							     ITM_RUN_INSTRUMENTED;
	}
	if (self->access != TM_DIRECT || !(properties & ITM_NEVER_CANCELS)) {
		push_checkpoint(self, registers);
		return ITM_RUN_INSTRUMENTED | ITM_SAVE_VARIABLES;
	}
	if (properties & ITM_HAS_UNINSTRUMENTED) {
		sampler->weight = sampler->sampled ? sampler->gap : 0;
		if (!sampler->sampled)
			return ITM_RUN_UNINSTRUMENTED;
	}
	return ITM_RUN_INSTRUMENTED;
}

static never_inlined uint32_t begin_serial(struct tm_thread *self, uint32_t properties,
					   const struct tm_registers *registers)
{
	tm_admission_enter_serial(self);
	self->serial = true;
	return start_attempt(self, properties, registers, true);
}

/* The thread's epoch is open, and it found @fast_path. */
static never_inlined uint32_t begin_in_epoch(uint32_t properties,
					     const struct tm_registers *registers,
					     struct tm_thread *self, enum tm_fast_path fast_path)
{
	if (unlikely(fast_path == TM_FAST_PATH_NONE))
		fast_path = tm_admission_ask(self);
	if (unlikely(must_be_irrevocable(properties)) && fast_path == TM_FAST_PATH_SHARED &&
	    tm_configuration.backend->speculates) {
		tm_epoch_close(&self->presence);
		return begin_serial(self, properties, registers);
	}
	return start_attempt(self, properties, registers, fast_path == TM_FAST_PATH_ALONE);
}

static never_inlined uint32_t begin_attended(uint32_t properties,
					     const struct tm_registers *registers)
{
	struct tm_thread *self;

	tm_fork_catch_up();
	self = tm_self ?: tm_thread_attach();
	tm_sampler_begin_slow(self, registers->return_address);
	if (tm_forking)
		tm_sampler_invalidate(&self->sampler);
	self->depth = 1;
	return begin_in_epoch(properties, registers, self, tm_admission_try(self));
}

static never_inlined uint32_t begin_nested(uint32_t properties,
					   const struct tm_registers *registers,
					   struct tm_thread *self)
{
	self->bare = false;
	if (must_be_irrevocable(properties))
		tm_become_irrevocable(self);
	self->depth++;
	if (!(properties & ITM_HAS_INSTRUMENTED))
		return ITM_RUN_UNINSTRUMENTED;
	if (!(properties & ITM_NEVER_CANCELS)) {
		if (!tm_revocable(self))
			self->stack_top = registers->stack;
		push_checkpoint(self, registers);
		return ITM_RUN_INSTRUMENTED | ITM_SAVE_VARIABLES;
	}
	if (tm_revocable(self) || self->sampler.weight || !(properties & ITM_HAS_UNINSTRUMENTED))
		return ITM_RUN_INSTRUMENTED;
	return ITM_RUN_UNINSTRUMENTED;
}

/* Other threads wait for as long as the lock is held, so this too does no bookkeeping. */
static never_inlined uint32_t begin_under_lock(struct tm_thread *self)
{
	self->bare = true;
	self->backend = &tm_lock_backend;
	tm_take_global_lock(self);
	return ITM_RUN_UNINSTRUMENTED;
}

uint32_t tm_begin(uint32_t properties, const struct tm_registers *registers)
{
	struct tm_thread *self = tm_self;
	enum tm_fast_path fast_path;

	if (unlikely(!self))
		return begin_attended(properties, registers);
	if (unlikely(self->depth))
		return begin_nested(properties, registers, self);
	if (!tm_sampler_begin(&self->sampler, registers->return_address))
		return begin_attended(properties, registers);
	self->depth = 1;
	fast_path = tm_admission_try(self);
	if (likely(fast_path == TM_FAST_PATH_ALONE && may_skip_barriers(properties))) {
		self->bare = true;
		return ITM_RUN_UNINSTRUMENTED;
	}
	if (fast_path == TM_FAST_PATH_SHARED && tm_configuration.backend == &tm_lock_backend &&
	    may_skip_barriers(properties))
		return begin_under_lock(self);
	return begin_in_epoch(properties, registers, self, fast_path);
}

/* Drops the admission lock and clears every log but the actions, once the back end is done. */
static always_inlined void end_attempt(struct tm_thread *self)
{
	tm_epoch_close(&self->presence);
	if (unlikely(self->serial)) {
		self->serial = false;
		tm_admission_reopen();
	}
	self->depth = 0;
	self->access = TM_DIRECT;
	self->backend = NULL;
	self->saw_recent = false;
	self->wrote_in_place = false;
	self->newest_block.size = 0;
	self->all_blocks.size = 0;
	self->sampler.weight = 0;
	tm_vector_clear(&self->version_reads);
	tm_vector_clear(&self->value_reads);
	tm_vector_clear(&self->checkpoints);
	tm_vector_clear(&self->undo);
	tm_write_set_clear(&self->writes);
}

/* Ends the outermost transaction for good, whether it committed or was cancelled. */
static always_inlined void end_transaction(struct tm_thread *self, bool quiesce)
{
	bool repeats = unlikely(self->sampler.sampled) && tm_sampler_repeats(self);

	/* While the epoch is open, which holds any switch back. */
	if (quiesce) {
		self->switches = load_relaxed(&tm_switches);
		self->may_ask = tm_configuration.backend->answers;
	}
	end_attempt(self);
	self->restarts = 0;
	self->id = 0;
	if (quiesce)
		tm_admission_quiesce(self);
	if (unlikely(self->sampler.sampled))
		tm_sampler_end_sample(self, repeats);
}

/* Nothing that the transaction has done so far can be rolled back any more. */
static void forget_checkpoints(struct tm_thread *self)
{
	tm_vector_clear(&self->checkpoints);
	tm_vector_clear(&self->undo);
	tm_exceptions_commit(self);
}

static never_inlined void commit_with_logs(struct tm_thread *self)
{
	struct tm_sampler *sampler = &self->sampler;
	bool quiesce;

	if (unlikely(self->depth > 1)) {
		if (own_checkpoint(self))
			tm_vector_pop(&self->checkpoints, sizeof(struct tm_checkpoint));
		if (!tm_revocable(self))
			forget_checkpoints(self);
		self->depth--;
		return;
	}
	if (unlikely(!tm_vector_empty(&self->exceptions)))
		forget_checkpoints(self);
	if (unlikely(sampler->sampled))
		tm_sampler_count_sample(self);
	quiesce = self->backend && self->backend->commit(self);
	self->leaving_exception = NULL;
	tm_sampler_count_commit(sampler);
	if (sampler->wrote)
		corelend_count(&sampler->counts->updates, sampler->weight);
	end_transaction(self, quiesce);
	if (!tm_vector_empty(&self->actions))
		tm_actions_finish(self, true);
}

static always_inlined void end_bare(struct tm_thread *self)
{
	self->bare = false;
	self->depth = 0;
	tm_sampler_count_commit(&self->sampler);
	tm_epoch_close(&self->presence);
}

static never_inlined void commit_under_lock(struct tm_thread *self)
{
	tm_mutex_unlock(&tm_global_lock);
	self->backend = NULL;
	end_bare(self);
}

void _ITM_commitTransaction(void)
{
	struct tm_thread *self = tm_self;

	if (!self->bare)
		commit_with_logs(self);
	else if (unlikely(self->backend))
		commit_under_lock(self);
	else
		end_bare(self);
}

void _ITM_commitTransactionEH(void *exception)
{
	struct tm_thread *self = tm_self;

	if (self->depth == 1 && self->access != TM_DIRECT)
		self->leaving_exception = exception;
	self->bare = false;
	commit_with_logs(self);
}

static void undo_memory(struct tm_thread *self, const struct tm_checkpoint *checkpoint)
{
	tm_undo(self, checkpoint);
	tm_exceptions_roll_back(self, checkpoint);
}

/* An undo action may run transactions of its own, which must not disturb the one that restarts. */
static void undo_actions_for_restart(struct tm_thread *self)
{
	struct tm_sampler sampler = self->sampler;

	self->sampler.sampled = false;
	self->sampler.countdown = UINT32_MAX;
	self->sampler.known_sites = UINT32_MAX;
	tm_actions_finish(self, false);
	self->sampler = sampler;
}

static _Noreturn void run_again(struct tm_thread *self, bool serial)
{
	struct tm_checkpoint checkpoint = *outermost_checkpoint(self);
	uint32_t properties = self->properties, restarts = self->restarts + 1;
	uint32_t actions;

	undo_memory(self, &checkpoint);
	self->backend->roll_back(self);
	end_attempt(self);
	corelend_count(&self->sampler.counts->aborts, 1);
	if (!tm_vector_empty(&self->actions))
		undo_actions_for_restart(self);

	self->restarts = restarts;
	self->depth = 1;
	if (serial || restarts >= MOST_RESTARTS) {
		actions = begin_serial(self, properties, &checkpoint.registers);
	} else {
		for (uint32_t spin = tm_random(self) % (FIRST_BACKOFF << restarts); spin; spin--)
			tm_pause();
		actions = begin_in_epoch(properties, &checkpoint.registers, self,
					 tm_admission_try(self));
	}
	tm_resume((actions & ~ITM_SAVE_VARIABLES) | ITM_RESTORE_VARIABLES, &checkpoint.registers);
}

void tm_restart(struct tm_thread *self)
{
	run_again(self, false);
}

void tm_require_direct(struct tm_thread *self)
{
	if (self->access != TM_DIRECT)
		run_again(self, true);
}

void tm_become_irrevocable(struct tm_thread *self)
{
	if (self->access != TM_DIRECT) {
		self->properties |= ITM_GOES_IRREVOCABLE;
		run_again(self, true);
	}
	self->sampler.wrote = true;
	forget_checkpoints(self);
}

void _ITM_changeTransactionMode(uint32_t mode)
{
	tm_become_irrevocable(tm_self);
}

static void cancel_nested(struct tm_thread *self, const struct tm_checkpoint *checkpoint)
{
	/*
	 * The write set keeps only the latest value of each word, so it cannot go part way back.
	 * And NOrec would validate its reads of the blocks that the cancel frees.
	 */
	if (self->access != TM_BY_VERSION)
		tm_require_direct(self);
	undo_memory(self, checkpoint);
	tm_vector_pop(&self->checkpoints, sizeof(*checkpoint));
	self->depth--;
	self->newest_block.size = 0;
	tm_actions_undo(self, checkpoint->action_mark);
}

static void cancel_outermost(struct tm_thread *self, const struct tm_checkpoint *checkpoint)
{
	bool quiesce = self->saw_recent;

	undo_memory(self, checkpoint);
	if (self->access != TM_DIRECT)
		self->backend->roll_back(self);
	else if (self->backend)
		quiesce = self->backend->commit(self);
	self->sampler.wrote = false;
	end_transaction(self, quiesce);
	tm_actions_finish(self, false);
}

void _ITM_abortTransaction(uint32_t reason)
{
	struct tm_thread *self = tm_self;
	const struct tm_checkpoint *target = own_checkpoint(self);
	struct tm_checkpoint checkpoint;

	if ((reason & ~ITM_CANCEL_OUTER) != ITM_CANCEL)
		tm_fatal("a transaction was aborted for a reason other than __transaction_cancel");
	if (reason & ITM_CANCEL_OUTER && tm_revocable(self))
		target = outermost_checkpoint(self)->depth == 1 ? outermost_checkpoint(self) : NULL;
	if (!target)
		tm_fatal("a transaction was cancelled after it had become irrevocable");

	checkpoint = *target;
	if (checkpoint.depth == 1)
		cancel_outermost(self, &checkpoint);
	else
		cancel_nested(self, &checkpoint);
	tm_resume(ITM_SKIP_CANCELLED | ITM_RESTORE_VARIABLES, &checkpoint.registers);
}

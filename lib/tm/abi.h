/* SPDX-License-Identifier: MIT */
/* The control calls and constants of the libitm ABI, for x86-64. barriers.c has the rest. */
#ifndef CORELEND_TM_ABI_H
#define CORELEND_TM_ABI_H

#include <stddef.h>
#include <stdint.h>

#define TM_EXPORT __attribute__((visibility("default")))

#define ITM_VERSION 90
#define ITM_NO_TRANSACTION_ID 1

/* What the compiler says of a transaction. */
enum itm_property {
	ITM_HAS_INSTRUMENTED = 0x1,
	ITM_HAS_UNINSTRUMENTED = 0x2,
	/* True of the transaction itself. One that is nested in it may still cancel. */
	ITM_NEVER_CANCELS = 0x8,
	ITM_GOES_IRREVOCABLE = 0x40,
};

/* What _ITM_beginTransaction() tells the compiled code to do. */
enum itm_action {
	ITM_RUN_INSTRUMENTED = 0x1,
	ITM_RUN_UNINSTRUMENTED = 0x2,
	ITM_SAVE_VARIABLES = 0x4,
	ITM_RESTORE_VARIABLES = 0x8,
	ITM_SKIP_CANCELLED = 0x10,
};

enum itm_abort_reason {
	ITM_CANCEL = 0x1,
	ITM_CANCEL_OUTER = 0x10,
};

enum itm_execution {
	ITM_OUTSIDE,
	ITM_RETRYABLE,
	ITM_IRREVOCABLE,
};

struct itm_clone {
	void *original;
	void *clone;
};

#pragma GCC visibility push(default)

uint32_t _ITM_beginTransaction(uint32_t properties, ...) __attribute__((returns_twice));
void _ITM_commitTransaction(void);
void _ITM_commitTransactionEH(void *exception);
_Noreturn void _ITM_abortTransaction(uint32_t reason);
void _ITM_changeTransactionMode(uint32_t mode);

enum itm_execution _ITM_inTransaction(void);
uint64_t _ITM_getTransactionId(void);
int _ITM_versionCompatible(int version);
const char *_ITM_libraryVersion(void);
_Noreturn void _ITM_error(const void *location, int code);
void _ITM_dropReferences(void *start, size_t size);

void _ITM_addUserCommitAction(void (*action)(void *), uint64_t resuming_id, void *argument);
void _ITM_addUserUndoAction(void (*action)(void *), void *argument);

void *_ITM_malloc(size_t size);
void *_ITM_calloc(size_t count, size_t size);
void _ITM_free(void *block);

/* The transactional clones of operator new, new[], delete and delete[]. */
void *_ZGTtnwm(size_t size);
void *_ZGTtnam(size_t size);
void *_ZGTtnwmRKSt9nothrow_t(size_t size, const void *nothrow);
void *_ZGTtnamRKSt9nothrow_t(size_t size, const void *nothrow);
void _ZGTtdlPv(void *block);
void _ZGTtdaPv(void *block);
void _ZGTtdlPvRKSt9nothrow_t(void *block, const void *nothrow);
void _ZGTtdaPvRKSt9nothrow_t(void *block, const void *nothrow);
void _ZGTtdlPvm(void *block, size_t size);
void _ZGTtdlPvmRKSt9nothrow_t(void *block, size_t size, const void *nothrow);

void *_ITM_cxa_allocate_exception(size_t size);
void _ITM_cxa_free_exception(void *object);
void _ITM_cxa_throw(void *object, void *type, void (*destructor)(void *));
void *_ITM_cxa_begin_catch(void *exception);
void _ITM_cxa_end_catch(void);

void _ITM_registerTMCloneTable(const struct itm_clone *table, size_t count);
void _ITM_deregisterTMCloneTable(const struct itm_clone *table);
void *_ITM_getTMCloneOrIrrevocable(void *function);
void *_ITM_getTMCloneSafe(void *function);

#pragma GCC visibility pop

#endif

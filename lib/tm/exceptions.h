/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_TM_EXCEPTIONS_H
#define CORELEND_TM_EXCEPTIONS_H

#include "lib/tm/thread.h"

void tm_exceptions_attach(struct tm_thread *self);

/* Lets go of the exceptions that were kept for a rollback. The transaction is irrevocable. */
void tm_exceptions_commit(struct tm_thread *self);

/* Discards the exceptions and handlers since @checkpoint. Their memory has been undone. */
void tm_exceptions_roll_back(struct tm_thread *self, const struct tm_checkpoint *checkpoint);

#endif

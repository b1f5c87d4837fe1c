/* SPDX-License-Identifier: MIT */
/* The layout that pools.c and thunks.S share. */
#ifndef CORELEND_LIB_HOOK_THUNKS_H
#define CORELEND_LIB_HOOK_THUNKS_H

/* Each library has this many thunks. The last one stands for its constructors. */
#define THUNK_LIBRARIES 8
#define THUNKS_EACH 64
#define THUNK_BYTES 16

#define RECORD_BYTES 2048
#define FIRST_REDIRECT 48
#define REDIRECT_BYTES 24

#endif

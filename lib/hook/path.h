/* SPDX-License-Identifier: MIT */
/* How "corelend run" names the loader hook in LD_AUDIT. */
#ifndef CORELEND_LIB_HOOK_PATH_H
#define CORELEND_LIB_HOOK_PATH_H

#define HOOK_VARIABLE "LD_AUDIT"
#define HOOK_FILE "libcorelend-hook.so"

/* What follows the directory. */
#define HOOK_ENTRY "/" HOOK_FILE

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/* Included first, this builds a part of corelend as if it came from another release. */
#include <corelend/decision.h>

#undef CORELEND_UAPI_VERSION
#define CORELEND_UAPI_VERSION 9999

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef CORELEND_QUOTA_H
#define CORELEND_QUOTA_H

#include <linux/uidgid.h>

u32 corelend_quota_take(kuid_t user, u32 wanted);
void corelend_quota_return(kuid_t user, u32 count);

#endif

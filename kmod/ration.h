/* SPDX-License-Identifier: GPL-2.0 */
#ifndef CORELEND_RATION_H
#define CORELEND_RATION_H

#include <linux/uidgid.h>

u32 corelend_ration_take(kuid_t user, u32 wanted);
void corelend_ration_return(kuid_t user, u32 count);

#endif

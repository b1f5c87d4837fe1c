// SPDX-License-Identifier: GPL-2.0
/*
 * Shares the room in the "tasks" map among users. No user gets more than then remains free, so the
 * map never overflows and one user cannot shut out the next. This is the dynamic threshold of
 * Choudhury and Hahne, "Dynamic queue length thresholds for shared-memory packet switches" (1998).
 * Callers hold corelend_lease_lock.
 */
#include "quota.h"

#include <corelend/maps.h>
#include <corelend/netlink.h>
#include <linux/minmax.h>
#include <linux/xarray.h>

/* How many entries each user holds; nothing for a user with none. */
static DEFINE_XARRAY(holdings);

/* Each client's first slot is set aside. */
static u32 room = CORELEND_MAX_TASKS - CORELEND_MAX_CLIENTS;

static u32 held_by(kuid_t user)
{
	return xa_to_value(xa_load(&holdings, __kuid_val(user)));
}

/* Fails only for a user who held nothing. */
static int set_held(kuid_t user, u32 count)
{
	return xa_err(xa_store(&holdings, __kuid_val(user), count ? xa_mk_value(count) : NULL,
			       GFP_KERNEL));
}

/**
 * corelend_quota_take() - ask for more entries
 * @user: whose quota the client draws on
 * @wanted: how many
 *
 * Return: how many are granted.
 */
u32 corelend_quota_take(kuid_t user, u32 wanted)
{
	u32 held = held_by(user);
	u32 granted = held < room ? min(wanted, (room - held) / 2) : 0;

	if (!granted || set_held(user, held + granted))
		return 0;
	room -= granted;
	return granted;
}

/**
 * corelend_quota_return() - give entries back
 * @user: to whom they were granted
 * @count: how many
 */
void corelend_quota_return(kuid_t user, u32 count)
{
	set_held(user, held_by(user) - count);
	room += count;
}

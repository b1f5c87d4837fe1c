// SPDX-License-Identifier: MIT
/* Once a transaction has taken memory out of shared use, no other touches it, even to read. */
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/programs/tm/check.h"

#define ROUNDS 40
#define DAWDLE_US 500
#define USERS 2
#define PAGE 4096

long *shared, *handed_over;
static bool finished;
static long arrivals;

/* Holds the pointer for a while, which gives the owner time to take the page away. */
pure static void dawdle(void)
{
	__atomic_fetch_add(&arrivals, 1, __ATOMIC_RELAXED);
	usleep(DAWDLE_US);
}

static void *use(void *number)
{
	while (!__atomic_load_n(&finished, __ATOMIC_RELAXED)) {
		__transaction_atomic
		{
			long *page = shared;

			if (page) {
				dawdle();
				check(page[0] == page[64]);
				if (number)
					page[64] = ++page[0];
			}
		}
		sched_yield();
	}
	return NULL;
}

/* It stays mapped but inaccessible, so that any late access is a fault. */
static void retire(long *page)
{
	check(page[0] == page[64]);
	page[0] = -1;
	check(!mprotect(page, PAGE, PROT_NONE));
}

/* Learns that the page is private through a transaction that only reads. */
static void *retire_by_proxy(void *unused)
{
	for (long *last = NULL, *page; !__atomic_load_n(&finished, __ATOMIC_RELAXED); last = page) {
		__transaction_atomic
		{
			page = handed_over;
		}
		if (page != last)
			retire(page);
		sched_yield();
	}
	return NULL;
}

static void share_then_privatize(bool by_proxy)
{
	long *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	long before = __atomic_load_n(&arrivals, __ATOMIC_RELAXED);

	check(page != MAP_FAILED);
	__transaction_atomic
	{
		shared = page;
	}
	while (__atomic_load_n(&arrivals, __ATOMIC_RELAXED) == before)
		sched_yield();
	__transaction_atomic
	{
		shared = NULL;
		if (by_proxy)
			handed_over = page;
	}
	if (!by_proxy)
		retire(page);
}

int main(void)
{
	pthread_t threads[USERS + 1];

	for (int index = 0; index <= USERS; index++)
		threads[index] = start_thread(index < USERS ? use : retire_by_proxy, index);
	for (int round = 0; round < ROUNDS; round++)
		share_then_privatize(round % 2);
	__atomic_store_n(&finished, true, __ATOMIC_RELAXED);
	for (int index = 0; index <= USERS; index++)
		pthread_join(threads[index], NULL);
	return 0;
}

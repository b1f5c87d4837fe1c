/* SPDX-License-Identifier: MIT */
/* A team of threads with a hand-made spin barrier, which no runtime knows of. */
#ifndef CORELEND_TESTS_GANG_TEAM_H
#define CORELEND_TESTS_GANG_TEAM_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <unistd.h>

/**
 * struct team - the calling thread and its helpers
 * @size: how many in all
 * @work: the steps of arithmetic that each does in a round
 * @waits: they meet after each round
 * @pauses: and wait with the pause instruction
 * @arrived: how many are at the barrier
 * @round: how often all have been
 * @sum: of all that they computed
 */
struct team {
	unsigned long size, work;
	bool waits, pauses;
	unsigned long arrived, round;
	uint64_t sum;
};

static inline void team_meet(struct team *team)
{
	unsigned long round = __atomic_load_n(&team->round, __ATOMIC_ACQUIRE);

	if (__atomic_add_fetch(&team->arrived, 1, __ATOMIC_ACQ_REL) == team->size) {
		team->arrived = 0;
		__atomic_store_n(&team->round, round + 1, __ATOMIC_RELEASE);
	}
	while (__atomic_load_n(&team->round, __ATOMIC_ACQUIRE) == round)
		if (team->pauses)
			__builtin_ia32_pause();
}

/* Afterwards, and until the caller's next round, @sum is steady if the team waits. */
static inline void team_round(struct team *team)
{
	uint64_t value;

	if (team->waits)
		team_meet(team);
	value = __atomic_load_n(&team->round, __ATOMIC_RELAXED);
	for (unsigned long step = 0; step < team->work; step++)
		value = (value ^ value >> 29) * 6364136223846793005 + step;
	__atomic_add_fetch(&team->sum, value, __ATOMIC_RELAXED);
	if (team->waits)
		team_meet(team);
}

static inline void *team_help(void *team)
{
	for (;;)
		team_round(team);
	return NULL;
}

/* A test ends its programs by creating this file. One that fails removes their directory. */
static inline bool team_should_end(unsigned long round)
{
	struct stat directory;

	return !(round % 8) &&
	       (!access("end", F_OK) || stat(".", &directory) || !directory.st_nlink);
}

/* Starts one helper. It runs until the process ends, so @team must last as long. */
static inline void team_start(struct team *team)
{
	pthread_t helper;

	pthread_create(&helper, NULL, team_help, team);
}

#endif

// SPDX-License-Identifier: MIT
/*
 * Preloaded, this is a program's own agent. $STEER is "BACKEND,THREADS" for one configuration, or
 * "random,SEED" for a new one several times a millisecond.
 */
#include <corelend/publish.h>
#include <err.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "lib/client/client.h"

#define LONGEST_CONFIGURATION_US 400
#define RENEWAL_US 100000

static struct corelend_decision decision;
static uint32_t sequence;
static bool switching;
static unsigned int seed;

static void choose_at_random(void)
{
	static const uint32_t limits[] = { 0, 0, 0, 0, 1, 2, 3, 5 };

	decision.knobs.backend = rand_r(&seed) % CORELEND_BACKEND_COUNT;
	decision.knobs.threads = limits[rand_r(&seed) % (sizeof(limits) / sizeof(*limits))];
	decision.knobs.budget = rand_r(&seed) % (CORELEND_MAX_BUDGET + 1);
	decision.knobs.capacity = rand_r(&seed) % CORELEND_CAPACITY_COUNT;
}

static void publish(void)
{
	struct corelend_decision_page *page = &corelend_client_channel()->decision_page;
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	corelend_renew(page, now.tv_sec * 1000000000ULL + now.tv_nsec);
	if (switching)
		choose_at_random();
	if (switching || !sequence)
		corelend_publish(page, &sequence, &decision);
}

static void *keep_publishing(void *unused)
{
	for (;;) {
		usleep(switching ? rand_r(&seed) % LONGEST_CONFIGURATION_US : RENEWAL_US);
		publish();
	}
	return NULL;
}

static uint32_t backend_named(const char *name, size_t length)
{
	static const char *const names[] = { CORELEND_BACKEND_NAMES };

	for (uint32_t backend = 0; backend < CORELEND_BACKEND_COUNT; backend++) {
		if (strlen(names[backend]) == length && !strncmp(name, names[backend], length))
			return backend;
	}
	errx(2, "STEER names no back end");
}

__attribute__((constructor)) static void start_steering(void)
{
	const char *setting = getenv("STEER") ?: "", *comma = strchr(setting, ',');
	pthread_t thread;

	if (!comma)
		errx(2, "STEER must be BACKEND,THREADS or random,SEED");
	switching = !strncmp(setting, "random,", strlen("random,"));
	seed = strtoul(comma + 1, NULL, 10);
	if (!switching) {
		decision.knobs.backend = backend_named(setting, comma - setting);
		decision.knobs.threads = seed;
	}
	publish();
	if (pthread_create(&thread, NULL, keep_publishing, NULL))
		errx(2, "cannot start the steering thread");
}

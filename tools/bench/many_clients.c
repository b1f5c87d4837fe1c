// SPDX-License-Identifier: MIT
/*
 * many_clients KIND COUNT SECONDS, under "corelend run": starts that many clients, lets them
 * settle, and prints as JSON what the agent and its watchdog then take in that long.
 *
 * KIND is a list such as "light,napping", whose kinds the clients take in turn.
 *
 * many_clients SIGNAL, with threads=1 and a placement: sends that to its own agent, and prints how
 * soon its settings are its own again.
 */
#include <corelend/corelend.h>
#include <err.h>
#include <errno.h>
#include <jansson.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/process.h"
#include "common/units.h"
#include "common/clock.h"

/* Long enough for ten searches in turn, and for a watchdog to find that it has nothing to do. */
#define SETTLING_SECONDS 5

#define POOL_THREADS 2
#define UNIT_STEPS 20000
#define NAP_US 50000

static void work(const void *unused)
{
	for (volatile int step = 0; step < UNIT_STEPS; step++)
		;
}

static void *serve_pool(void *number)
{
	for (;;) {
		if ((uintptr_t)number >= corelend_threads(POOL_THREADS)) {
			usleep(NAP_US / 10);
			continue;
		}
		work(NULL);
		corelend_progress(1);
	}
	return NULL;
}

/* A pool that works in short bursts, so that a thousand can be tuned on a few cores. */
static void *serve_in_bursts(void *number)
{
	for (;;) {
		if ((uintptr_t)number < corelend_threads(POOL_THREADS))
			corelend_progress(1);
		usleep(NAP_US);
	}
	return NULL;
}

static _Noreturn void be_client(const char *kind)
{
	pthread_t thread;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (!strcmp(kind, "teams")) {
		/* Or their spinning alone would take ten cores. */
		setenv("OMP_WAIT_POLICY", "passive", 1);
		execlp("regions", "regions", NULL);
		err(EXIT_FAILURE, "regions");
	}
	corelend_progress(0);
	if (!strcmp(kind, "bursts")) {
		pthread_create(&thread, NULL, serve_in_bursts, (void *)1);
		serve_in_bursts(NULL);
	}
	if (!strcmp(kind, "pools")) {
		pthread_create(&thread, NULL, serve_pool, (void *)1);
		serve_pool(NULL);
	}
	for (;;) {
		if (!strcmp(kind, "light"))
			corelend_progress(1);
		else
			corelend_call(work, NULL, 0);
		if (strcmp(kind, "serial"))
			usleep(NAP_US);
	}
}

static json_t *ask_status(void)
{
	/* NOLINTNEXTLINE(cert-env33-c): a fixed command, on the PATH that the benchmark sets */
	FILE *output = popen("corelend status --json", "r");
	json_t *status = output ? json_loadf(output, 0, NULL) : NULL;

	if (!status || pclose(output))
		errx(EXIT_FAILURE, "corelend status failed");
	return status;
}

static unsigned long status_number(pid_t pid, const char *key)
{
	unsigned long number = 0;

	process_status_numbers(pid, key, &number, 1);
	return number;
}

struct usage {
	json_int_t cpu_ns, wakes, resident_kib;
};

static struct usage read_usage(pid_t agent)
{
	struct pid_list watchdogs = process_children(agent);
	struct usage usage = { process_cpu_ns(agent),
			       status_number(agent, "voluntary_ctxt_switches"),
			       status_number(agent, "VmHWM") };

	for (size_t index = 0; index < watchdogs.count; index++) {
		usage.cpu_ns += process_cpu_ns(watchdogs.pids[index]);
		usage.wakes += status_number(watchdogs.pids[index], "voluntary_ctxt_switches");
		usage.resident_kib += status_number(watchdogs.pids[index], "VmHWM");
	}
	free(watchdogs.pids);
	return usage;
}

static const char *nth_kind(const char *list, size_t index)
{
	static char kind[16];
	const char *next = list;

	while (index--)
		next = strchr(next, ',') ? strchr(next, ',') + 1 : list;
	snprintf(kind, sizeof(kind), "%.*s", (int)strcspn(next, ","), next);
	return kind;
}

static void start_client(const char *kind, bool brief)
{
	pid_t child = fork();

	if (child < 0)
		err(EXIT_FAILURE, "fork");
	if (child)
		return;
	if (!brief)
		be_client(kind);
	corelend_progress(1);
	usleep(NAP_US);
	_exit(EXIT_SUCCESS);
}

static bool is_steered(const cpu_set_t *own, bool wholly)
{
	bool limited = corelend_threads(POOL_THREADS) < POOL_THREADS;
	cpu_set_t mask;

	corelend_progress(1);
	usleep(MILLISECOND / MICROSECOND);
	sched_getaffinity(0, sizeof(mask), &mask);
	return wholly ? limited && !CPU_EQUAL(&mask, own) : limited || !CPU_EQUAL(&mask, own);
}

static int time_lease(pid_t agent, int signal_number)
{
	uint64_t started_ns = monotonic_ns();
	cpu_set_t own;

	sched_getaffinity(0, sizeof(own), &own);
	while (!is_steered(&own, true))
		if (monotonic_ns() - started_ns > SETTLING_SECONDS * SECOND)
			errx(EXIT_FAILURE, "it was never placed, which needs two CPUs");
	/* At no particular moment between two of the watchdog's looks. */
	usleep(arc4random_uniform(SECOND / MICROSECOND));
	started_ns = monotonic_ns();
	kill(agent, signal_number);
	while (is_steered(&own, false) && monotonic_ns() - started_ns < SETTLING_SECONDS * SECOND)
		;
	printf("{\"ms\": %f}", (double)(monotonic_ns() - started_ns) / MILLISECOND);
	return kill(agent, SIGCONT) && errno != ESRCH;
}

int main(int argc, char **argv)
{
	size_t count = argc == 4 ? strtoul(argv[2], NULL, 10) : 0;
	struct usage before, after;
	uint64_t started_ns;
	const char *platform;
	json_t *status;
	int agent;

	if (argc != 2 && argc != 4)
		errx(2,
		     "usage: many_clients pools|bursts|teams|serial|napping|light[,...] COUNT SECONDS, or many_clients KILL|STOP");
	if (json_unpack(ask_status(), "{s:{s:i, s:s}}", "agent", "pid", &agent, "platform",
			&platform) ||
	    strcmp(platform, "local"))
		errx(EXIT_FAILURE, "this needs an agent of its own: stop the system agent");
	if (argc == 2)
		return time_lease(agent, strcmp(argv[1], "STOP") ? SIGKILL : SIGSTOP);
	/*
	 * With none to stay, one comes and goes, so that the agent has had something to wake for.
	 */
	for (size_t index = 0; index < (count ?: 1); index++)
		start_client(nth_kind(argv[1], index), !count);
	sleep(SETTLING_SECONDS);
	started_ns = monotonic_ns();
	before = read_usage(agent);
	usleep(strtod(argv[3], NULL) * SECOND / MICROSECOND);
	after = read_usage(agent);
	started_ns = monotonic_ns() - started_ns;
	status = ask_status();
	if (json_array_size(json_object_get(status, "clients")) != count)
		errx(EXIT_FAILURE, "the agent has %zu clients of %zu",
		     json_array_size(json_object_get(status, "clients")), count);
	return json_dumpf(json_pack("{s:f, s:f, s:f}", "cores",
				    (double)(after.cpu_ns - before.cpu_ns) / started_ns, "wakes",
				    (double)(after.wakes - before.wakes) * SECOND / started_ns,
				    "megabytes", after.resident_kib * 1024 / 1e6),
			  stdout, 0);
}

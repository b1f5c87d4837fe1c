// SPDX-License-Identifier: MIT
#include "agent/controllers/loops/runner.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "agent/helper.h"
#include "common/cpus.h"
#include "common/process.h"

#define RUNNER_NAME "corelend-loops"

/* Far longer than taking hooks out needs, even on a loaded machine. */
#define EXIT_TIMEOUT (10 * SECOND)

static LIST_HEAD(, runner) runners;

bool runner_exists(pid_t program)
{
	const struct runner *runner;

	LIST_FOREACH(runner, &runners, link)
		if (runner->program == program)
			return true;
	return false;
}

static void free_runner(void *context)
{
	struct runner *runner = context;

	munmap(runner->page, sizeof(*runner->page));
	LIST_REMOVE(runner, link);
	free(runner);
}

static int on_runner_exit(sd_event_source *watch, int pidfd, uint32_t events, void *context)
{
	struct runner *runner = context;

	if (!helper_reap(runner->pid, &runner->status))
		return 0;
	runner->pid = 0;
	if (runner->client)
		runner->client->wake(runner->client);
	sd_event_source_disable_unref(runner->deadline);
	sd_event_source_disable_unref(watch);
	return 0;
}

void runner_renew(struct runner *runner, uint64_t now_ns)
{
	const struct corelend_cpus *lent = &runner->client->cpus->grant.lent;
	struct loops_page *page = runner->page;

	if (!cpus_equal(&page->lent, lent))
		page->lent = *lent;
	page->dispatch = runner->client->settings.knobs.dispatch;
	__atomic_store_n(&page->expiry_ns, now_ns + CORELEND_LEASE_MS * MILLISECOND,
			 __ATOMIC_RELAXED);
}

/* Returns 0 or an errno. */
static int spawn_runner(struct runner *runner, int memfd)
{
	const struct client_view *client = runner->client;
	char pid[16];
	const struct helper_args args = {
		.arguments = { RUNNER_NAME, pid },
		.files = { { memfd, STDIN_FILENO }, { client->pidfd, STDOUT_FILENO } },
		.user = &(struct ucred){ .uid = client->uid, .gid = client->gid },
		.on_exit = on_runner_exit,
		.context = runner,
	};

	snprintf(pid, sizeof(pid), "%d", client->pid);
	return helper_start(client->event, &args, &runner->pid, &runner->exit_watch);
}

struct runner *runner_start(const struct client_view *client, uint64_t now_ns)
{
	struct runner *runner = malloc(sizeof(*runner));
	int memfd, error;

	if (!runner)
		return NULL;
	*runner = (struct runner){
		.client = client,
		.program = client->pid,
		.page = helper_create_page(RUNNER_NAME, sizeof(*runner->page), &memfd),
	};
	if (!runner->page) {
		free(runner);
		return NULL;
	}
	LIST_INSERT_HEAD(&runners, runner, link);
	runner->page->wanted_workers = LOOP_WORKERS;
	runner_renew(runner, now_ns);
	error = spawn_runner(runner, memfd);
	close(memfd);
	if (error) {
		free_runner(runner);
		errno = error;
		return NULL;
	}
	/* Even its start must not take time from the program. */
	cpus_set_affinity(runner->pid, &client->cpus->grant.lent);
	return runner;
}

static int on_deadline(sd_event_source *deadline, uint64_t due_us, void *context)
{
	const struct runner *runner = context;
	unsigned long tracer;

	/* It is finishing a write for the program, which its death would cut short. */
	if (process_status_numbers(runner->program, "TracerPid", &tracer, 1) &&
	    (pid_t)tracer == runner->pid) {
		sd_event_source_set_time_relative(deadline, EXIT_TIMEOUT / MICROSECOND);
		return sd_event_source_set_enabled(deadline, SD_EVENT_ONESHOT);
	}
	kill(runner->pid, SIGKILL);
	return 0;
}

/* The event loop takes over the sources, so that an agent that exits first frees the runner too. */
void runner_dismiss(struct runner *runner)
{
	if (!runner->pid) {
		free_runner(runner);
		return;
	}
	runner->page->lent = (struct corelend_cpus){ 0 };
	kill(runner->pid, SIGTERM);
	if (sd_event_add_time_relative(runner->client->event, &runner->deadline, CLOCK_MONOTONIC,
				       EXIT_TIMEOUT / MICROSECOND, 0, on_deadline, runner) >= 0) {
		sd_event_source_set_floating(runner->deadline, true);
		sd_event_source_unref(runner->deadline);
	}
	runner->client = NULL;
	sd_event_source_set_destroy_callback(runner->exit_watch, free_runner);
	sd_event_source_set_floating(runner->exit_watch, true);
	sd_event_source_unref(runner->exit_watch);
}

// SPDX-License-Identifier: MIT
#include "agent/gang/gang.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/client.h"
#include "agent/helper.h"
#include "common/clock.h"
#include "common/cpus.h"

/* The load is read this often at first, and less often the longer it has been low. */
#define SHORTEST_PERIOD (10 * MILLISECOND)
#define LONGEST_PERIOD (250 * MILLISECOND)
#define QUIET_PER_PERIOD 32
#define SECOND_READING (2 * MILLISECOND)

/* How often a tracer's lease is renewed, and its records are read. */
#define COLLECT_PERIOD (50 * MILLISECOND)

/* A tracer that failed or was killed is not replaced sooner. */
#define RESTART_PERIOD SECOND

/*
 * Processes may have narrower masks than their run. So with enough runnable tasks for two teams, a
 * tracer has a look this often even if the run as a whole has CPUs to spare.
 */
#define TWO_TEAMS 4
#define LOOK_PERIOD (2 * SECOND)

/* Of the tracers that one user can have, through other groups and subordinate IDs. */
#define TRACERS_PER_USER 8

/* A build may run a million processes. */
#define RECORDS_PER_RUN 64

/**
 * struct gang_user - the open runs of one user and group, and their tracer
 * @link: among all of them
 * @agent: whose
 * @owner: the user and the group
 * @account: the user whose limits they count against
 * @runs: newest first; it is freed when it has none, and no tracer
 * @taken: which slots of the roots they have
 * @timer: reads the load, or serves the tracer
 * @loaded_ns: when a run was last opened, or was short of CPUs
 * @was_loaded: it was at the last reading
 * @alone_ns: since when there has been no tracer
 * @start_ns: none is started before this time
 * @pid: the tracer, or 0
 * @lifeline: the pipe whose closing ends it, or -1
 * @exit_watch: on its pidfd
 * @page: shared with it
 */
struct gang_user {
	LIST_ENTRY(gang_user) link;
	struct agent *agent;
	struct ucred owner;
	uid_t account;
	LIST_HEAD(, gang_run) runs;
	bool taken[GANG_ROOTS];
	sd_event_source *timer;
	uint64_t loaded_ns;
	bool was_loaded;
	uint64_t alone_ns, start_ns;
	pid_t pid;
	int lifeline;
	sd_event_source *exit_watch;
	struct gang_page *page;
};

static LIST_HEAD(, gang_user) users;

/* A run that is not enabled is a root too, since it may be inside one that is. */
static void publish(struct gang_user *user)
{
	struct gang_run *run;

	LIST_FOREACH(run, &user->runs, link) {
		run->settings = configuration_settings(&user->agent->configuration, run->requested);
		if (!user->page)
			continue;
		user->page->roots[run->slot].run = gang_is_enabled(&run->settings) ? run->number :
										     0;
		__atomic_store_n(&user->page->roots[run->slot].pid, run->root, __ATOMIC_RELEASE);
	}
	if (user->page)
		__atomic_store_n(&user->page->expiry_ns,
				 monotonic_ns() + CORELEND_LEASE_MS * MILLISECOND,
				 __ATOMIC_RELAXED);
}

/* A full list gives up the process that has spun least. */
static void keep_record(struct gang_run *run, const struct gang_record *record)
{
	struct gang_record *kept = NULL, *least = run->records;

	for (size_t index = 0; index < run->record_count && !kept; index++) {
		if (run->records[index].pid == record->pid)
			kept = &run->records[index];
		if (run->records[index].spin_ns < least->spin_ns)
			least = &run->records[index];
	}
	if (!kept && run->record_count == RECORDS_PER_RUN) {
		kept = least->spin_ns < record->spin_ns ? least : NULL;
	} else if (!kept) {
		kept = reallocarray(run->records, run->record_count + 1, sizeof(*kept));
		if (!kept)
			return;
		run->records = kept;
		kept += run->record_count++;
	}
	if (kept)
		*kept = *record;
}

/* A record can affect no client but those of its own user, unless that is root. */
static void mark_client(const struct gang_user *user, const struct gang_record *record)
{
	struct busy_process *process = observer_find(&user->agent->observer, record->pid);
	struct client *client;

	if (process && (process->uid == user->owner.uid || !user->owner.uid)) {
		process->in_run = true;
		process->takes_turns = record->takes_turns && user->pid;
	}
	TAILQ_FOREACH(client, &user->agent->clients, link)
		if (client->view.pid == record->pid &&
		    (client->view.uid == user->owner.uid || !user->owner.uid))
			client->view.takes_turns = record->takes_turns && user->pid;
}

static void collect(struct gang_user *user)
{
	struct gang_run *run;

	for (size_t index = 0; index < GANG_RECORDS; index++) {
		struct gang_record record;

		if (!__atomic_load_n(&user->page->records[index].pid, __ATOMIC_ACQUIRE))
			continue;
		record = user->page->records[index];
		/* Keeps the compiler from reading the page again in place of the copy. */
		__atomic_signal_fence(__ATOMIC_SEQ_CST);
		record.name[sizeof(record.name) - 1] = '\0';
		record.library[sizeof(record.library) - 1] = '\0';
		if (record.outcome >= GANG_NO_RIVAL)
			mark_client(user, &record);
		LIST_FOREACH(run, &user->runs, link)
			if (run->number == record.run && record.outcome < GANG_OUTCOMES)
				keep_record(run, &record);
	}
}

void gang_collect(struct gang_run *run)
{
	if (run->user && run->user->page)
		collect(run->user);
}

static void dismiss_tracer(struct gang_user *user)
{
	if (user->lifeline >= 0)
		close(user->lifeline);
	user->lifeline = -1;
}

static void free_if_unused(struct gang_user *user)
{
	if (!LIST_EMPTY(&user->runs))
		return;
	dismiss_tracer(user);
	if (user->pid)
		return;
	if (user->page)
		munmap(user->page, sizeof(*user->page));
	sd_event_source_unref(user->timer);
	LIST_REMOVE(user, link);
	free(user);
}

static void set_timer(struct gang_user *user, uint64_t delay_ns)
{
	sd_event_source_set_time_relative(user->timer, delay_ns / MICROSECOND);
	sd_event_source_set_enabled(user->timer, SD_EVENT_ONESHOT);
}

static void note_failure(struct gang_user *user, int error)
{
	struct gang_run *run;

	user->start_ns = monotonic_ns() + RESTART_PERIOD;
	LIST_FOREACH(run, &user->runs, link)
		run->error = error;
}

static int on_tracer_exit(sd_event_source *watch, int pidfd, uint32_t events, void *context)
{
	struct gang_user *user = context;
	int status = 0;

	if (!helper_reap(user->pid, &status))
		return 0;
	user->pid = 0;
	user->exit_watch = sd_event_source_unref(user->exit_watch);
	user->alone_ns = monotonic_ns();
	dismiss_tracer(user);
	collect(user);
	if (status)
		note_failure(user, WIFEXITED(status) ? WEXITSTATUS(status) : 0);
	free_if_unused(user);
	return 0;
}

/* Returns the memfd, or -1. */
static int create_page(struct gang_user *user)
{
	int memfd;
	struct gang_page *page = helper_create_page(GANG_TRACER_NAME, sizeof(*page), &memfd);

	if (!page)
		return -1;
	/* The next tracer carries on with the records of the last. */
	if (user->page) {
		page->next_record = user->page->next_record;
		memcpy(page->records, user->page->records, sizeof(page->records));
		for (size_t index = 0; index < GANG_RECORDS; index++)
			page->records[index].takes_turns = false;
		munmap(user->page, sizeof(*page));
	}
	user->page = page;
	publish(user);
	return memfd;
}

/* Returns 0 or an errno. */
static int spawn_tracer(struct gang_user *user, int lifeline, int memfd)
{
	char uid[16], gid[16];
	const struct helper_args args = {
		.arguments = { GANG_TRACER_NAME, uid, gid },
		.files = { { lifeline, STDIN_FILENO }, { memfd, GANG_PAGE_FD } },
		.on_exit = on_tracer_exit,
		.context = user,
	};

	snprintf(uid, sizeof(uid), "%u", user->owner.uid);
	snprintf(gid, sizeof(gid), "%u", user->owner.gid);
	return helper_start(user->agent->event, &args, &user->pid, &user->exit_watch);
}

static void start_tracer(struct gang_user *user)
{
	int memfd = create_page(user), ends[2], error;

	if (memfd < 0 || pipe2(ends, O_CLOEXEC)) {
		error = errno;
	} else {
		user->lifeline = ends[1];
		error = spawn_tracer(user, ends[0], memfd);
		close(ends[0]);
	}
	if (memfd >= 0)
		close(memfd);
	if (error)
		dismiss_tracer(user);
	note_failure(user, error);
	if (!error)
		user->start_ns = 0;
}

/* It takes two readings in a row, since any wake-up adds a runnable task for a moment. */
static bool needs_tracer(struct gang_user *user, uint64_t now_ns)
{
	unsigned int others = saturating_delta(1, process_runnable());
	bool loaded = false, was_loaded = user->was_loaded;
	struct corelend_cpus mask;
	struct gang_run *run;

	LIST_FOREACH(run, &user->runs, link)
		if (!loaded && others > 2 && gang_is_enabled(&run->settings) &&
		    !cpus_get_affinity(run->root, &mask))
			loaded = others > cpus_count(&mask) ||
				 (others >= TWO_TEAMS && now_ns - user->alone_ns >= LOOK_PERIOD);
	user->was_loaded = loaded;
	if (loaded)
		user->loaded_ns = now_ns;
	return loaded && was_loaded && now_ns >= user->start_ns;
}

static int on_timer(sd_event_source *timer, uint64_t due_us, void *context)
{
	struct gang_user *user = context;
	uint64_t now_ns = monotonic_ns(), period_ns = COLLECT_PERIOD;
	struct gang_run *run;

	publish(user);
	if (user->pid)
		collect(user);
	else if (needs_tracer(user, now_ns))
		start_tracer(user);
	else if (user->was_loaded && now_ns >= user->start_ns)
		period_ns = SECOND_READING;
	else
		period_ns = MAX((now_ns - user->loaded_ns) / QUIET_PER_PERIOD, SHORTEST_PERIOD);
	/* A reload may enable any run whose own user has not said no. */
	LIST_FOREACH(run, &user->runs, link)
		if (gang_is_enabled(run->requested))
			break;
	if (run)
		set_timer(user, MIN(period_ns, LONGEST_PERIOD));
	else
		dismiss_tracer(user);
	return 0;
}

/* Sets errno if it returns NULL. */
static struct gang_user *find_user(struct agent *agent, const struct ucred *owner, uid_t account)
{
	unsigned int count = 0;
	struct gang_user *user;

	LIST_FOREACH(user, &users, link) {
		if (user->agent != agent || user->account != account)
			continue;
		if (user->owner.uid == owner->uid && user->owner.gid == owner->gid)
			return user;
		count++;
	}
	errno = EUSERS;
	user = count < TRACERS_PER_USER ? malloc(sizeof(*user)) : NULL;
	if (!user)
		return NULL;
	*user = (struct gang_user){ .agent = agent,
				    .owner = *owner,
				    .account = account,
				    .lifeline = -1,
				    .alone_ns = monotonic_ns() };
	if (sd_event_add_time(agent->event, &user->timer, CLOCK_MONOTONIC, UINT64_MAX,
			      MILLISECOND / MICROSECOND, on_timer, user) < 0) {
		free(user);
		errno = ENOMEM;
		return NULL;
	}
	LIST_INSERT_HEAD(&users, user, link);
	return user;
}

void gang_open(struct gang_run *run, struct agent *agent, const struct ucred *owner, uid_t account,
	       const struct corelend_settings *settings)
{
	static uint32_t last_number;
	struct gang_user *user = find_user(agent, owner, account);
	int error = user ? EUSERS : errno;
	bool *free_slot = user ? memchr(user->taken, false, GANG_ROOTS) : NULL;
	uint64_t due_us = UINT64_MAX;

	*run = (struct gang_run){ .requested = settings,
				  .settings = *settings,
				  .root = owner->pid };
	if (!free_slot) {
		run->error = error;
		return;
	}
	*free_slot = true;
	run->user = user;
	run->slot = free_slot - user->taken;
	run->number = ++last_number ?: ++last_number;
	user->loaded_ns = monotonic_ns();
	/* Runs that open one after another must not keep putting the timer off. */
	if (sd_event_source_get_enabled(user->timer, NULL) > 0)
		sd_event_source_get_time(user->timer, &due_us);
	if (due_us > (user->loaded_ns + SHORTEST_PERIOD) / MICROSECOND)
		set_timer(user, SHORTEST_PERIOD);
	LIST_INSERT_HEAD(&user->runs, run, link);
	publish(user);
}

void gang_close(struct gang_run *run)
{
	struct gang_user *user = run->user;

	free(run->records);
	if (!user)
		return;
	LIST_REMOVE(run, link);
	user->taken[run->slot] = false;
	if (user->page)
		__atomic_store_n(&user->page->roots[run->slot].pid, 0, __ATOMIC_RELAXED);
	free_if_unused(user);
}

bool gang_has_root(pid_t pid)
{
	const struct gang_user *user;
	const struct gang_run *run;

	LIST_FOREACH(user, &users, link)
		LIST_FOREACH(run, &user->runs, link)
			if (run->root == pid)
				return true;
	return false;
}

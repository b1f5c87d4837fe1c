// SPDX-License-Identifier: MIT
#include "agent/memory.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/client.h"
#include "agent/run.h"

/* Long enough for another agent's commit on a slow disk. */
#define BUSY_TIMEOUT_MS 2000

#define COMMIT_PERIOD SECOND

/* How soon a file that failed is tried again, in case it was only busy or has been replaced. */
#define RETRY_PERIOD (30 * SECOND)

static void fall_back(struct memory *memory)
{
	snprintf(memory->trouble, sizeof(memory->trouble), "nothing learnt is kept, since %s",
		 memory->store.error);
	store_close(&memory->store);
	store_open(&memory->store, NULL, false, 0);
	memory->opened_ns = monotonic_ns();
}

/* Making the tables takes several fsyncs, and is put off until there is something to keep. */
static bool is_blank_and_writable(char *path)
{
	bool blank;
	int file;

	store_make_directories(path);
	file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0600);
	if (file < 0)
		return false;
	blank = !lseek(file, 0, SEEK_END);
	close(file);
	return blank && !store_try_writing(path);
}

/* Writes come after a run's report, too late to say that they failed. So one is tried beforehand. */
static void foresee_trouble(struct memory *memory)
{
	int error = store_try_writing(memory->path);

	if (error)
		snprintf(memory->trouble, sizeof(memory->trouble),
			 "nothing learnt is kept, since %s cannot be written: %s", memory->path,
			 strerror(-error));
}

static struct store *open_store(struct memory *memory, bool writes)
{
	uint64_t now_ns = monotonic_ns();
	char path[PATH_MAX];

	memcpy(path, memory->path, sizeof(path));
	if (!memory->opened_ns && !writes && (!path[0] || is_blank_and_writable(path)))
		return NULL;
	if (!memory->opened_ns ||
	    (memory->trouble[0] && now_ns - memory->opened_ns > RETRY_PERIOD)) {
		store_close(&memory->store);
		memory->trouble[0] = '\0';
		memory->opened_ns = now_ns;
		if (!store_open(&memory->store, path[0] ? path : NULL, true, BUSY_TIMEOUT_MS))
			fall_back(memory);
		else if (path[0])
			foresee_trouble(memory);
	}
	return memory->store.database ? &memory->store : NULL;
}

static void run_chore(struct errand *errand)
{
	struct chore *chore = (struct chore *)errand;
	struct memory *memory = &chore->agent->memory;
	struct store *store = open_store(memory, chore->writes);
	bool wanted = chore->writes || __atomic_load_n(&chore->client, __ATOMIC_RELAXED);

	memcpy(chore->key.machine, memory->machine, sizeof(memory->machine));
	if (store && wanted && !chore->work(chore, store))
		fall_back(memory);
	if (memory->trouble[0])
		chore->trouble = strdup(memory->trouble);
}

static void tell_trouble(const struct chore *chore)
{
	if (chore->client) {
		client_trouble(chore->client, chore->trouble);
		return;
	}
	user_log(chore->user ?: agent_user(chore->agent, geteuid()), LOG_WARNING, "%s",
		 chore->trouble);
	if (chore->run)
		run_note(chore->run, chore->trouble);
}

static void finish_chore(struct errand *errand)
{
	struct chore *chore = (struct chore *)errand;

	if (chore->client)
		LIST_REMOVE(chore, client_link);
	if (chore->run) {
		LIST_REMOVE(chore, run_link);
		chore->run->reads -= !chore->writes;
	}
	if (chore->trouble)
		tell_trouble(chore);
	if (chore->done)
		chore->done(chore);
	if (chore->user)
		chore->user->chores--;
	free(chore->trouble);
	free(chore);
}

static void dispatch(struct agent *agent, struct chore *chore)
{
	chore->errand = (struct errand){ .run = run_chore, .finish = finish_chore };
	chore->agent = agent;
	if (chore->user) {
		chore->errand.line = &chore->user->line;
		chore->user->chores++;
	}
	if (chore->client)
		LIST_INSERT_HEAD(&chore->client->chores, chore, client_link);
	if (chore->run) {
		LIST_INSERT_HEAD(&chore->run->chores, chore, run_link);
		chore->run->reads += !chore->writes;
	}
	errands_send(&agent->errands, &chore->errand);
}

struct workload_key memory_key(const struct client *client)
{
	static const uint8_t none[CORELEND_BUILD_ID_SIZE];
	struct workload_key key = { .uid = client->handle.uid };

	snprintf(key.machine, sizeof(key.machine), "%s", client->agent->topology.shape);
	snprintf(key.name, sizeof(key.name), "%s", client->name);
	if (memcmp(client->build_id, none, sizeof(none)))
		for (size_t byte = 0; byte < sizeof(none); byte++)
			sprintf(key.build + 2 * byte, "%02x", client->build_id[byte]);
	return key;
}

void memory_send(struct client *client, struct chore *chore)
{
	struct memory *memory = &client->agent->memory;

	chore->client = client;
	chore->key = memory_key(client);
	chore->user = client->user;
	chore->run = client->run;
	if (client->user->chores >= CHORES_PER_USER) {
		client_trouble(client, "the store is too far behind with its user's programs");
		client->unrecalled |= !chore->writes;
		if (chore->done)
			chore->done(chore);
		free(chore);
		return;
	}
	if (chore->writes) {
		int64_t now_ms = wall_clock_ms();

		/* The time is part of a row's key, so no two may share it. */
		memory->learnt_ms = MAX(memory->learnt_ms + 1, now_ms);
		chore->key.learnt_ms = memory->learnt_ms;
		memory->changed_ns = memory->changed_ns ?: monotonic_ns();
		if (!memory->batched && !memory->promise)
			memory->promise = MAX(store_promise(memory->path), 0);
	}
	dispatch(client->agent, chore);
}

struct rows_chore {
	struct chore chore;
	struct shape shape;
	struct rows rows;
};

static bool collect(void *context, const struct workload_key *key, struct row *row)
{
	struct rows *rows = context;
	struct row *grown = reallocarray(rows->rows, rows->count + 1, sizeof(*row));

	if (!grown) {
		free(row->cells);
		return false;
	}
	grown[rows->count++] = *row;
	rows->rows = grown;
	return true;
}

static bool read_rows(struct chore *chore, struct store *store)
{
	struct rows_chore *fetch = (struct rows_chore *)chore;
	struct store_filter filter = {
		.uid = chore->key.uid,
		.machine = chore->key.machine,
		.build = chore->key.build,
		.name = chore->key.name,
		.own_only = !fetch->shape.threads,
		.cpus = fetch->shape.cpus,
		.threads = fetch->shape.threads,
		.limit = SEARCH_MOST_PAST_ROWS,
	};

	return store_visit(store, &filter, collect, &fetch->rows);
}

static void deliver_rows(struct chore *chore)
{
	struct rows_chore *fetch = (struct rows_chore *)chore;
	struct client *client = chore->client;

	if (!client) {
		rows_free(&fetch->rows);
		return;
	}
	client->recollection.rows = fetch->rows;
	client->recollection.pending = false;
	client->recollection.arrived = true;
	if (!fetch->shape.threads) {
		tuner_recall(&client->tuner, &fetch->shape);
		client_hasten(client, 0);
	}
}

static bool has_arrived(const struct recollection *recollection, const struct shape *shape)
{
	return recollection->arrived && recollection->shape.threads == shape->threads &&
	       recollection->shape.cpus == shape->cpus;
}

bool memory_prepare(struct client *client, const struct shape *shape, uint64_t now_ns)
{
	struct recollection *recollection = &client->recollection;
	struct rows_chore *fetch;

	if (has_arrived(recollection, shape))
		return true;
	recollection->asked_ns = recollection->asked_ns ?: now_ns;
	if (!recollection->pending) {
		fetch = calloc(1, sizeof(*fetch));
		if (!fetch)
			return true;
		rows_free(&recollection->rows);
		*recollection = (struct recollection){ .shape = *shape,
						       .asked_ns = recollection->asked_ns,
						       .pending = true };
		fetch->chore = (struct chore){ .work = read_rows, .done = deliver_rows };
		fetch->shape = *shape;
		memory_send(client, &fetch->chore);
	}
	return now_ns - recollection->asked_ns >= MEMORY_PATIENCE;
}

static struct rows recall(void *context, const struct shape *shape)
{
	struct recollection *recollection = &((struct client *)context)->recollection;
	struct rows rows = recollection->rows;

	recollection->asked_ns = 0;
	if (!has_arrived(recollection, shape))
		return (struct rows){ 0 };
	*recollection = (struct recollection){ 0 };
	return rows;
}

struct row_chore {
	struct chore chore;
	struct row row;
	struct past_cell cells[];
};

static bool write_row(struct chore *chore, struct store *store)
{
	return store_put(store, &chore->key, &((struct row_chore *)chore)->row, STORE_LEARN);
}

static void remember(void *client, const struct row *row)
{
	struct row_chore *keep = malloc(sizeof(*keep) + row->count * sizeof(*row->cells));

	if (!keep) {
		client_trouble(client, "the agent is out of memory");
		return;
	}
	keep->chore = (struct chore){ .work = write_row, .writes = true };
	keep->row = *row;
	keep->row.cells = memcpy(keep->cells, row->cells, row->count * sizeof(*row->cells));
	memory_send(client, &keep->chore);
}

const struct tuner_memory client_memory = { recall, remember };

struct policy_chore {
	struct chore chore;
	struct q_table table;
};

static void send_policy(struct client *client, struct chore chore)
{
	struct policy_chore *copy = malloc(sizeof(*copy));

	if (!copy) {
		client_trouble(client, "the agent is out of memory");
		return;
	}
	copy->chore = chore;
	copy->table = client->learner->table;
	memory_send(client, &copy->chore);
}

static bool read_policy(struct chore *chore, struct store *store)
{
	return store_get_policy(store, &chore->key, &((struct policy_chore *)chore)->table);
}

static void deliver_policy(struct chore *chore)
{
	struct client *client = chore->client;

	if (!client || !client->learner)
		return;
	/* The ring is read again from there, so what was learnt meanwhile is not lost. */
	client->learner->table = ((struct policy_chore *)chore)->table;
	learner_start(client->learner, client->handle.channel);
	client->learner->tail = client->first_option;
}

void memory_recall_policy(struct client *client)
{
	send_policy(client, (struct chore){ .work = read_policy, .done = deliver_policy });
}

static bool write_policy(struct chore *chore, struct store *store)
{
	return store_put_policy(store, &chore->key, &((struct policy_chore *)chore)->table);
}

static bool awaits_policy(const struct client *client)
{
	const struct chore *chore;

	LIST_FOREACH(chore, &client->chores, client_link)
		if (chore->work == read_policy)
			return true;
	return false;
}

void memory_keep_policy(struct client *client)
{
	/* A table that lacks the earlier runs must not take their place. */
	if (client->learner && client->learner->table.updates &&
	    !(client->settings.flags & CORELEND_RUN_DRY) && !client->unrecalled &&
	    !awaits_policy(client))
		send_policy(client, (struct chore){ .work = write_policy, .writes = true });
}

struct teams_chore {
	struct chore chore;
	unsigned int cpus;
	struct team_lessons lessons;
};

static void send_teams(struct client *client, const struct teams_chore *chore)
{
	struct teams_chore *copy = malloc(sizeof(*copy));

	if (!copy) {
		client_trouble(client, "the agent is out of memory");
		return;
	}
	*copy = *chore;
	memory_send(client, &copy->chore);
}

static bool read_teams(struct chore *chore, struct store *store)
{
	struct teams_chore *teams = (struct teams_chore *)chore;

	return store_get_teams(store, &chore->key, teams->cpus, &teams->lessons);
}

static void deliver_teams(struct chore *chore)
{
	struct team_lessons *lessons = chore->client ? malloc(sizeof(*lessons)) : NULL;

	if (!lessons)
		return;
	*lessons = ((struct teams_chore *)chore)->lessons;
	chore->client->team_recollection.lessons = lessons;
	client_hasten(chore->client, 0);
}

bool memory_recall_teams(struct client *client, unsigned int cpus, struct team_lessons *lessons)
{
	struct team_recollection *recollection = &client->team_recollection;

	if (!recollection->asked_ns) {
		recollection->asked_ns = monotonic_ns();
		send_teams(client, &(struct teams_chore){
					   .chore = { .work = read_teams, .done = deliver_teams },
					   .cpus = cpus });
	}
	if (!recollection->lessons)
		return monotonic_ns() - recollection->asked_ns >= MEMORY_PATIENCE;
	*lessons = *recollection->lessons;
	free(recollection->lessons);
	recollection->lessons = NULL;
	return true;
}

static bool write_teams(struct chore *chore, struct store *store)
{
	struct teams_chore *teams = (struct teams_chore *)chore;

	return store_put_teams(store, &chore->key, teams->cpus, &teams->lessons);
}

void memory_keep_teams(struct client *client, unsigned int cpus, const struct team_lessons *lessons)
{
	if (client->unrecalled)
		return;
	send_teams(client, &(struct teams_chore){ .chore = { .work = write_teams, .writes = true },
						  .cpus = cpus,
						  .lessons = *lessons });
}

void memory_release(struct client *client)
{
	struct chore *chore;

	LIST_FOREACH(chore, &client->chores, client_link)
		__atomic_store_n(&chore->client, NULL, __ATOMIC_RELAXED);
	rows_free(&client->recollection.rows);
	free(client->team_recollection.lessons);
}

void memory_release_run(struct run *run)
{
	struct chore *chore;

	LIST_FOREACH(chore, &run->chores, run_link)
		chore->run = NULL;
}

bool memory_is_busy_for(const struct memory *memory, const struct run *run, bool writes)
{
	return run->reads || (writes && memory->commits);
}

static bool commit(struct chore *chore, struct store *store)
{
	return store_commit(store);
}

static void finish_commit(struct chore *chore)
{
	struct memory *memory = &chore->agent->memory;

	if (!--memory->commits && !memory->changed_ns && memory->promise) {
		close(memory->promise);
		memory->promise = 0;
	}
}

void memory_tend(struct agent *agent, bool idle)
{
	struct memory *memory = &agent->memory;
	struct chore *chore;

	if (!memory->changed_ns ||
	    (memory->batched && !idle && monotonic_ns() - memory->changed_ns < COMMIT_PERIOD))
		return;
	chore = calloc(1, sizeof(*chore));
	if (!chore)
		return;
	*chore = (struct chore){ .work = commit, .done = finish_commit, .writes = true };
	memory->changed_ns = 0;
	memory->commits++;
	dispatch(agent, chore);
}

void memory_close(struct agent *agent)
{
	memory_tend(agent, true);
	errands_await(&agent->errands);
	store_close(&agent->memory.store);
}

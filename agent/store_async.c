// SPDX-License-Identifier: MIT
#include "agent/store_async.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/client.h"
#include "agent/session.h"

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

static void run_request(struct work_item *work_item)
{
	struct store_request *request = (struct store_request *)work_item;
	struct memory *memory = &request->agent->memory;
	struct store *store = open_store(memory, request->writes);
	bool wanted = request->writes || __atomic_load_n(&request->client, __ATOMIC_RELAXED);

	memcpy(request->key.machine, memory->machine, sizeof(memory->machine));
	if (store && wanted && !request->work(request, store))
		fall_back(memory);
	if (memory->trouble[0])
		request->trouble = strdup(memory->trouble);
}

static void tell_trouble(const struct store_request *request)
{
	if (request->client) {
		client_trouble(request->client, request->trouble);
		return;
	}
	user_log(request->user ?: agent_user(request->agent, geteuid()), LOG_WARNING, "%s",
		 request->trouble);
	if (request->run)
		run_note(request->run, request->trouble);
}

static void finish_request(struct work_item *work_item)
{
	struct store_request *request = (struct store_request *)work_item;

	if (request->client)
		LIST_REMOVE(request, client_link);
	if (request->run) {
		LIST_REMOVE(request, run_link);
		request->run->reads -= !request->writes;
	}
	if (request->trouble)
		tell_trouble(request);
	if (request->done)
		request->done(request);
	if (request->user)
		request->user->store_requests--;
	free(request->trouble);
	free(request);
}

static void dispatch(struct agent *agent, struct store_request *request)
{
	request->work_item = (struct work_item){ .run = run_request, .finish = finish_request };
	request->agent = agent;
	if (request->user) {
		request->work_item.line = &request->user->line;
		request->user->store_requests++;
	}
	if (request->client)
		LIST_INSERT_HEAD(&request->client->store_requests, request, client_link);
	if (request->run) {
		LIST_INSERT_HEAD(&request->run->store_requests, request, run_link);
		request->run->reads += !request->writes;
	}
	workqueue_submit(&agent->workqueue, &request->work_item);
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

void memory_send(struct client *client, struct store_request *request)
{
	struct memory *memory = &client->agent->memory;

	request->client = client;
	request->key = memory_key(client);
	request->user = client->user;
	request->run = client->run;
	if (client->user->store_requests >= STORE_REQUESTS_PER_USER) {
		client_trouble(client, "the store is too far behind with its user's programs");
		client->unrecalled |= !request->writes;
		if (request->done)
			request->done(request);
		free(request);
		return;
	}
	if (request->writes) {
		int64_t now_ms = wall_clock_ms();

		/* The time is part of a row's key, so no two may share it. */
		memory->learnt_ms = MAX(memory->learnt_ms + 1, now_ms);
		request->key.learnt_ms = memory->learnt_ms;
		memory->changed_ns = memory->changed_ns ?: monotonic_ns();
		if (!memory->batched && !memory->flush_lock)
			memory->flush_lock = MAX(store_flush_lock(memory->path), 0);
	}
	dispatch(client->agent, request);
}

struct rows_request {
	struct store_request request;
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

static bool read_rows(struct store_request *request, struct store *store)
{
	struct rows_request *fetch = (struct rows_request *)request;
	struct store_filter filter = {
		.uid = request->key.uid,
		.machine = request->key.machine,
		.build = request->key.build,
		.name = request->key.name,
		.own_only = !fetch->shape.threads,
		.cpus = fetch->shape.cpus,
		.threads = fetch->shape.threads,
		.limit = SEARCH_MOST_PAST_ROWS,
	};

	return store_visit(store, &filter, collect, &fetch->rows);
}

static void deliver_rows(struct store_request *request)
{
	struct rows_request *fetch = (struct rows_request *)request;
	struct client *client = request->client;

	if (!client) {
		rows_free(&fetch->rows);
		return;
	}
	client->fetched.rows = fetch->rows;
	client->fetched.pending = false;
	client->fetched.arrived = true;
	if (!fetch->shape.threads) {
		tuner_recall(&client->tuner, &fetch->shape);
		client_reschedule(client, 0);
	}
}

static bool has_arrived(const struct fetched *fetched, const struct shape *shape)
{
	return fetched->arrived && fetched->shape.threads == shape->threads &&
	       fetched->shape.cpus == shape->cpus;
}

bool memory_prepare(struct client *client, const struct shape *shape, uint64_t now_ns)
{
	struct fetched *fetched = &client->fetched;
	struct rows_request *fetch;

	if (has_arrived(fetched, shape))
		return true;
	fetched->asked_ns = fetched->asked_ns ?: now_ns;
	if (!fetched->pending) {
		fetch = calloc(1, sizeof(*fetch));
		if (!fetch)
			return true;
		rows_free(&fetched->rows);
		*fetched = (struct fetched){ .shape = *shape,
					     .asked_ns = fetched->asked_ns,
					     .pending = true };
		fetch->request = (struct store_request){ .work = read_rows, .done = deliver_rows };
		fetch->shape = *shape;
		memory_send(client, &fetch->request);
	}
	return now_ns - fetched->asked_ns >= MEMORY_PATIENCE;
}

static struct rows recall(void *context, const struct shape *shape)
{
	struct fetched *fetched = &((struct client *)context)->fetched;
	struct rows rows = fetched->rows;

	fetched->asked_ns = 0;
	if (!has_arrived(fetched, shape))
		return (struct rows){ 0 };
	*fetched = (struct fetched){ 0 };
	return rows;
}

struct row_request {
	struct store_request request;
	struct row row;
	struct past_cell cells[];
};

static bool write_row(struct store_request *request, struct store *store)
{
	return store_put(store, &request->key, &((struct row_request *)request)->row, STORE_LEARN);
}

static void remember(void *client, const struct row *row)
{
	struct row_request *keep = malloc(sizeof(*keep) + row->count * sizeof(*row->cells));

	if (!keep) {
		client_trouble(client, "the agent is out of memory");
		return;
	}
	keep->request = (struct store_request){ .work = write_row, .writes = true };
	keep->row = *row;
	keep->row.cells = memcpy(keep->cells, row->cells, row->count * sizeof(*row->cells));
	memory_send(client, &keep->request);
}

const struct tuner_memory client_memory = { recall, remember };

struct policy_request {
	struct store_request request;
	struct q_table table;
};

static void send_policy(struct client *client, struct store_request request)
{
	struct policy_request *copy = malloc(sizeof(*copy));

	if (!copy) {
		client_trouble(client, "the agent is out of memory");
		return;
	}
	copy->request = request;
	copy->table = client->learner->table;
	memory_send(client, &copy->request);
}

static bool read_policy(struct store_request *request, struct store *store)
{
	return store_get_policy(store, &request->key, &((struct policy_request *)request)->table);
}

static void deliver_policy(struct store_request *request)
{
	struct client *client = request->client;

	if (!client || !client->learner)
		return;
	/* The ring is read again from there, so what was learnt meanwhile is not lost. */
	client->learner->table = ((struct policy_request *)request)->table;
	learner_start(client->learner, &client->handle.channel->speculation);
	client->learner->tail = client->first_option;
}

void memory_recall_policy(struct client *client)
{
	send_policy(client, (struct store_request){ .work = read_policy, .done = deliver_policy });
}

static bool write_policy(struct store_request *request, struct store *store)
{
	return store_put_policy(store, &request->key, &((struct policy_request *)request)->table);
}

static bool awaits_policy(const struct client *client)
{
	const struct store_request *request;

	LIST_FOREACH(request, &client->store_requests, client_link)
		if (request->work == read_policy)
			return true;
	return false;
}

void memory_keep_policy(struct client *client)
{
	/* A table that lacks the earlier runs must not take their place. */
	if (client->learner && client->learner->table.updates &&
	    !(client->settings.flags & CORELEND_RUN_DRY) && !client->unrecalled &&
	    !awaits_policy(client))
		send_policy(client, (struct store_request){ .work = write_policy, .writes = true });
}

struct teams_request {
	struct store_request request;
	unsigned int cpus;
	struct team_model model;
};

static void send_teams(struct client *client, const struct teams_request *request)
{
	struct teams_request *copy = malloc(sizeof(*copy));

	if (!copy) {
		client_trouble(client, "the agent is out of memory");
		return;
	}
	*copy = *request;
	memory_send(client, &copy->request);
}

static bool read_teams(struct store_request *request, struct store *store)
{
	struct teams_request *teams = (struct teams_request *)request;

	return store_get_teams(store, &request->key, teams->cpus, &teams->model);
}

static void deliver_teams(struct store_request *request)
{
	struct team_model *model = request->client ? malloc(sizeof(*model)) : NULL;

	if (!model)
		return;
	*model = ((struct teams_request *)request)->model;
	request->client->team_fetched.model = model;
	client_reschedule(request->client, 0);
}

bool memory_recall_teams(struct client *client, unsigned int cpus, struct team_model *model)
{
	struct team_fetched *fetched = &client->team_fetched;

	if (!fetched->asked_ns) {
		fetched->asked_ns = monotonic_ns();
		send_teams(client, &(struct teams_request){
					   .request = { .work = read_teams, .done = deliver_teams },
					   .cpus = cpus });
	}
	if (!fetched->model)
		return monotonic_ns() - fetched->asked_ns >= MEMORY_PATIENCE;
	*model = *fetched->model;
	free(fetched->model);
	fetched->model = NULL;
	return true;
}

static bool write_teams(struct store_request *request, struct store *store)
{
	struct teams_request *teams = (struct teams_request *)request;

	return store_put_teams(store, &request->key, teams->cpus, &teams->model);
}

void memory_keep_teams(struct client *client, unsigned int cpus, const struct team_model *model)
{
	if (client->unrecalled)
		return;
	send_teams(client,
		   &(struct teams_request){ .request = { .work = write_teams, .writes = true },
					    .cpus = cpus,
					    .model = *model });
}

void memory_release(struct client *client)
{
	struct store_request *request;

	LIST_FOREACH(request, &client->store_requests, client_link)
		__atomic_store_n(&request->client, NULL, __ATOMIC_RELAXED);
	rows_free(&client->fetched.rows);
	free(client->team_fetched.model);
}

void memory_release_run(struct run *run)
{
	struct store_request *request;

	LIST_FOREACH(request, &run->store_requests, run_link)
		request->run = NULL;
}

bool memory_is_busy_for(const struct memory *memory, const struct run *run, bool writes)
{
	return run->reads || (writes && memory->commits);
}

static bool commit(struct store_request *request, struct store *store)
{
	return store_commit(store);
}

static void finish_commit(struct store_request *request)
{
	struct memory *memory = &request->agent->memory;

	if (!--memory->commits && !memory->changed_ns && memory->flush_lock) {
		close(memory->flush_lock);
		memory->flush_lock = 0;
	}
}

void memory_tend(struct agent *agent, bool idle)
{
	struct memory *memory = &agent->memory;
	struct store_request *request;

	if (!memory->changed_ns ||
	    (memory->batched && !idle && monotonic_ns() - memory->changed_ns < COMMIT_PERIOD))
		return;
	request = calloc(1, sizeof(*request));
	if (!request)
		return;
	*request = (struct store_request){ .work = commit, .done = finish_commit, .writes = true };
	memory->changed_ns = 0;
	memory->commits++;
	dispatch(agent, request);
}

void memory_close(struct agent *agent)
{
	memory_tend(agent, true);
	workqueue_flush(&agent->workqueue);
	store_close(&agent->memory.store);
}

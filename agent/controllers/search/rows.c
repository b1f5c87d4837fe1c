// SPDX-License-Identifier: MIT
#include "agent/controllers/search/rows.h"

#include <stdlib.h>
#include <string.h>

/* A load selects by @bounds and fills @found. A save adds @learnt. */
struct stored_rows {
	struct search_bounds bounds;
	struct rows found;
	struct row learnt;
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

static bool read_rows(struct store *store, const struct workload_key *key, void *data)
{
	struct stored_rows *stored = data;
	struct store_filter filter = {
		.uid = key->uid,
		.machine = key->machine,
		.build = key->build,
		.name = key->name,
		.own_only = !stored->bounds.threads,
		.cpus = stored->bounds.cpus,
		.threads = stored->bounds.threads,
		.limit = SEARCH_MOST_PAST_ROWS,
	};

	return store_visit(store, &filter, collect, &stored->found);
}

static bool write_row(struct store *store, const struct workload_key *key, const void *data)
{
	const struct stored_rows *stored = data;

	return store_put(store, key, &stored->learnt, STORE_LEARN);
}

static void release_rows(void *data)
{
	struct stored_rows *stored = data;

	rows_free(&stored->found);
	free(stored->learnt.cells);
}

static const struct store_type rows_type = {
	.size = sizeof(struct stored_rows),
	.appends = true,
	.read = read_rows,
	.write = write_row,
	.release = release_rows,
};

/* A shape without threads asks for the program's own last best, which can be applied at once. */
static void on_load(struct store_entry *entry)
{
	struct search_state *search = container_of(entry, struct search_state, rows);

	if (search->rows_shape.threads)
		return;
	tuner_warm_start(&search->phases->tuner, &search->rows_shape);
	search->client->wake(search->client);
}

void rows_init(struct search_state *search)
{
	search->rows = (struct store_entry){ .client = search->client->store,
					     .type = &rows_type,
					     .on_load = on_load };
}

static bool has_arrived(const struct search_state *search, const struct search_bounds *bounds)
{
	return search->rows.data && search->rows_shape.threads == bounds->threads &&
	       search->rows_shape.cpus == bounds->cpus;
}

bool rows_prepare(struct search_state *search, const struct search_bounds *bounds, uint64_t now_ns)
{
	if (has_arrived(search, bounds))
		return true;
	if (!search->rows.loading)
		search->rows_shape = *bounds;
	store_load(&search->rows, &(struct stored_rows){ .bounds = *bounds });
	return store_has_timed_out(&search->rows, now_ns);
}

static struct rows recall(void *context, const struct search_bounds *bounds)
{
	struct search_state *search = context;
	struct rows rows = { 0 };

	if (has_arrived(search, bounds)) {
		struct stored_rows *stored = search->rows.data;

		rows = stored->found;
		stored->found = (struct rows){ 0 };
	}
	store_discard(&search->rows);
	return rows;
}

static void remember(void *context, const struct row *row)
{
	struct stored_rows stored = { .learnt = *row };
	struct search_state *search = context;

	stored.learnt.cells = calloc(row->count ?: 1, sizeof(*row->cells));
	if (!stored.learnt.cells) {
		search->client->warn(search->client, OUT_OF_MEMORY);
		return;
	}
	memcpy(stored.learnt.cells, row->cells, row->count * sizeof(*row->cells));
	store_save(&search->rows, &stored);
}

const struct tuner_store rows_memory = { recall, remember };

static struct rows recall_nothing(void *context, const struct search_bounds *bounds)
{
	return (struct rows){ 0 };
}

static void forget(void *context, const struct row *row)
{
}

const struct tuner_store rows_none = { recall_nothing, forget };

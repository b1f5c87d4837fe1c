// SPDX-License-Identifier: MIT
/* The screen of "corelend top": the agent, the CPUs, the clients, and all busy processes. */
#include "tools/corelend/top/draw.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "common/units.h"
#include "tools/corelend/util/busy.h"
#include "tools/corelend/util/format.h"
#include "tools/corelend/util/json_get.h"

/* A few CPUs get a meter each, in up to this many rows. More get one character each, in groups. */
#define METER_ROWS 8
#define METER_WIDTH 40
#define BAR_WIDTH 10
#define MAP_LABEL_WIDTH 5
#define MAP_GROUP 8

/* Rows: the title, the CPUs' counts, a gap and the table's heading; the reason and the keys. */
#define FRAME_ROWS 4
#define FOOTER_ROWS 3
#define LEAST_HEIGHT_FOR_FOOTER 10

/* A gain nearer to 1 than this is no news. */
#define NOTABLE_GAIN 0.02

/* A gap and a heading. */
#define BUSY_FRAME_ROWS 2

#define REST_OF_LINE 1000

enum column {
	COLUMN_TAG,
	COLUMN_PID,
	COLUMN_NAME,
	COLUMN_CONFIGURATION,
	COLUMN_RATE,
	COLUMN_TREND,
	COLUMN_ABORTS,
	COLUMN_HITS,
	COLUMN_GAIN,
	COLUMN_REASON,
	COLUMN_COUNT
};

/* All but the reason fit into 80 columns at their least width. Numbers never grow. */
static const struct {
	const char *heading;
	int least, most;
} columns[COLUMN_COUNT] = {
	[COLUMN_TAG] = { "", 1, 1 },
	[COLUMN_PID] = { "PID", 7, 7 },
	[COLUMN_NAME] = { "NAME", 12, 15 },
	[COLUMN_CONFIGURATION] = { "CONFIGURATION", 19, 36 },
	[COLUMN_RATE] = { "KPI/S", 5, 5 },
	[COLUMN_TREND] = { "TREND", 12, TOP_TREND },
	[COLUMN_ABORTS] = { "ABORT", 5, 5 },
	[COLUMN_HITS] = { "HITS", 5, 5 },
	[COLUMN_GAIN] = { "GAIN", 6, 6 },
	[COLUMN_REASON] = { "REASON", 40, CORELEND_REASON_SIZE },
};

/* The order in which columns get room. */
static const enum column by_importance[COLUMN_COUNT] = {
	COLUMN_NAME, COLUMN_PID,    COLUMN_GAIN, COLUMN_TAG,   COLUMN_CONFIGURATION,
	COLUMN_RATE, COLUMN_ABORTS, COLUMN_HITS, COLUMN_TREND, COLUMN_REASON,
};

static const enum style cpu_styles[TOP_CPU_STATES] = { STYLE_FAINT, STYLE_GOOD, STYLE_FAINT,
						       STYLE_LENT };

/* A column that is left out has no width. */
struct layout {
	int left[COLUMN_COUNT], width[COLUMN_COUNT];
};

static void draw_title(struct canvas *canvas, const struct top_model *model)
{
	const json_t *agent = json_object_get(model->overview, "agent");
	int column = canvas_write(canvas, 0, 0, REST_OF_LINE, STYLE_HEADING, "agent: ");

	if (model->error[0])
		canvas_write(canvas, 0, column, REST_OF_LINE, STYLE_BAD, "%s", model->error);
	else if (!agent)
		canvas_write(canvas, 0, column, REST_OF_LINE, STYLE_PLAIN, "none");
	else
		canvas_write(canvas, 0, column, REST_OF_LINE, STYLE_PLAIN,
			     "%lld (%s%s), %zu client%s", get_integer(agent, "pid"),
			     get_text(agent, "platform"),
			     json_is_true(json_object_get(agent, "dry_run")) ? ", dry run" : "",
			     model->client_count, plural(model->client_count));
}

static wchar_t cpu_symbol(const struct top_cpu *cpu)
{
	if (top_cpu_state(cpu) == TOP_LENT)
		return cpu->borrower ? cpu->borrower->tag : '*';
	return L"x#."[top_cpu_state(cpu)];
}

static void draw_counts(struct canvas *canvas, const struct top_model *model, bool with_key)
{
	static const char *const keys[TOP_CPU_STATES] = { " (x)", " (#)", " (.)",
							  " (a-Z; * to others)" };
	int column = canvas_write(canvas, 1, 0, REST_OF_LINE, STYLE_HEADING, "cpus:");
	int counts[TOP_CPU_STATES] = { 0 };

	for (int cpu = 0; cpu < model->cpu_count; cpu++)
		counts[top_cpu_state(&model->cpus[cpu])]++;
	for (enum top_cpu_state state = !counts[TOP_OFFLINE]; state < TOP_CPU_STATES; state++)
		column = canvas_write(canvas, 1, column, REST_OF_LINE, STYLE_PLAIN, " %d %s%s%s",
				      counts[state], top_cpu_state_names[state],
				      with_key ? keys[state] : "", state == TOP_LENT ? "" : ",");
}

static void draw_meter(struct canvas *canvas, int row, int column, int number,
		       const struct top_cpu *cpu)
{
	enum top_cpu_state state = top_cpu_state(cpu);
	double load = cpu->online ? cpu->load : 0;
	int end = column + METER_WIDTH;

	column = canvas_write(canvas, row, column, end - column, STYLE_PLAIN, "%4d [", number);
	for (int step = 0; step < lround(load * BAR_WIDTH); step++)
		canvas_put(canvas, row, column + step, cpu_styles[state], '|');
	column += BAR_WIDTH;
	column = canvas_write(canvas, row, column, end - column, STYLE_PLAIN, "] %3.0f%% ",
			      100 * load);
	canvas_write(canvas, row, column, end - column, cpu_styles[state], "%s%s%s",
		     top_cpu_state_names[state], state == TOP_LENT ? " to " : "",
		     state != TOP_LENT ? "" :
		     cpu->borrower     ? get_text(cpu->borrower->seen, "name") :
					 "others");
}

static int draw_map(struct canvas *canvas, const struct top_model *model, int top, int room)
{
	int across = MAP_GROUP * MAX((canvas->width - MAP_LABEL_WIDTH + 1) / (MAP_GROUP + 1), 1);
	int rows = howmany(model->cpu_count, across), shown = rows > room ? room - 1 : rows;

	for (int number = 0; number < MIN(model->cpu_count, shown * across); number++) {
		const struct top_cpu *cpu = &model->cpus[number];
		int row = top + number / across, place = number % across;

		if (!place)
			canvas_write(canvas, row, 0, MAP_LABEL_WIDTH, STYLE_PLAIN, "%4d", number);
		canvas_put(canvas, row, MAP_LABEL_WIDTH + place + place / MAP_GROUP,
			   cpu_styles[top_cpu_state(cpu)], cpu_symbol(cpu));
	}
	if (shown < rows && room)
		canvas_write(canvas, top + shown, 0, REST_OF_LINE, STYLE_FAINT,
			     "%4d to %d do not fit", shown * across, model->cpu_count - 1);
	return MIN(rows, room);
}

/* Returns how many rows, of at most @room, are used below the counts. */
static int draw_cpus(struct canvas *canvas, const struct top_model *model, int room)
{
	int across = MAX(canvas->width / METER_WIDTH, 1), rows = howmany(model->cpu_count, across);
	bool as_meters = rows <= MIN(room, METER_ROWS);

	draw_counts(canvas, model, !as_meters && room);
	if (!as_meters)
		return draw_map(canvas, model, 2, room);
	for (int cpu = 0; cpu < model->cpu_count; cpu++)
		draw_meter(canvas, 2 + cpu / across, cpu % across * METER_WIDTH, cpu,
			   &model->cpus[cpu]);
	return rows;
}

static struct layout lay_out(int width)
{
	struct layout layout = { 0 };
	int spare = width + 1, left = 0;

	for (size_t rank = 0; rank < COLUMN_COUNT; rank++) {
		enum column column = by_importance[rank];

		if (columns[column].least >= spare && rank)
			break;
		layout.width[column] = MIN(columns[column].least, spare - 1);
		spare -= layout.width[column] + 1;
	}
	for (enum column column = 0; column < COLUMN_COUNT; column++) {
		int extra = MIN(columns[column].most - layout.width[column], spare);

		if (!layout.width[column])
			continue;
		layout.width[column] += extra;
		spare -= extra;
		layout.left[column] = left;
		left += layout.width[column] + 1;
	}
	return layout;
}

static void draw_cell(struct canvas *canvas, int row, const struct layout *layout,
		      enum column column, enum style style, const char *text)
{
	bool is_number = columns[column].least == columns[column].most;

	canvas_write(canvas, row, layout->left[column], layout->width[column], style, "%*s",
		     is_number ? layout->width[column] : 0, text);
}

/* From zero to the highest rate shown, so that a steady rate looks steady. */
static void draw_trend(struct canvas *canvas, int row, int left, int width,
		       const struct top_client *client)
{
	const wchar_t *levels = canvas->unicode ? L"▁▂▃▄▅▆▇█" : L"_.-:=+*#";
	int length = MIN(client->trend_length, width);
	const double *rates = client->trend + client->trend_length - length;
	double highest = 0;

	for (int index = 0; index < length; index++)
		highest = fmax(highest, rates[index]);
	for (int index = 0; index < length; index++)
		canvas_put(canvas, row, left + index, STYLE_PLAIN,
			   levels[highest ? lround((wcslen(levels) - 1) * rates[index] / highest) :
					    0]);
}

static void name_configuration(const json_t *client, char *text, size_t size)
{
	const char *knobs = get_text(client, "configuration");
	const char *lent = get_text(client, "lent_cpus");
	long long cpus = get_integer(json_object_get(client, "openmp"), "cpus");

	if (json_object_get(client, "openmp") && (!*knobs || !strcmp(knobs, "threads=all")))
		snprintf(text, size, "OpenMP on %lld CPU%s", cpus, plural(cpus));
	else if (is_serial(client))
		snprintf(text, size, "%s%s", *lent ? "lent " : "nothing lent", lent);
	else
		snprintf(text, size, "%s%s%s", knobs + (strncmp(knobs, "backend=", 8) ? 0 : 8),
			 *lent ? ", lent " : "", lent);
}

static void draw_client(struct canvas *canvas, int row, const struct layout *layout,
			const struct top_client *client)
{
	char text[CORELEND_REASON_SIZE];

	draw_cell(canvas, row, layout, COLUMN_TAG, STYLE_LENT, (char[]){ client->tag, 0 });
	snprintf(text, sizeof(text), "%lld", get_integer(client->seen, "pid"));
	draw_cell(canvas, row, layout, COLUMN_PID, STYLE_PLAIN, text);
	draw_cell(canvas, row, layout, COLUMN_NAME, STYLE_PLAIN, get_text(client->seen, "name"));
	name_configuration(client->seen, text, sizeof(text));
	draw_cell(canvas, row, layout, COLUMN_CONFIGURATION, STYLE_PLAIN, text);
	draw_cell(canvas, row, layout, COLUMN_RATE, STYLE_PLAIN,
		  isnan(client->rate) ? "-" : format_count(client->rate).text);
	draw_trend(canvas, row, layout->left[COLUMN_TREND], layout->width[COLUMN_TREND], client);
	draw_cell(canvas, row, layout, COLUMN_ABORTS, STYLE_PLAIN,
		  isnan(client->abort_rate) ? "-" : format_share(client->abort_rate).text);
	draw_cell(canvas, row, layout, COLUMN_HITS, STYLE_PLAIN,
		  isnan(client->hit_rate) ? "-" : format_share(client->hit_rate).text);
	draw_cell(canvas, row, layout, COLUMN_GAIN,
		  client->gain > 1 + NOTABLE_GAIN ? STYLE_GOOD :
		  client->gain < 1 - NOTABLE_GAIN ? STYLE_WARNING :
						    STYLE_PLAIN,
		  isnan(client->gain) ? "-" : format_gain(client->gain).text);
	draw_cell(canvas, row, layout, COLUMN_REASON, STYLE_PLAIN,
		  get_text(client->seen, "reason"));
}

/* Returns the row after the last client's. */
static int draw_table(struct canvas *canvas, const struct top_model *model, struct top_view *view,
		      int row, int end)
{
	struct layout layout = lay_out(canvas->width);
	int count = model->client_count;

	for (enum column column = 0; column < COLUMN_COUNT; column++)
		draw_cell(canvas, row, &layout, column, STYLE_HEADING, columns[column].heading);
	row++;
	view->page = MAX(end - row, 1);
	view->selected = MAX(MIN(view->selected, count - 1), 0);
	view->first = MIN(view->first, MIN(view->selected, count - view->page));
	view->first = MAX(view->first, MAX(view->selected - view->page + 1, 0));
	if (!count && !model->error[0])
		canvas_write(canvas, row++, 2, REST_OF_LINE, STYLE_FAINT,
			     "No program of yours is being tuned. Try: corelend run -- PROG");
	for (int index = view->first; index < count && row < end; index++, row++) {
		draw_client(canvas, row, &layout, &model->clients[index]);
		/* What a silent agent last said is out of date. */
		if (model->error[0])
			canvas_restyle_row(canvas, row, STYLE_FAINT);
		if (view->live && index == view->selected)
			canvas_restyle_row(canvas, row, STYLE_REVERSED);
	}
	return row;
}

static int busy_rows(const struct top_model *model)
{
	size_t count = json_array_size(json_object_get(model->overview, "busy"));

	return count ? BUSY_FRAME_ROWS + count : 0;
}

static void draw_process(struct canvas *canvas, int row, const json_t *process)
{
	bool is_troubled = json_array_size(json_object_get(process, "states"));
	int column = canvas_write(canvas, row, 0, REST_OF_LINE, STYLE_PLAIN, "%9lld ",
				  get_integer(process, "pid"));

	canvas_write(canvas, row, column, 15, STYLE_PLAIN, "%s", get_text(process, "name"));
	column = canvas_write(canvas, row, column + 15, REST_OF_LINE, STYLE_PLAIN,
			      " %5.0f %5.0f %5.0f ", 100 * get_real(process, "running"),
			      100 * get_real(process, "waiting"),
			      100 * get_real(process, "spinning"));
	column = canvas_write(canvas, row, column, REST_OF_LINE,
			      is_troubled ? STYLE_WARNING : STYLE_PLAIN, "%-19s ",
			      busy_format_states(process).text);
	/* The sentence does not fit into 80 columns. */
	canvas_write(canvas, row, column, REST_OF_LINE, STYLE_PLAIN, "%s",
		     get_text(process, canvas->width - column < columns[COLUMN_REASON].least ?
					       "action" :
					       "reason"));
}

/* Returns the row after the last that it has used. */
static int draw_busy(struct canvas *canvas, const struct top_model *model, int row, int end)
{
	const json_t *busy = json_object_get(model->overview, "busy");
	size_t count = json_array_size(busy);

	if (!count || end - row <= BUSY_FRAME_ROWS)
		return row;
	canvas_write(canvas, row + 1, 0, REST_OF_LINE, STYLE_HEADING,
		     "%9s %-15s %5s %5s %5s %-19s %s", "PID", "BUSY PROCESS", "RUN%", "WAIT%",
		     "SPIN%", "STATE", "ACTION");
	row += BUSY_FRAME_ROWS;
	for (size_t index = 0; index < count && row < end; index++, row++) {
		if (row == end - 1 && index && index < count - 1)
			canvas_write(canvas, row, 2, REST_OF_LINE, STYLE_FAINT, "and %zu more",
				     count - index);
		else
			draw_process(canvas, row, json_array_get(busy, index));
		if (model->error[0])
			canvas_restyle_row(canvas, row, STYLE_FAINT);
	}
	return row;
}

static void draw_reason(struct canvas *canvas, int row, const json_t *client)
{
	char text[2 * CORELEND_REASON_SIZE], *gap;
	int length = snprintf(text, sizeof(text), "%lld: %s", get_integer(client, "pid"),
			      get_text(client, "reason"));

	gap = length > canvas->width ? memrchr(text, ' ', MIN(strlen(text), canvas->width + 1U)) :
				       NULL;
	if (gap) {
		*gap = '\0';
		canvas_write(canvas, row + 1, 2, REST_OF_LINE, STYLE_PLAIN, "%s", gap + 1);
	}
	canvas_write(canvas, row + !gap, 0, REST_OF_LINE, STYLE_PLAIN, "%s", text);
}

static void draw_footer(struct canvas *canvas, const struct top_model *model,
			const struct top_view *view)
{
	static const char *const orders[TOP_ORDERS] = { "pid", "name", "KPI", "gain" };
	int row = canvas->height - 1, count = model->client_count;
	int column = canvas_write(canvas, row, 0, REST_OF_LINE, STYLE_FAINT,
				  "q quit   up/down select   s sort (%s)   c %s cpus",
				  orders[model->order], view->all_cpus ? "fewer" : "more");

	if (count > view->page)
		canvas_write(canvas, row, column, REST_OF_LINE, STYLE_FAINT, "   %d-%d of %d",
			     view->first + 1, view->first + view->page, count);
	if (count)
		draw_reason(canvas, canvas->height - FOOTER_ROWS,
			    model->clients[view->selected].seen);
}

int top_full_height(const struct top_model *model)
{
	return FRAME_ROWS + MAX(METER_ROWS, howmany(model->cpu_count, MAP_GROUP)) +
	       MAX(model->client_count, 1) + busy_rows(model);
}

int top_draw(struct canvas *canvas, const struct top_model *model, struct top_view *view)
{
	bool has_footer = view->live && canvas->height >= LEAST_HEIGHT_FOR_FOOTER;
	int end = canvas->height - (has_footer ? FOOTER_ROWS : 0), room = MAX(end - FRAME_ROWS, 0);
	/* The tables keep half of the room, if there are that many. */
	int kept = view->all_cpus ?
			   1 :
			   MAX(MIN((int)model->client_count + busy_rows(model), room / 2), 1);
	int row, for_busy;

	draw_title(canvas, model);
	row = 2 + !!room + draw_cpus(canvas, model, view->live ? MAX(room - kept, 0) : room);
	/* Many clients leave a third of the rest to the busy processes. */
	for_busy = view->live ? MIN(busy_rows(model), (end - row) / 3) : 0;
	row = draw_table(canvas, model, view, row,
			 for_busy > BUSY_FRAME_ROWS ? end - for_busy : end);
	row = draw_busy(canvas, model, row, end);
	if (has_footer)
		draw_footer(canvas, model, view);
	return row;
}

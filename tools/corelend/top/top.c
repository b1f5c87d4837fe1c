// SPDX-License-Identifier: MIT
/* corelend top: asks the agent again and again, and never waits for it while there is a screen. */
#define NCURSES_WIDECHAR 1

#include <curses.h>
#include <errno.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/units.h"
#include "tools/corelend/commands.h"
#include "tools/corelend/top/draw.h"
#include "tools/corelend/util/agent_client.h"
#include "tools/corelend/util/json_get.h"
#include "tools/corelend/util/options.h"
#include "common/clock.h"

/* /proc/stat counts in steps of 10 ms, so a shorter look says little of a CPU's load. */
#define SHORTEST_INTERVAL_S 0.1
#define LONGEST_INTERVAL_S 3600
#define FIRST_INTERVAL (200 * MILLISECOND)

/* The title says so when the agent has not replied for this long. */
#define REPLY_WARNING_DELAY SECOND

/* A signal that comes just before poll() is seen after this long. */
#define LONGEST_SLEEP_MS 500

/* With no terminal to measure: room for the reasons. */
#define PLAIN_WIDTH 240

static const char usage[] =
	"Usage: corelend top [--interval SECONDS] [--count N] [--json]\n"
	"\n"
	"Shows a live view of which CPUs are busy, idle or lent to a program, and of the\n"
	"programs that are being tuned. Without a terminal, or with --count or --json, it\n"
	"prints the view and exits.\n"
	"\n"
	"  --interval SECONDS  the time between updates (default: 1)\n"
	"  --count N           print N views (default: 1)\n"
	"  --json              print each view as JSON\n"
	"\n"
	"KPI/S is the work done per second (progress, updates, commits, regions or calls), and\n"
	"TREND is its recent history. ABORT is the percentage of transactions that aborted.\n"
	"HITS is the percentage of calls that ran ahead on a lent core. GAIN is the measured\n"
	"speed divided by the untuned speed.\n"
	"\n"
	"Keys: q quits, the arrows select a program and show the reason for its settings,\n"
	"s changes the sort order, and c gives the CPUs more room.\n"
	"\n"
	"Example: corelend top --interval 0.5\n";

struct top {
	uint64_t interval_ns;
	size_t count;
	bool as_json;
	struct top_model model;
	struct top_view view;
	struct agent_client connection; /* open while a request is unanswered */
	uint64_t asked_ns;
};

static volatile sig_atomic_t quit_requested;

static bool handle_option(void *context, int option, const char *name, char *text)
{
	struct top *top = context;
	double seconds;

	if (option == 'c')
		return parse_whole(name, text, 1, INT_MAX, &top->count);
	if (option == 'i') {
		if (!parse_real(name, text, SHORTEST_INTERVAL_S, LONGEST_INTERVAL_S, &seconds))
			return false;
		top->interval_ns = seconds * SECOND;
	}
	top->as_json |= option == 'j';
	return true;
}

static int parse(int argc, char **argv, struct top *top)
{
	static const struct option options[] = {
		{ "interval", required_argument, NULL, 'i' },
		{ "count", required_argument, NULL, 'c' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	static const struct command_syntax syntax = { usage, options, NULL, handle_option };

	return parse_only_options(argc, argv, &syntax, top);
}

static void note_error(struct top *top)
{
	snprintf(top->model.error, sizeof(top->model.error), "%.*s",
		 (int)sizeof(top->model.error) - 1, top->connection.error);
}

/* Reads the CPUs' times, and sends the agent a request unless it still owes a reply. */
static void sample(struct top *top)
{
	FILE *stat = fopen("/proc/stat", "re");
	int error;

	if (stat) {
		cpu_numbering_read(&top->model.numbering, "");
		top_update_cpus(&top->model, stat);
		fclose(stat);
	}
	if (top->connection.socket >= 0)
		return;
	error = agent_client_open(&top->connection, false);
	top->asked_ns = monotonic_ns();
	if (error)
		top_update_overview(&top->model, NULL);
	else
		agent_client_send(&top->connection,
				  (struct corelend_request){ .kind = CORELEND_REQUEST_OVERVIEW });
	if (error && error != -ENOENT)
		note_error(top);
}

static void receive(struct top *top)
{
	json_t *overview = agent_client_receive(&top->connection);

	top_update_overview(&top->model, overview);
	if (!overview)
		note_error(top);
	close(top->connection.socket);
	top->connection.socket = -1;
}

static bool print_view(struct top *top)
{
	struct winsize window = { 0 };
	struct canvas canvas;

	if (top->as_json) {
		json_t *view = top_to_json(&top->model);

		print_json(view);
		json_decref(view);
		return true;
	}
	ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
	if (!canvas_create(&canvas, window.ws_col ?: PLAIN_WIDTH, top_full_height(&top->model)))
		return false;
	canvas_print(&canvas, top_draw(&canvas, &top->model, &top->view), stdout);
	free(canvas.cells);
	return true;
}

static int print_views(struct top *top)
{
	/* The first look is only where the rates start from. */
	for (size_t number = 0; number <= (top->count ?: 1); number++) {
		if (number)
			usleep((number > 1 ? top->interval_ns : FIRST_INTERVAL) / MICROSECOND);
		sample(top);
		if (top->connection.socket >= 0)
			receive(top);
		if (number > 1 && !top->as_json)
			putchar('\n');
		if (top->model.error[0] || (number && !print_view(top))) {
			complain("%s", top->model.error[0] ? top->model.error : "out of memory");
			return EXIT_FAILURE;
		}
		if (fflush(stdout))
			return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}

static void paint(struct top *top)
{
	static const attr_t attributes[STYLE_COUNT] = {
		[STYLE_HEADING] = A_BOLD, [STYLE_FAINT] = A_DIM, [STYLE_REVERSED] = A_REVERSE,
		[STYLE_BAD] = A_BOLD,	  [STYLE_LENT] = A_BOLD,
	};
	struct canvas canvas;

	if (!canvas_create(&canvas, COLS, LINES))
		return;
	top_draw(&canvas, &top->model, &top->view);
	erase();
	for (int row = 0; row < canvas.height; row++) {
		for (int column = 0; column < canvas.width; column++) {
			const struct canvas_cell *cell = canvas_at(&canvas, row, column);

			attr_set(attributes[cell->style], COLOR_PAIRS ? cell->style : 0, NULL);
			if (cell->character)
				mvaddnwstr(row, column, &cell->character, 1);
		}
	}
	refresh();
	free(canvas.cells);
}

static long long selected_pid(const struct top *top)
{
	size_t index = top->view.selected;

	return index < top->model.client_count ?
		       get_integer(top->model.clients[index].seen, "pid") :
		       0;
}

/* The selection stays with its client when the order changes. */
static void select_pid(struct top *top, long long pid)
{
	for (size_t index = 0; index < top->model.client_count; index++)
		if (get_integer(top->model.clients[index].seen, "pid") == pid)
			top->view.selected = index;
}

static void handle_key(struct top *top, int key)
{
	struct top_view *view = &top->view;

	if (key == 'q' || key == 'Q') {
		quit_requested = true;
	} else if (key == KEY_UP || key == 'k' || key == KEY_PPAGE) {
		view->selected = MAX(view->selected - (key == KEY_PPAGE ? view->page : 1), 0);
	} else if (key == KEY_DOWN || key == 'j' || key == KEY_NPAGE) {
		view->selected += key == KEY_NPAGE ? view->page : 1;
	} else if (key == KEY_HOME || key == KEY_END) {
		view->selected = key == KEY_HOME ? 0 : top->model.client_count;
	} else if (key == 'c') {
		view->all_cpus = !view->all_cpus;
	} else if (key == 's') {
		top->model.order = (top->model.order + 1) % TOP_ORDERS;
		top_sort(&top->model);
		view->selected = 0;
	} else if (key == ('L' & 0x1f)) {
		clearok(curscr, true);
	}
}

/* Waits for a key, a reply or @until_ns, and deals with whatever came. */
static void await(struct top *top, uint64_t until_ns)
{
	struct pollfd sources[] = { { STDIN_FILENO, POLLIN, 0 },
				    { top->connection.socket, POLLIN, 0 } };
	uint64_t sleep_ms = howmany(saturating_delta(monotonic_ns(), until_ns), MILLISECOND);
	/* At the top, the selection stays there, and shows whoever comes first. */
	long long pid = top->view.selected ? selected_pid(top) : 0;
	int key;

	poll(sources, ARRAY_SIZE(sources), MIN(sleep_ms, LONGEST_SLEEP_MS));
	if (sources[1].revents) {
		receive(top);
		select_pid(top, pid);
	} else if (top->connection.socket >= 0 &&
		   monotonic_ns() - top->asked_ns > REPLY_WARNING_DELAY) {
		snprintf(top->model.error, sizeof(top->model.error),
			 "no answer for %d s: check whether its process is stopped",
			 (int)((monotonic_ns() - top->asked_ns) / SECOND));
	}
	if (sources[0].revents & ~POLLIN)
		quit_requested = true;
	while (!quit_requested && (key = getch()) != ERR)
		handle_key(top, key);
}

static void on_signal(int number)
{
	quit_requested = true;
}

/* Returns NULL if the terminal cannot show a screen. */
static SCREEN *open_screen(void)
{
	static const short colours[STYLE_COUNT] = {
		[STYLE_GOOD] = COLOR_GREEN,
		[STYLE_WARNING] = COLOR_YELLOW,
		[STYLE_BAD] = COLOR_RED,
		[STYLE_LENT] = COLOR_CYAN,
	};
	SCREEN *screen = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) ?
				 newterm(NULL, stdout, stdin) :
				 NULL;

	if (screen && !tigetstr("cup")) {
		endwin();
		delscreen(screen);
		return NULL;
	}
	if (screen && style_wanted() && has_colors() && use_default_colors() == OK &&
	    start_color() == OK)
		for (int style = 1; style < STYLE_COUNT; style++)
			init_pair(style, colours[style] ?: -1, -1);
	return screen;
}

static void show_live(struct top *top)
{
	static const int endings[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };
	uint64_t due_ns = monotonic_ns() + FIRST_INTERVAL;

	for (size_t index = 0; index < ARRAY_SIZE(endings); index++)
		signal(endings[index], on_signal);
	cbreak();
	noecho();
	keypad(stdscr, true);
	nodelay(stdscr, true);
	curs_set(0);
	top->view.live = true;
	sample(top);
	while (!quit_requested) {
		await(top, due_ns);
		if (monotonic_ns() >= due_ns) {
			due_ns = monotonic_ns() + top->interval_ns;
			sample(top);
			/* So that the CPUs and the clients change in one step. */
			if (top->connection.socket >= 0 && !top->model.error[0])
				continue;
		}
		paint(top);
	}
}

int command_top(int argc, char **argv)
{
	struct top top = { .interval_ns = SECOND, .connection.socket = -1 };
	int status = parse(argc, argv, &top);
	SCREEN *screen;

	if (status != OPTIONS_ACCEPTED)
		return status;
	setlocale(LC_CTYPE, "");
	screen = top.count || top.as_json ? NULL : open_screen();
	if (!screen)
		return print_views(&top);
	show_live(&top);
	endwin();
	delscreen(screen);
	return EXIT_SUCCESS;
}

// SPDX-License-Identifier: MIT
/* The screens of "corelend top", for machines and agents that are made up. */
#include <locale.h>
#include <string.h>

#include "common/units.h"
#include "tests/unit/unit.h"
#include "tools/corelend/top/draw.h"

static struct top_model model;
static struct top_view view;
static char *screen;

static int reset(void **state)
{
	top_update_overview(&model, NULL);
	model = (struct top_model){ 0 };
	view = (struct top_view){ .live = true };
	free(screen);
	screen = NULL;
	return !setlocale(LC_CTYPE, "C.UTF-8");
}

/* Every fourth CPU is idle, and CPU 5 is offline. */
static void take_cpus(int count, int second)
{
	FILE *stat = tmpfile();

	fputs("cpu  1 2 3 4 5 6 7 8 9 10\n", stat);
	for (int cpu = 0; cpu < count; cpu++)
		if (cpu != 5)
			fprintf(stat, "cpu%d %d 0 0 %d 0 0 0 0 77 0\n", cpu,
				second * (cpu % 4 ? 90 : 10), second * (cpu % 4 ? 10 : 90));
	fputs("intr 1 2 3\n", stat);
	rewind(stat);
	top_update_cpus(&model, stat);
	fclose(stat);
}

static json_t *parallel(int pid, const char *name, double at_ms, json_int_t commits)
{
	return json_pack("{s:i, s:s, s:s, s:s, s:s, s:f, s:{s:s, s:I, s:f}, s:{s:f}, s:{s:I, s:I}}",
			 "pid", pid, "name", name, "configuration", "backend=norec threads=4",
			 "lent_cpus", "", "reason", "it was best", "age_ms", at_ms, "work", "kpi",
			 "commits", "total", commits, "at_ms", at_ms, "tuning", "gain", 2.5, "tm",
			 "commits", commits, "aborts", commits / 4);
}

static json_t *serial(int pid, const char *lent)
{
	return json_pack("{s:i, s:s, s:o, s:s, s:f, s:{s:s, s:i, s:f}, s:{s:i, s:i, s:i, s:f}}",
			 "pid", pid, "name", "zip", "lent_cpus", json_string(lent), "reason",
			 "lent", "age_ms", 2000.0, "work", "kpi", "calls", "total", 800, "at_ms",
			 2000.0, "speculation", "calls", 800, "dispatched", 500, "committed", 400,
			 "saved_ms", 1500.0);
}

static void take_clients(json_t *clients, const char *lent)
{
	top_update_overview(&model,
			    json_pack("{s:{s:i, s:s}, s:s, s:o}", "agent", "pid", 9, "platform",
				      "kernel", "lent_cpus", lent, "clients", clients));
}

static void add_many_clients(void)
{
	json_t *clients = json_array();
	char cpu[16];

	take_cpus(512, 1);
	for (int index = 0; index < 1000; index++) {
		snprintf(cpu, sizeof(cpu), "%d", 8 + index / 10);
		json_array_append_new(clients, index % 10 ?
						       parallel(1000 + index, "木木木木木木木木木",
								1000, index) :
						       serial(1000 + index, cpu));
	}
	take_clients(clients, "8-107,504-511");
}

/* Also checks that the terminal would put every character in the cell that it was meant for. */
static const char *draw(int width, int height)
{
	struct canvas canvas;
	FILE *stream;
	size_t size;

	assert_true(canvas_create(&canvas, width, height));
	top_draw(&canvas, &model, &view);
	for (int row = 0; row < height; row++) {
		int column = 0;

		while (column < width) {
			wchar_t character = canvas_at(&canvas, row, column)->character;

			assert_true(wcwidth(character) > 0 && (canvas.unicode || character < 127));
			column += wcwidth(character);
		}
		assert_int_equal(column, width);
	}
	free(screen);
	stream = open_memstream(&screen, &size);
	canvas_print(&canvas, height, stream);
	fclose(stream);
	free(canvas.cells);
	return screen;
}

static void expect(const char *text)
{
	if (!strstr(screen, text))
		fail_msg("no '%s' in:\n%s", text, screen);
}

static void a_small_machine_fits_80_columns(void **state)
{
	take_cpus(6, 1);
	take_clients(json_pack("[o]", parallel(70, "tree", 1000, 1000000)), "");
	take_clients(json_pack("[o]", parallel(70, "tree", 2000, 3000000)), "");
	take_clients(json_pack("[o, o]", serial(4194304, "1-2"),
			       parallel(70, "tree", 2500, 5000000)),
		     "1-3");
	assert_string_equal(
		draw(80, 12),
		"agent: 9 (kernel), 2 clients\n"
		"cpus: 0 busy, 2 idle, 3 lent\n"
		"   0 [|         ]  10% idle                1 [||||||||| ]  90% lent to zip\n"
		"   2 [||||||||| ]  90% lent to zip         3 [||||||||| ]  90% lent to others\n"
		"   4 [|         ]  10% idle\n"
		"\n"
		"      PID NAME         CONFIGURATION       KPI/S TREND        ABORT  HITS   GAIN\n"
		"       70 tree         norec threads=4     4.00M ▃▅█            20%     -  2.50x\n"
		"a 4194304 zip          lent 1-2              400 █                -   50%  1.75x\n"
		"\n"
		"70: it was best\n"
		"q quit   up/down select   s sort (pid)   c more cpus\n");
}

static void a_large_machine_fits_80_by_24(void **state)
{
	add_many_clients();
	draw(80, 24);
	expect("1000 clients");
	expect("cpus: 1 offline (x), 302 busy (#), 101 idle (.), 108 lent");
	expect("\n   0 .###.x## abcdefgh ijklmnop qrstuvwx yzABCDEF GHIJKLMN OPQRSTUV WXYZ++++\n");
	expect("\n 448 .###.### .###.### .###.### .###.### .###.### .###.### .###.### ********\n");
	expect("1-9 of 1000");
	view.selected = 5000;
	draw(80, 24);
	expect("992-1000 of 1000");
	expect("\n1999: it was best\n");
}

static void cpus_that_do_not_fit_are_named_and_can_be_shown(void **state)
{
	add_many_clients();
	take_cpus(1024, 2);
	draw(80, 24);
	expect(" 512 to 1023 do not fit");
	view.all_cpus = true;
	draw(80, 24);
	expect("\n 960 .###.###");
}

static void every_size_is_drawn_within_bounds(void **state)
{
	struct seed seed = seeded(1);

	add_many_clients();
	for (int round = 0; round < 1500; round++) {
		int width = below(&seed, round % 2 ? 24 : 260), height = below(&seed, 30);

		setlocale(LC_CTYPE, round % 3 ? "C.UTF-8" : "C");
		if (round == 1000)
			take_cpus(4, 2);
		if (round == 1300)
			top_update_overview(&model, NULL);
		view.all_cpus = below(&seed, 2);
		view.selected = below(&seed, 1100);
		draw(width, height);
		assert_in_range(view.selected, view.first, view.first + view.page - 1);
	}
}

static void a_printed_view_leaves_nothing_out(void **state)
{
	add_many_clients();
	view.live = false;
	draw(20, top_full_height(&model));
	expect("\n 504 ********\n");
	expect("1999");
}

static void names_stay_text_in_every_locale(void **state)
{
	take_clients(json_pack("[o, o]", parallel(1, "\033[2J\n", 1, 1),
			       parallel(2, "é\xe2\x80\xae木\xe2\x80\xac", 1, 1)),
		     "");
	draw(200, 24);
	expect(" 1 \\x1b[2J\\x0a ");
	expect(" 2 é木             norec");
	setlocale(LC_CTYPE, "C");
	draw(200, 24);
	expect(" 2 \\xc3\\xa9\\xe2\\x> norec");
}

static void a_borrower_keeps_its_letter(void **state)
{
	take_cpus(64, 1);
	take_clients(json_pack("[o, o]", serial(1, "1"), serial(2, "2")), "1-2");
	take_clients(json_pack("[o, o]", serial(2, "2"), serial(3, "3")), "2-3");
	draw(80, 24);
	expect("   0 .#ba.x##");
}

static void a_new_program_under_an_old_number_starts_afresh(void **state)
{
	take_clients(json_pack("[o]", parallel(1, "old", 9000, 9000)), "");
	take_clients(json_pack("[o]", parallel(1, "new", 1000, 50)), "");
	assert_int_equal(model.clients[0].trend_length, 1);
	assert_float_equal(model.clients[0].rate, 50, 0);
}

static void the_trend_keeps_the_latest_rates(void **state)
{
	for (int second = 1; second <= 100; second++)
		take_clients(json_pack("[o]", parallel(1, "p", 1000 * second, second * second)),
			     "");
	assert_float_equal(model.clients[0].trend[TOP_TREND - 1], 199, 0);
	assert_float_equal(model.clients[0].trend[0], 199 - 2 * (TOP_TREND - 1), 0);
}

static void json_names_each_borrower_in_any_order(void **state)
{
	json_t *described, *cpus;

	add_many_clients();
	model.order = TOP_BY_RATE;
	top_sort(&model);
	assert_float_equal(model.clients[0].rate, 999, 0);
	described = top_to_json(&model);
	cpus = json_object_get(described, "cpus");
	assert_int_equal(json_integer_value(json_object_get(json_array_get(cpus, 9), "borrower")),
			 1010);
	assert_true(json_is_null(json_object_get(json_array_get(cpus, 511), "borrower")));
	assert_int_equal(json_array_size(json_object_get(described, "clients")), 1000);
	json_decref(described);
}

static void add_busy_processes(int count)
{
	json_t *busy = json_array();

	for (int index = 0; index < count; index++)
		json_array_append_new(
			busy, json_pack("{s:i, s:s, s:f, s:f, s:f, s:[s, s], s:s, s:s}", "pid",
					500 + index, "name", "solver", "running", 1.0, "waiting",
					1.02, "spinning", 0.8, "states", "starved", "spinning",
					"action", "attach", "reason", "would try turns"));
	json_object_set_new(model.overview, "busy", busy);
}

static void busy_processes_share_the_screen_with_clients(void **state)
{
	add_many_clients();
	add_busy_processes(40);
	draw(80, 40);
	expect("      500 solver            100   102    80 starved, spinning   attach\n");
	expect(" more\n");
	expect("   1000 zip");
	draw(120, 40);
	expect("starved, spinning   would try turns\n");
	for (int height = 1; height < 30; height++)
		draw(3 * height, height);
	view.live = false;
	draw(80, top_full_height(&model));
	expect("539 solver");
	expect("   1999 ");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, reset, reset)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_small_machine_fits_80_columns),
		TEST(a_large_machine_fits_80_by_24),
		TEST(cpus_that_do_not_fit_are_named_and_can_be_shown),
		TEST(every_size_is_drawn_within_bounds),
		TEST(a_printed_view_leaves_nothing_out),
		TEST(names_stay_text_in_every_locale),
		TEST(a_borrower_keeps_its_letter),
		TEST(a_new_program_under_an_old_number_starts_afresh),
		TEST(the_trend_keeps_the_latest_rates),
		TEST(busy_processes_share_the_screen_with_clients),
		TEST(json_names_each_borrower_in_any_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

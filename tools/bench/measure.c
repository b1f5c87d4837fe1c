// SPDX-License-Identifier: MIT
#include "tools/bench/measure.h"

#include <err.h>
#include <fcntl.h>
#include <ftw.h>
#include <math.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/units.h"
#include "tools/eval/support.h"
#include "common/clock.h"

static char *scratch;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	return remove(path);
}

static void remove_scratch(void)
{
	nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void measure_prepare(const char *build)
{
	char *absolute = realpath(build, NULL), *path;

	if (!absolute)
		err(EXIT_FAILURE, "%s", build);
	if (asprintf(&path, "%1$s/bin:%1$s/workloads:%1$s/bench:%2$s", absolute,
		     getenv("PATH") ?: "") < 0 ||
	    asprintf(&scratch, "%s/corelend-XXXXXX", getenv("TMPDIR") ?: P_tmpdir) < 0)
		errx(EXIT_FAILURE, "out of memory");
	if (!mkdtemp(scratch) || atexit(remove_scratch) || chdir(scratch))
		err(EXIT_FAILURE, "%s", scratch);
	setenv("PATH", path, 1);
	setenv("BUILD", absolute, 1);
	setlinebuf(stdout);
	free(path);
	free(absolute);
}

struct contender contender(const char *format, ...)
{
	struct contender result = { 0 };
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(result.command, sizeof(result.command), format, arguments);
	va_end(arguments);
	return result;
}

const char *last_errors(void)
{
	static char text[4096];
	FILE *file = fopen("stderr", "r");

	if (!file)
		return "";
	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
	fclose(file);
	return text;
}

/* The last command that the shell was given. */
static char command_line[1024];

__attribute__((format(printf, 1, 0))) static bool run_shell(const char *format, va_list arguments)
{
	const int flags = O_WRONLY | O_CREAT | O_TRUNC;
	posix_spawn_file_actions_t actions;
	int status = -1;
	pid_t child;

	vsnprintf(command_line, sizeof(command_line), format, arguments);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "stdout", flags, 0600);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "stderr", flags, 0600);
	if (!posix_spawn(&child, "/bin/sh", &actions, NULL,
			 (char *[]){ "sh", "-c", command_line, NULL }, environ))
		waitpid(child, &status, 0);
	posix_spawn_file_actions_destroy(&actions);
	return !status;
}

void shell(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (!run_shell(format, arguments))
		errx(EXIT_FAILURE, "this failed: %s\n%s", command_line, last_errors());
	va_end(arguments);
}

bool shell_succeeds(const char *format, ...)
{
	va_list arguments;
	bool succeeded;

	va_start(arguments, format);
	succeeded = run_shell(format, arguments);
	va_end(arguments);
	return succeeded;
}

const char *forget_everything(void)
{
	char *state;

	if (asprintf(&state, "%s/state-XXXXXX", scratch) < 0 || !mkdtemp(state))
		err(EXIT_FAILURE, "%s", scratch);
	setenv("XDG_STATE_HOME", state, 1);
	free(state);
	return getenv("XDG_STATE_HOME");
}

static double run_once(const char *command, enum metric metric)
{
	static const char key[] = "throughput ";
	const char *throughput;
	uint64_t started_ns;

	/* So that its trials are in its time. */
	forget_everything();
	started_ns = monotonic_ns();
	shell("%s", command);
	if (metric == METRIC_WALL_TIME)
		return (double)SECOND / (double)(monotonic_ns() - started_ns);
	throughput = strstr(last_errors(), key);
	if (!throughput)
		errx(EXIT_FAILURE, "this reported no throughput: %s", command);
	return fmax(strtod(throughput + strlen(key), NULL), 1);
}

void measure(struct contender *contenders, size_t count, enum metric metric, size_t rounds)
{
	for (size_t round = 0; round < rounds && contenders->rounds < MOST_ROUNDS; round++) {
		size_t first = contenders->rounds;

		for (size_t turn = 0; turn < count; turn++) {
			struct contender *next = &contenders[(first + turn) % count];

			next->speeds[next->rounds++] = run_once(next->command, metric);
		}
	}
}

void note_seconds(struct contender *contender, double seconds)
{
	contender->speeds[contender->rounds++] = 1 / seconds;
}

double longest_seconds(const struct contender *contender)
{
	double seconds = 0;

	for (size_t round = 0; round < contender->rounds; round++)
		seconds = fmax(seconds, 1 / contender->speeds[round]);
	return seconds;
}

double cpu_seconds_of(const struct rusage *usage)
{
	return usage->ru_utime.tv_sec + usage->ru_stime.tv_sec +
	       (usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) / 1e6;
}

double median(const double *values, size_t count)
{
	double sorted[MOST_ROUNDS];

	memcpy(sorted, values, count * sizeof(*values));
	return median_in_place(sorted, count);
}

double median_speed(const struct contender *contender)
{
	return median(contender->speeds, contender->rounds);
}

struct ratio speed_ratio(const struct contender *one, const struct contender *other)
{
	struct ratio ratio = { median_speed(one) / median_speed(other), INFINITY, 0 };

	for (size_t round = 0; round < one->rounds; round++) {
		ratio.low = fmin(ratio.low, one->speeds[round] / other->speeds[round]);
		ratio.high = fmax(ratio.high, one->speeds[round] / other->speeds[round]);
	}
	return ratio;
}

const char *passing_text(const char *format, ...)
{
	static char texts[8][64];
	static size_t next;
	char *text = texts[next++ % ARRAY_SIZE(texts)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(texts[0]), format, arguments);
	va_end(arguments);
	return text;
}

const char *ratio_text(struct ratio ratio)
{
	return passing_text("%.2fx (%.2f to %.2f)", ratio.value, ratio.low, ratio.high);
}

json_t *load_report(void)
{
	json_error_t error;
	json_t *report = json_load_file("report.json", 0, &error);

	if (!report)
		errx(EXIT_FAILURE, "report.json: %s", error.text);
	return report;
}

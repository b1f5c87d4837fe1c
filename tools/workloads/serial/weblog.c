// SPDX-License-Identifier: MIT
/*
 * Totals a web server's log by path. Each call parses a stretch of the file, and looks its paths up
 * in a table that all calls share and that any may add to. With --eager it counts there and then.
 */
#include <corelend/corelend.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "tools/workloads/serial/number.h"
#include "tools/workloads/serial/random.h"

#define USAGE "usage: weblog [--eager] FILE, or weblog --invent LINES"

#define STRETCH_BYTES 65536
#define LONGEST_LINE 1024
#define SHORTEST_LINE 16
#define SLOTS 8192

/* Invented traffic goes to so many paths, and once in NOVELTY lines to a new one. */
#define USUAL_PATHS 500
#define NOVELTY 20000

/* The lines that start from @start up to @end. */
struct stretch {
	const char *text;
	size_t size;
	size_t start;
	size_t end;
	bool eager;
};

struct request {
	long slot;
	long bytes;
};

static char *paths[SLOTS];

/* On pages of their own, since they change after every call and the table is read in every one. */
static struct {
	long requests;
	long bytes;
} totals[SLOTS] __attribute__((aligned(4096)));

static long slot_of(const char *path)
{
	uint64_t hash = 0;

	for (const char *at = path; *at; at++)
		hash = seeded(hash + (unsigned char)*at);
	for (long tries = 0; tries < SLOTS; tries++) {
		long slot = (long)(((hash >> 32) + tries) % SLOTS);

		if (!paths[slot])
			paths[slot] = strdup(path);
		if (!paths[slot])
			errx(1, "out of memory");
		if (!strcmp(paths[slot], path))
			return slot;
	}
	errx(1, "the log has more than %d paths", SLOTS);
}

static void count(const void *data, size_t size)
{
	const struct request *requests = data;

	for (size_t index = 0; index < size / sizeof(*requests); index++) {
		totals[requests[index].slot].requests++;
		totals[requests[index].slot].bytes += requests[index].bytes;
	}
}

/* Returns false for a line that is not a successful request in the Common Log Format. */
static bool parse_line(const char *text, size_t length, struct request *request)
{
	char line[LONGEST_LINE], path[LONGEST_LINE], status[4], bytes[16];

	if (length < SHORTEST_LINE || length >= sizeof(line))
		return false;
	memcpy(line, text, length);
	line[length] = 0;
	if (sscanf(line, "%*s %*s %*s [%*[^]]] \"%*s %1023s %*[^\"]\" %3s %15s", path, status,
		   bytes) != 3 ||
	    status[0] != '2')
		return false;
	*request = (struct request){ slot_of(path), strtol(bytes, NULL, 10) };
	return true;
}

static size_t line_end(const struct stretch *stretch, size_t at)
{
	const char *newline = memchr(stretch->text + at, '\n', stretch->size - at);

	return newline ? (size_t)(newline - stretch->text) : stretch->size;
}

static void parse(const void *args)
{
	const struct stretch stretch = *(const struct stretch *)args;
	struct request requests[STRETCH_BYTES / SHORTEST_LINE + 1];
	size_t at = stretch.start ? line_end(&stretch, stretch.start - 1) + 1 : 0, found = 0;

	for (size_t end; at < stretch.end; at = end + 1) {
		end = line_end(&stretch, at);
		found += parse_line(stretch.text + at, end - at, &requests[found]);
	}
	if (stretch.eager)
		count(requests, found * sizeof(*requests));
	else
		corelend_defer(count, requests, found * sizeof(*requests));
}

static void parse_file(const char *name, bool eager)
{
	int file = open(name, O_RDONLY);
	struct stat status;
	const char *text;
	size_t size;

	if (file < 0 || fstat(file, &status))
		err(1, "%s", name);
	size = status.st_size;
	text = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0) : "";
	if (text == MAP_FAILED)
		err(1, "%s", name);

	for (size_t start = 0; start < size; start += STRETCH_BYTES) {
		struct stretch stretch = { text, size, start, MIN(start + STRETCH_BYTES, size),
					   eager };

		corelend_call(parse, &stretch, sizeof(stretch));
	}
}

static void invent(long lines)
{
	uint64_t state = 1;

	for (long line = 0; line < lines; line++) {
		long page = below(&state, NOVELTY) ? below(&state, below(&state, USUAL_PATHS) + 1) :
						     USUAL_PATHS + line;
		long host = below(&state, 256), bytes = below(&state, 50000);

		printf("192.0.2.%ld - - [01/Jan/2000:%02ld:%02ld:%02ld +0000] "
		       "\"GET /articles/%ld.html HTTP/1.1\" %d %ld\n",
		       host, line / 360000 % 24, line / 6000 % 60, line / 100 % 60, page,
		       below(&state, 20) ? 200 : 404, bytes);
	}
}

int main(int argc, char **argv)
{
	if (argc == 3 && !strcmp(argv[1], "--invent")) {
		invent(parse_number("LINES", argv[2], 0, 1L << 26));
		return 0;
	}
	if (argc != 2 && (argc != 3 || strcmp(argv[1], "--eager")))
		errx(2, USAGE);

	parse_file(argv[argc - 1], argc == 3);
	for (long slot = 0; slot < SLOTS; slot++)
		if (paths[slot])
			printf("%ld %ld %s\n", totals[slot].requests, totals[slot].bytes,
			       paths[slot]);
	return 0;
}

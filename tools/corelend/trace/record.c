// SPDX-License-Identifier: MIT
/* corelend trace record. The output file is not touched until the whole trace is ready. */
#include <corelend/socket.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/corelend/commands.h"
#include "tools/corelend/run/child.h"
#include "tools/corelend/run/elf_check.h"
#include "tools/corelend/run/run.h"
#include "tools/corelend/trace/trace.h"
#include "tools/corelend/util/system.h"
#include "tools/trace/collector.h"

/* How much of the command line a trace keeps. */
#define COMMAND_BYTES 1024

/**
 * struct output - where the trace goes
 * @name: as the user gave it
 * @path: the regular file that a draft will be renamed to, with links followed
 * @mode: that file's permissions
 * @stream: the device, pipe or standard output that is written instead, or -1
 */
struct output {
	const char *name;
	char path[PATH_MAX];
	mode_t mode;
	int stream;
};

static int open_draft(const struct output *output, char draft[PATH_MAX])
{
	char directory[PATH_MAX];

	memcpy(directory, output->path, sizeof(directory));
	snprintf(draft, PATH_MAX, "%s/.corelend-XXXXXX", dirname(directory));
	return mkostemp(draft, O_CLOEXEC);
}

static bool is_same_file(const struct stat *one, const struct stat *other)
{
	return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

/* Returns the standard output or error, if it is that file; or -1. */
static int stream_to(const struct stat *file)
{
	struct stat status;

	for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
		if (!fstat(stream, &status) && is_same_file(&status, file))
			return stream;
	return -1;
}

/* realpath() cannot follow a link to a file that does not exist yet. stat() has found no loop. */
static void follow_links(char path[PATH_MAX])
{
	char target[PATH_MAX];

	for (ssize_t size; (size = readlink(path, target, sizeof(target))) > 0;) {
		size_t kept = *target != '/' && strchr(path, '/') ? strrchr(path, '/') + 1 - path :
								    0;

		snprintf(path + kept, PATH_MAX - kept, "%.*s", (int)size, target);
	}
}

/* Finds out now, and not once the program has run for an hour. Returns why not, or NULL. */
static const char *prepare_output(struct output *output, const char *program)
{
	struct stat status, executable;
	mode_t mask = umask(0);
	char draft[PATH_MAX];
	int file;

	umask(mask);
	output->mode = 0666 & ~mask;
	if (stat(output->name, &status)) {
		if (errno != ENOENT || output->name[strlen(output->name) - 1] == '/')
			return strerror(errno);
		snprintf(output->path, sizeof(output->path), "%s", output->name);
		follow_links(output->path);
	} else if (!S_ISREG(status.st_mode)) {
		output->stream = open(output->name, O_WRONLY | O_NOCTTY | O_CLOEXEC);
		return output->stream < 0 ? strerror(errno) : NULL;
	} else if (stream_to(&status) >= 0) {
		/* Replacing it would lose what it held, and what the program adds. */
		output->stream = fcntl(stream_to(&status), F_DUPFD_CLOEXEC, 0);
		return output->stream < 0 ? strerror(errno) : NULL;
	} else if (!stat(program, &executable) && is_same_file(&executable, &status)) {
		return "that is the program itself";
	} else if (!realpath(output->name, output->path) || eaccess(output->path, W_OK)) {
		return strerror(errno);
	} else {
		output->mode = status.st_mode & 0777;
	}
	file = open_draft(output, draft);
	if (file < 0)
		return strerror(errno);
	close(file);
	unlink(draft);
	return NULL;
}

/* Leaves a whole @draft, or none. Returns 0 or an errno. */
static int write_draft(const struct output *output, const void *bytes, size_t size,
		       char draft[PATH_MAX])
{
	int file = open_draft(output, draft), error = 0;

	if (file < 0)
		return errno;
	/* Some file systems have no permissions to set. */
	fchmod(file, output->mode);
	if (!write_all(file, bytes, size) || fsync(file)) {
		error = errno;
		unlink(draft);
	}
	close(file);
	return error;
}

static bool save(const struct trace *trace, const struct output *output)
{
	char draft[PATH_MAX];
	size_t size;
	void *bytes = trace_encode(trace, &size);
	int error = ENOMEM;

	if (bytes && output->stream >= 0)
		error = write_all(output->stream, bytes, size) ? 0 : errno;
	else if (bytes)
		error = write_draft(output, bytes, size, draft);
	free(bytes);
	if (error)
		complain("cannot write the trace to %s: %s", output->name, strerror(error));
	else if (output->stream < 0 && rename(draft, output->path))
		complain("cannot replace %s: %s; the trace is in %s", output->name, strerror(errno),
			 draft);
	else
		return true;
	return false;
}

/* Returns why the library cannot be preloaded, or NULL. */
static const char *preload(const char *library)
{
	if (access(library, R_OK))
		return "it is missing; build or install corelend again";
	if (strpbrk(library, ": $"))
		return "LD_PRELOAD cannot hold its path; move corelend to a path without ':', '$' or spaces";
	/* GCC's ASan would refuse to start behind a preloaded library. No agent may lend a core. */
	if (!prepend_variable("LD_PRELOAD", library) ||
	    !prepend_variable("ASAN_OPTIONS", "verify_asan_link_order=0") ||
	    setenv(CORELEND_ENV_SOCKET, "", 1))
		return strerror(errno);
	return NULL;
}

static void explain_nothing(const struct collector *collector, const char *name, const char *path)
{
	const char *obstacle = elf_check_runtime(path);

	if (collector->reader.stopped) {
		complain("nothing was recorded: %s", collector->reader.stopped);
	} else if (collector->recording->omissions & OMITTED_TABLE) {
		complain("nothing was recorded: %s has no pc-table; build it with clang %s", name,
			 TRACE_COMPILER_FLAG);
	} else if (obstacle) {
		complain("nothing was recorded from %s: %s", name, obstacle);
	} else {
		complain("nothing was recorded from %s", name);
		complain("to record the loops of an unchanged program, give --loops");
		if (collector->wanted & SUBJECT_PATHS)
			complain("to record its paths, compile and link it with clang -O2 %s",
				 TRACE_COMPILER_FLAG);
		if (collector->wanted & SUBJECT_CALLS)
			complain(
				"to record its calls, it must call corelend_call() and link with -lcorelend");
		complain(
			"a script that starts it must pass on the variables LD_PRELOAD and " RECORDING_VARIABLE);
	}
}

static void explain_omissions(const struct collector *collector, const struct trace *trace)
{
	uint32_t omissions = collector->recording->omissions, unobserved = 0;

	if (collector->reader.stopped)
		complain("the trace ends after %" PRIu32 " %s: %s", trace->length,
			 trace_kind_name(trace->kind), collector->reader.stopped);
	else if (collector->outlived)
		complain(
			"the trace is incomplete: the command exited while the recorded process was still running; make the command wait for it");
	if (omissions & OMITTED_THREAD)
		complain("the trace follows one thread; others ran, and are left out");
	if (omissions & OMITTED_PROCESS)
		complain(
			"the trace follows one process, up to any exec; others ran, and are left out");
	if (omissions & OMITTED_CALLS)
		complain("the trace holds the program's paths; for its calls, record with --calls");
	if (omissions & OMITTED_TABLE)
		complain("code that was built without pc-table ran, and is left out");
	for (uint32_t index = 0; trace->calls && index < trace->length; index++)
		unobserved += trace->calls[index].footprint.obstacle == TRACE_UNOBSERVED;
	if (unobserved)
		complain("the conflicts of %" PRIu32 " of %" PRIu32 " calls are unknown%s%s",
			 unobserved, trace->length,
			 collector->observer_error ? ": cannot start the observer: " : "",
			 collector->observer_error ? strerror(collector->observer_error) : "");
}

static void join_words(char **words, char line[COMMAND_BYTES])
{
	for (size_t used = 0; *words && used < COMMAND_BYTES; words++)
		used += snprintf(line + used, COMMAND_BYTES - used, "%s%s", used ? " " : "",
				 *words);
}

static int supervise(struct collector *collector, const char *path, char **command,
		     const struct output *output)
{
	int status = child_run(path, command, &output->stream, 1);
	struct trace *trace = collector_finish(collector);
	bool saved = false;

	if (status < 0) {
		complain("cannot start '%s': %s", command[0], strerror(-status));
		status = W_EXITCODE(EXIT_CANNOT_RUN, 0);
	} else if (trace && trace->length) {
		explain_omissions(collector, trace);
		saved = save(trace, output);
	} else {
		explain_nothing(collector, command[0], path);
	}
	trace_free(trace);
	return saved || status ? status : W_EXITCODE(EXIT_OWN_FAILURE, 0);
}

/* Returns 0, or an exit status after complaining. */
static int prepare(struct output *output, const char *program, char path[PATH_MAX])
{
	const char *fault;
	int status;

	child_prepare();
	status = child_find(program, path);
	fault = status ? NULL : prepare_output(output, path);
	if (fault)
		complain("cannot write the trace to %s: %s", output->name, fault);
	return fault ? EXIT_OWN_FAILURE : status;
}

int record_loops(const char *name, char **command)
{
	const struct corelend_settings settings = { .flags = CORELEND_RUN_PASSES };
	struct output output = { .name = name, .stream = -1 };
	char path[PATH_MAX], line[COMMAND_BYTES];
	int error = prepare(&output, command[0], path);
	struct finished_run run;
	struct trace *trace;
	const char *fault;
	bool saved;

	if (error)
		return error;
	join_words(command, line);
	fault = run_for_report(path, command, &settings, output.stream, &run);
	if (fault) {
		complain("cannot record '%s': %s", command[0], fault);
		return EXIT_OWN_FAILURE;
	}
	trace = trace_of_report(run.report, line, run.began_ns, run.ended_ns);
	if (!trace)
		complain(
			"nothing was recorded from %s: no loop could be tried, which needs an idle core; \"corelend run\" says what stands in the way",
			command[0]);
	saved = trace && save(trace, &output);
	child_mirror(saved || run.status ? run.status : W_EXITCODE(EXIT_OWN_FAILURE, 0));
}

int record_trace(const char *name, uint32_t wanted, char **command)
{
	char path[PATH_MAX], library[PATH_MAX], observer[PATH_MAX], line[COMMAND_BYTES];
	struct collector collector = { .program = line,
				       .observer_path = observer,
				       .wanted = wanted };
	struct output output = { .name = name, .stream = -1 };
	const char *fault;
	int error = prepare(&output, command[0], path);

	if (error)
		return error;
	installed_path(library, "lib/corelend/libcorelend-trace.so");
	installed_path(observer, "lib/corelend/corelend-observer");
	fault = preload(library);
	if (fault) {
		complain("cannot load %s: %s", library, fault);
		return EXIT_OWN_FAILURE;
	}
	join_words(command, line);
	error = collector_start(&collector);
	if (error) {
		complain("cannot set up System V shared memory and a thread to record with: %s",
			 strerror(error));
		return EXIT_OWN_FAILURE;
	}
	child_mirror(supervise(&collector, path, command, &output));
}

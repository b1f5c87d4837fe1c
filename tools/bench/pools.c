// SPDX-License-Identifier: MIT
/*
 * Thread pools as people have them: the jobs of tools/workloads/pools, alone and under load.
 * A row compares two samples. A job's rows share their samples, and all of those take turns.
 */
#include <err.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/units.h"
#include "tools/bench/bench.h"
#include "tools/bench/copies.h"
#include "tools/bench/quota.h"

#define RUN "./bin/corelend run"
#define DEBIAN_PYTHON "/usr/bin/python3 pools/"

/* Of the two runs that find a job's output and its time. Only a hang should reach it. */
#define FIRST_RUN_LIMIT_SECONDS 120

/* Pools that spin against each other can take minutes, so a run ends at this many fair times. */
#define CUT_OFF_FACTOR 3

/* A tuned run gets more where the plain one may be slow too, since two bounds give no ratio. */
#define TUNED_CUT_OFF_FACTOR 8

/* A reference runs at least until the target has been met by this factor. */
#define REFERENCE_MARGIN 1.5

#define BY_HAND_MEAN_TARGET 1.5

/* Those that have a sample come first. The last two stand for one of those. */
enum way {
	TUNED,
	AS_ROOT,
	AS_USER,
	RESIZED,
	ONE_THREAD,
	SLEEPING,
	PLAIN,
	WAYS,
	IN_TURN,
	BY_HAND
};

static const struct {
	const char *name, *prefix;
} ways[WAYS] = {
	[TUNED] = { "tuned", RUN " --" },
	[AS_ROOT] = { "tuned", RUN " --" },
	[AS_USER] = { "tuned", RUN " --" },
	[RESIZED] = { "tuned", RUN " --set resize=yes --" },
	[ONE_THREAD] = { "one thread",
			 "OMP_NUM_THREADS=1 OMP_THREAD_LIMIT=1 OPENBLAS_NUM_THREADS=1" },
	[SLEEPING] = { "sleeping",
		       "OMP_WAIT_POLICY=passive KMP_BLOCKTIME=0 OPENBLAS_THREAD_TIMEOUT=4" },
	[PLAIN] = { "plain", "" },
};

enum load {
	ALONE,
	TWO_COPIES,
	THREE_COPIES,
	QUOTA,
	BUSY,
	LOADS
};

/* The fair time under a load is the job's time alone, times the slowdown. */
static const struct {
	unsigned int copies, slowdown;
} loads[LOADS] = {
	[ALONE] = { 1, 1 }, [TWO_COPIES] = { 2, 2 }, [THREE_COPIES] = { 3, 3 },
	[QUOTA] = { 1, 2 }, [BUSY] = { 1, 2 },
};

enum figure {
	MEDIAN_SPEED,
	WORST_SPEED,
	CPU_TIME
};

/* A table of rows ends with one that has no name, and has at most this many before it. */
#define MOST_ROWS 24

struct row {
	const char *name;
	enum load load;
	enum way way, reference;
	enum figure figure;
	double target;
};

static const struct row load_rows[MOST_ROWS + 1] = {
	{ "by hand: 2 as root", TWO_COPIES, AS_ROOT, BY_HAND, MEDIAN_SPEED, 0.95 },
	{ "by hand: 3 as root", THREE_COPIES, AS_ROOT, BY_HAND, MEDIAN_SPEED, 0.95 },
	{ "by hand: 2 as user", TWO_COPIES, AS_USER, BY_HAND, MEDIAN_SPEED, 0.95 },
	{ "by hand: 3 as user", THREE_COPIES, AS_USER, BY_HAND, MEDIAN_SPEED, 0.95 },
	{ "resize: 2", TWO_COPIES, RESIZED, ONE_THREAD, MEDIAN_SPEED, 0.9 },
	{ "resize: 3", THREE_COPIES, RESIZED, ONE_THREAD, MEDIAN_SPEED, 0.9 },
	{ "quota: one CPU", QUOTA, TUNED, PLAIN, MEDIAN_SPEED, 0.97 },
	{ "busy: beside one process", BUSY, TUNED, PLAIN, MEDIAN_SPEED, 0.97 },
	{ "alone", ALONE, TUNED, PLAIN, MEDIAN_SPEED, 0.97 },
	{ "copies: 2 as root", TWO_COPIES, AS_ROOT, IN_TURN, MEDIAN_SPEED, 0.9 },
	{ "copies: 2 as root, worst", TWO_COPIES, AS_ROOT, IN_TURN, WORST_SPEED, 0.9 },
	{ "copies: 3 as root", THREE_COPIES, AS_ROOT, IN_TURN, MEDIAN_SPEED, 0.9 },
	{ "copies: 3 as root, worst", THREE_COPIES, AS_ROOT, IN_TURN, WORST_SPEED, 0.9 },
	{ "copies: 2 as user", TWO_COPIES, AS_USER, IN_TURN, MEDIAN_SPEED, 0.9 },
	{ "copies: 2 as user, worst", TWO_COPIES, AS_USER, IN_TURN, WORST_SPEED, 0.9 },
	{ "copies: 3 as user", THREE_COPIES, AS_USER, IN_TURN, MEDIAN_SPEED, 0.9 },
	{ "copies: 3 as user, worst", THREE_COPIES, AS_USER, IN_TURN, WORST_SPEED, 0.9 },
}, two_pool_rows[MOST_ROWS + 1] = {
	{ "two pools", ALONE, TUNED, PLAIN, MEDIAN_SPEED, 8 },
}, burst_rows[MOST_ROWS + 1] = {
	{ "pauses: CPU time", ALONE, TUNED, PLAIN, CPU_TIME, 0.25 },
	{ "pauses: speed", ALONE, TUNED, PLAIN, MEDIAN_SPEED, 0.97 },
}, process_rows[MOST_ROWS + 1] = {
	{ "short processes", ALONE, TUNED, PLAIN, MEDIAN_SPEED, 0.9 },
};

/**
 * struct job - one program
 * @name: the start of each row's name
 * @command: how to run it
 * @rows: what is measured
 * @environment: the one of scripts/conda-environments that it needs, or NULL
 * @has_own_threads: whether no variable or library has a say in its number of threads
 */
static const struct job {
	const char *name, *command;
	const struct row *rows;
	const char *environment;
	bool has_own_threads;
} jobs[] = {
	{ "numpy-debian", DEBIAN_PYTHON "dense.py", load_rows, NULL, false },
	{ "numpy-conda", "conda/bin/python pools/dense.py", load_rows, "conda", false },
	{ "numpy-llvm", "conda-llvm/bin/python pools/dense.py", load_rows, "conda-llvm", false },
	{ "boosting-debian", DEBIAN_PYTHON "boosting.py", load_rows, NULL, false },
	{ "boosting-conda", "conda/bin/python pools/boosting.py", load_rows, "conda", false },
	{ "kmeans-debian", DEBIAN_PYTHON "clusters.py", load_rows, NULL, false },
	{ "kmeans-conda", "conda/bin/python pools/clusters.py", load_rows, "conda", false },
	{ "xgboost-debian", DEBIAN_PYTHON "trees.py", load_rows, NULL, false },
	{ "xgboost-conda", "conda/bin/python pools/trees.py", load_rows, "conda", false },
	{ "datatable", "Rscript pools/table.R", load_rows, NULL, false },
	{ "stencil-clang", "pools/stencil-libomp", load_rows, NULL, false },
	{ "stencil-wheel", "pools/stencil-wheel", load_rows, NULL, false },
	{ "barrier", "pools/barrier", load_rows, NULL, true },
	{ "workers-debian", DEBIAN_PYTHON "workers.py", load_rows, NULL, false },
	{ "workers-conda", "conda/bin/python pools/workers.py", load_rows, "conda", false },
	{ "alternate-conda", "conda/bin/python pools/alternate.py", two_pool_rows, "conda", false },
	{ "bursts-libgomp", "pools/bursts-libgomp", burst_rows, NULL, false },
	{ "bursts-libomp", "pools/bursts-libomp", burst_rows, NULL, false },
	{ "shell", "pools/processes.sh", process_rows, NULL, false },
};

/**
 * struct sample - the runs of a job in one way, under one load
 * @wall: their speeds
 * @cpu: the inverses of their CPU times
 * @cut_off: how many reached the limit, and so are slower than @wall says
 * @wrong: how many failed, or printed something else than the plain run
 */
struct sample {
	struct contender wall, cpu;
	unsigned int cut_off, wrong;
};

/**
 * struct study - the measurement of one job
 * @job: which
 * @rounds: for each of its rows, how many it takes, or 0 if it is left out
 * @alone_seconds: the unit of the limits
 * @one_thread_keeps_bits: whether one thread gives the plain run's output
 * @by_hand: under each load, the best untuned way that keeps the bits, or TUNED until it is chosen
 * @samples: what has been measured
 */
struct study {
	const struct job *job;
	size_t rounds[MOST_ROWS];
	double alone_seconds;
	bool one_thread_keeps_bits;
	enum way by_hand[LOADS];
	struct sample samples[LOADS][WAYS];
};

/* What a measured value says of the true one. UNKNOWN is OR_MORE | OR_LESS. */
enum certainty {
	EXACT,
	OR_MORE,
	OR_LESS,
	UNKNOWN
};

/* The rows against variables set by hand, as root or as a user. */
struct mean {
	double logarithms;
	unsigned int count;
	enum certainty certainty;
};

static bool printed_expected(unsigned int copies)
{
	return shell_succeeds("for n in $(seq %u); do cmp expected out$n || exit; done", copies);
}

static void add_run(const struct study *study, enum load load, enum way way, double limit_seconds,
		    struct sample *sample)
{
	bool may_differ = way == RESIZED || (way == ONE_THREAD && !study->one_thread_keeps_bits);
	struct copies_result result;

	if (load == QUOTA && !quota_enter())
		errx(EXIT_FAILURE, "cannot make a control group again");
	result = copies_run(&(struct copies){ .prefix = ways[way].prefix,
					      .command = study->job->command,
					      .count = loads[load].copies,
					      .as_user = way == AS_USER,
					      .beside_busy = load == BUSY,
					      .limit_seconds = limit_seconds });
	quota_leave();
	note_seconds(&sample->wall, result.seconds);
	note_seconds(&sample->cpu, result.cpu_seconds);
	sample->cut_off += result.cut_off;
	sample->wrong += result.failed ||
			 (!result.cut_off && !may_differ && !printed_expected(loads[load].copies));
}

/* These runs also warm the caches. False if the job does not work. */
static bool find_output_and_time(struct study *study)
{
	struct copies run = { .prefix = ways[ONE_THREAD].prefix,
			      .command = study->job->command,
			      .count = 1,
			      .limit_seconds = FIRST_RUN_LIMIT_SECONDS };
	struct copies_result one_thread = copies_run(&run), plain;

	shell("mv out1 one-thread");
	run.prefix = ways[PLAIN].prefix;
	plain = copies_run(&run);
	study->one_thread_keeps_bits = shell_succeeds("cmp one-thread out1");
	/* A job with several pools may be slowed by their spinning even when it is alone. */
	study->alone_seconds = fmin(plain.seconds, one_thread.seconds);
	return !plain.failed && !plain.cut_off &&
	       shell_succeeds("test -s out1 && mv out1 expected");
}

static double fair_seconds(const struct study *study, enum load load)
{
	return study->alone_seconds * loads[load].slowdown;
}

/* Each candidate runs once, until it has lost. No sample gets the best run, which may be luck. */
static enum way choose_by_hand(const struct study *study, enum load load)
{
	double best_seconds = CUT_OFF_FACTOR * fair_seconds(study, load);
	enum way best = SLEEPING;

	if (study->job->has_own_threads)
		return PLAIN;
	for (enum way way = study->one_thread_keeps_bits ? ONE_THREAD : SLEEPING; way <= PLAIN;
	     way++) {
		struct sample once = { 0 };

		add_run(study, load, way, best_seconds, &once);
		if (!once.cut_off && !once.wrong) {
			best_seconds = longest_seconds(&once.wall);
			best = way;
		}
	}
	return best;
}

static enum way reference_way(const struct study *study, const struct row *row)
{
	if (row->reference == IN_TURN)
		return PLAIN;
	return row->reference == BY_HAND ? study->by_hand[row->load] : row->reference;
}

/* Copies that run one after the other take as long as one does, times their number. */
static enum load reference_load(const struct row *row)
{
	return row->reference == IN_TURN ? ALONE : row->load;
}

/* Brings both of a row's samples to @count runs, unless another row has done so. */
static void advance(struct study *study, const struct row *row, size_t count)
{
	enum way way = reference_way(study, row);
	enum load load = reference_load(row);
	struct sample *tuned = &study->samples[row->load][row->way];
	struct sample *reference = &study->samples[load][way];
	double factor = loads[row->load].copies > 1 ? CUT_OFF_FACTOR : TUNED_CUT_OFF_FACTOR;

	/* The order alternates. The tuned run begins, since the other's limit depends on it. */
	for (size_t turn = count; turn < count + 2; turn++) {
		if (turn % 2 && tuned->wall.rounds < count)
			add_run(study, row->load, row->way, factor * fair_seconds(study, row->load),
				tuned);
		if (!(turn % 2) && reference->wall.rounds < count)
			add_run(study, load, way,
				fmax(CUT_OFF_FACTOR * fair_seconds(study, load),
				     REFERENCE_MARGIN * row->target *
					     longest_seconds(&tuned->wall)),
				reference);
	}
}

static void print_target(const char *what, const char *figure, double value,
			 enum certainty certainty, enum bound bound, double limit)
{
	static const char *const marks[] = { "", ">= ", "<= ", "unknown: " };
	bool proves_it = !(certainty & (bound == AT_LEAST ? OR_LESS : OR_MORE));

	target(what, passing_text("%s%s", marks[certainty], figure), proves_it ? value : NAN, bound,
	       limit, "x");
}

static void print_row(const struct study *study, const struct row *row, struct mean *means)
{
	enum way way = reference_way(study, row);
	const struct sample *tuned = &study->samples[row->load][row->way];
	const struct sample *reference = &study->samples[reference_load(row)][way];
	double scale = row->reference == IN_TURN ? loads[row->load].copies : 1;
	double tuned_seconds = 1 / median_speed(&tuned->wall);
	double reference_seconds = scale / median_speed(&reference->wall);
	bool tuned_is_bound = 2 * tuned->cut_off >= tuned->wall.rounds;
	struct ratio ratio = speed_ratio(&tuned->wall, &reference->wall);
	enum certainty certainty;
	char what[96];

	ratio = (struct ratio){ scale * ratio.value, scale * ratio.low, scale * ratio.high };
	if (row->figure == WORST_SPEED) {
		tuned_seconds = longest_seconds(&tuned->wall);
		tuned_is_bound = tuned->cut_off;
		ratio.value = reference_seconds / tuned_seconds;
	}
	certainty = (reference->cut_off ? OR_MORE : EXACT) | (tuned_is_bound ? OR_LESS : EXACT);
	if (row->figure == CPU_TIME) {
		tuned_seconds = 1 / median_speed(&tuned->cpu);
		reference_seconds = 1 / median_speed(&reference->cpu);
		ratio = speed_ratio(&reference->cpu, &tuned->cpu);
		certainty = certainty == EXACT ? EXACT : UNKNOWN;
	}
	if (tuned->wrong || reference->wrong)
		certainty = UNKNOWN;
	snprintf(what, sizeof(what), "%s %s (%.2f s; %s %.2f s)", study->job->name, row->name,
		 tuned_seconds, ways[way].name, reference_seconds);
	print_target(what,
		     row->figure == WORST_SPEED ? passing_text("%.2fx", ratio.value) :
						  ratio_text(ratio),
		     ratio.value, certainty, row->figure == CPU_TIME ? AT_MOST : AT_LEAST,
		     row->target);
	if (row->reference == BY_HAND) {
		means[row->way].logarithms += log(ratio.value);
		means[row->way].count++;
		means[row->way].certainty |= certainty;
	}
}

static void print_outputs(const struct study *study)
{
	unsigned int ended = 0, wrong = 0, cut_off = 0;

	for (enum load load = 0; load < LOADS; load++) {
		for (enum way way = 0; way < WAYS; way++) {
			const struct sample *sample = &study->samples[load][way];

			ended += sample->wall.rounds - sample->cut_off;
			wrong += sample->wrong;
			cut_off += sample->cut_off;
		}
	}
	target(passing_text("%s: runs that failed or changed the output", study->job->name),
	       passing_text("%u of %u (%u cut off)", wrong, ended, cut_off), wrong, AT_MOST, 0, "");
}

static bool can_run(const struct job *job, const struct row *row, const char *name)
{
	if (job->environment &&
	    !shell_succeeds("test -e \"" CACHE "/%s/complete\"", job->environment)) {
		printf("skip   %s: needs conda-forge; install micromamba, and run make deps bench\n",
		       name);
		return false;
	}
	if (row->way == AS_ROOT && geteuid()) {
		printf("skip   %s: run as root\n", name);
		return false;
	}
	if (row->load == QUOTA && !quota_enter_or_skip(name))
		return false;
	quota_leave();
	return true;
}

/* Returns whether there is a row to measure. */
static bool plan(struct study *study, const struct bench_options *options)
{
	const struct job *job = study->job;
	bool any = false;

	for (const struct row *row = job->rows; row->name; row++) {
		const char *name = passing_text("%s %s", job->name, row->name);

		if (!is_selected(options, name) || (row->way == RESIZED && job->has_own_threads) ||
		    !can_run(job, row, name))
			continue;
		/* References under load are slow, and would take most of the section's time. */
		study->rounds[row - job->rows] = reference_load(row) == ALONE ?
							 options->rounds :
							 (options->rounds + 1) / 2;
		any = true;
	}
	return any;
}

static void study_job(const struct job *job, const struct bench_options *options,
		      struct mean *means)
{
	struct study study = { .job = job };

	if (!plan(&study, options))
		return;
	if (job->environment)
		copies_share(CACHE, job->environment);
	if (!find_output_and_time(&study)) {
		target(passing_text("%s: plain runs that failed", job->name), "1", 1, AT_MOST, 0,
		       "");
		return;
	}
	for (size_t count = 1; count <= options->rounds; count++) {
		for (const struct row *row = job->rows; row->name; row++) {
			size_t rounds = study.rounds[row - job->rows];

			if (count > rounds)
				continue;
			if (row->reference == BY_HAND && study.by_hand[row->load] == TUNED)
				study.by_hand[row->load] = choose_by_hand(&study, row->load);
			advance(&study, row, count);
			if (count == rounds)
				print_row(&study, row, means);
		}
	}
	print_outputs(&study);
}

static void study_jobs(const struct bench_options *options)
{
	struct mean means[WAYS] = { 0 };

	copies_share("$BUILD", "bin");
	copies_share("$BUILD", "lib");
	copies_share("$BUILD/workloads", "pools");
	for (size_t index = 0; index < ARRAY_SIZE(jobs); index++)
		study_job(&jobs[index], options, means);
	for (enum way way = AS_ROOT; way <= AS_USER; way++) {
		const struct mean *mean = &means[way];
		double value;

		if (!mean->count)
			continue;
		value = exp(mean->logarithms / mean->count);
		print_target(passing_text("By hand, as %s: geometric mean",
					  way == AS_ROOT ? "root" : "user"),
			     passing_text("%.2fx (%u cases)", value, mean->count), value,
			     mean->certainty, AT_LEAST, BY_HAND_MEAN_TARGET);
	}
}

void bench_pools(const struct bench_options *options)
{
	with_two_cpus(study_jobs, options);
}

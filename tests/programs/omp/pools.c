// SPDX-License-Identifier: MIT
/* pools SCENE [OPENBLAS]: uses OpenMP, that OpenBLAS, or both. Built for libgomp and for libomp. */
#include <dlfcn.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Each library's own spin fills most of a pause. A brief one takes a thirtieth. */
#define PAUSE_US 3000
#define SPINNING_NS 600000

/* Large enough for OpenBLAS to use its threads. */
#define ORDER 128
#define ROUNDS 100

static void *blas;
static double matrix[ORDER * ORDER], product[ORDER * ORDER];

static void multiply(void)
{
	void (*gemm)(const char *, const char *, const int *, const int *, const int *,
		     const double *, const double *, const int *, const double *, const int *,
		     const double *, double *, const int *) = dlsym(blas, "dgemm_");
	const int order = ORDER;

	gemm("N", "N", &order, &order, &order, &(double){ 1 }, matrix, &order, matrix, &order,
	     &(double){ 0 }, product, &order);
}

static int team(void)
{
	int size = 0;

#pragma omp parallel reduction(+ : size)
	size++;
	return size;
}

static long read_ns(clockid_t clock)
{
	struct timespec used;

	clock_gettime(clock, &used);
	return used.tv_sec * 1000000000L + used.tv_nsec;
}

/* Says what the pool does over ten pauses, until there is a file "stop". */
static void pauses(void)
{
	setlinebuf(stdout);
	while (access("stop", F_OK)) {
		long used_ns = -read_ns(CLOCK_PROCESS_CPUTIME_ID);

		used_ns += read_ns(CLOCK_THREAD_CPUTIME_ID);
		for (int round = 0; round < 10; round++, usleep(PAUSE_US))
			blas ? multiply() : (void)team();
		used_ns += read_ns(CLOCK_PROCESS_CPUTIME_ID) - read_ns(CLOCK_THREAD_CPUTIME_ID);
		puts(used_ns > 10 * SPINNING_NS ? "spins" : "sleeps");
	}
}

static void alternate(void)
{
	double sum = 0;

	for (int index = 0; index < ORDER * ORDER; index++)
		matrix[index] = 1.0 / (1 + index);
	for (int round = 0; round < ROUNDS; round++) {
		multiply();
		sum += team() * product[round];
	}
	printf("%a\n", sum);
}

/* The sizes of a team before and after the program has asked, with a clause, and once it is set. */
static void sizes(void)
{
	int before = team(), told = omp_get_max_threads(), after = team(), with_clause = 0;

#pragma omp parallel num_threads(3) reduction(+ : with_clause)
	with_clause++;
	omp_set_num_threads(3);
	printf("%d %d %d %d %d\n", before, told, after, with_clause, team());
}

/* The first question comes from inside a region. */
static void inside(void)
{
	int agree = 1;

#pragma omp parallel reduction(&& : agree)
	agree = omp_get_max_threads() == omp_get_num_threads();
	printf("%d\n", agree);
}

/* The count that an array was sized for, and those after there is a file "stop". */
static void asks_again(void)
{
	int first = omp_get_max_threads();

	printf("%d ", team());
	fflush(stdout);
	while (access("stop", F_OK))
		usleep(PAUSE_US);
	printf("%d %d", first, omp_get_max_threads());
	printf(" %d\n", team());
}

static void blas_threads(void)
{
	multiply();
	printf("%d\n", ((int (*)(void))dlsym(blas, "openblas_get_num_threads"))());
}

/* Clang passes each shared variable as an argument: an odd and an even number go on the stack. */
static void arguments(void)
{
	int a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, sum = 0;

#pragma omp parallel reduction(+ : sum)
	sum += a + 10 * b + 100 * c + 1000 * d + 10000 * e;
#pragma omp parallel reduction(+ : sum)
	sum += a + 10 * b + 100 * c + 1000 * d + 10000 * e + 100000 * f;
	printf("%d\n", sum);
}

/* libomp reads its environment at the first use. */
static void blocktime(void)
{
	int (*get)(void) = dlsym(RTLD_DEFAULT, "kmp_get_blocktime");
	void (*set)(int) = dlsym(RTLD_DEFAULT, "kmp_set_blocktime");

	setenv("OMP_NUM_THREADS", "2", 1);
	for (int round = 0; round < 10; round++, usleep(PAUSE_US))
		team();
	printf("%d %d", team(), get());
	set(1);
	team();
	printf(" %d\n", get());
}

/* This program names dlopen(), so its forks may not contact the agent. */
static void workers(void)
{
	for (int worker = 0; worker < 4; worker++) {
		if (fork())
			continue;
		while (access("stop", F_OK))
			team();
		_exit(EXIT_SUCCESS);
	}
	while (wait(NULL) > 0)
		;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} scenes[] = {
		{ "pauses", pauses },
		{ "alternate", alternate },
		{ "sizes", sizes },
		{ "inside", inside },
		{ "blas_threads", blas_threads },
		{ "workers", workers },
		{ "arguments", arguments },
		{ "blocktime", blocktime },
		{ "asks_again", asks_again },
	};
	size_t index = sizeof(scenes) / sizeof(*scenes);

	if (argc < 2 || (argc > 2 && !(blas = dlopen(argv[2], RTLD_NOW))))
		return EXIT_FAILURE;
	while (index && strcmp(argv[1], scenes[index - 1].name))
		index--;
	if (!index)
		return EXIT_FAILURE;
	scenes[index - 1].run();
	return EXIT_SUCCESS;
}

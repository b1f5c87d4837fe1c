// SPDX-License-Identifier: MIT
/* Runs a generated loop nest for some passes, and prints all that it did. Usage: NEST PASSES */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>
#include <xmmintrin.h>

#include "tests/programs/loops/nest.h"
#include "tools/workloads/loops/digest.h"

#define PAGE 4096L
#define READ_WRITE (PROT_READ | PROT_WRITE)
/* How many rows the timer's handler looks at. */
#define CHECKED_ROWS 64
#define BETWEEN_PASSES (-1)
#define FILES 23
/* More than one buffer of stdio. */
#define LARGEST_FILE 5000

unsigned long *input, *output;
volatile long started = BETWEEN_PASSES;
volatile unsigned long *forbidden, zero;

static volatile unsigned long current_pass, fault_history, request;
static sigjmp_buf next_iteration;
static sem_t requested, served;
static int pipe_ends[2];
static char file_names[FILES][16];

static void *map(void *address, size_t bytes, int protection)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0);

	address = mmap(address, bytes, protection, flags, -1, 0);
	if (address == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	return address;
}

static void *page_of(const void *address)
{
	return (void *)((long)address & -PAGE);
}

static unsigned long *input_word(unsigned long value)
{
	return &input[value % INPUT_WORDS];
}

static void print_state(void)
{
	unsigned short x87_status;

	__asm__ volatile("fnstsw %0" : "=m"(x87_status));
	printf("pass %lu: %ld started, faults %lx, mxcsr %x, x87 %x, output ", current_pass,
	       started, fault_history, _mm_getcsr(), x87_status & 0x3f);
	print_digest(output, shape.rows * shape.width * sizeof(*output));
}

void say(unsigned long value)
{
	printf("%ld: %lx\n", started, value);
}

void leave(unsigned long value)
{
	print_state();
	exit(64 + value % 32);
}

void change_rounding(unsigned long value)
{
	fesetround((int[]){ FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO }[value % 4]);
}

void change_input(unsigned long value)
{
	*input_word(value) += value;
	/* Every iteration reads this one. */
	if (value & 1)
		input[0]++;
}

static void *serve(void *unused)
{
	while (!sem_wait(&requested)) {
		change_input(request);
		sem_post(&served);
	}
	err(EXIT_FAILURE, "a sleeping thread was interrupted");
}

void change_input_in_thread(unsigned long value)
{
	request = value;
	sem_post(&requested);
	TEMP_FAILURE_RETRY(sem_wait(&served));
}

void change_input_in_kernel(unsigned long value)
{
	unsigned long *word = input_word(value & 1 ? value : 0);

	if (mprotect(page_of(word), PAGE, READ_WRITE) ||
	    write(pipe_ends[1], &value, sizeof(value)) < 0 ||
	    read(pipe_ends[0], word, sizeof(value)) < 0)
		err(EXIT_FAILURE, "pipe");
}

void remap_input(unsigned long value)
{
	map(page_of(input_word(value)), PAGE, READ_WRITE);
}

void protect_input(unsigned long value)
{
	mprotect(page_of(input_word(value)), PAGE, PROT_NONE);
}

void discard_input(unsigned long value)
{
	madvise(page_of(input_word(value)), PAGE, MADV_DONTNEED);
}

void protect_output(unsigned long value)
{
	mprotect(page_of(&output[value % (shape.rows * shape.width)]), PAGE, PROT_READ);
}

void say_total(long double total)
{
	printf("%ld: %La\n", started, total);
}

void escape(void *variable)
{
}

unsigned long *fill_block(unsigned long *block, unsigned long words, unsigned long value)
{
	block[0] = words;
	for (unsigned long index = 1; index < words; index++)
		block[index] = value + index;
	return block;
}

static unsigned long hash_words(unsigned long hash, const unsigned long *words, size_t count)
{
	for (size_t index = 0; index < count; index++)
		hash = hash * 33 + words[index];
	return hash;
}

unsigned long hash_block(const unsigned long *block)
{
	return block ? hash_words(0, block, block[0]) : 0;
}

const char *file_name(unsigned long value)
{
	return file_names[value % FILES];
}

/* A file keeps its size, so that only its contents tell of the change. */
void rewrite_file(unsigned long value)
{
	static unsigned long version;
	unsigned long words[LARGEST_FILE / sizeof(long)], number = value % FILES;
	ssize_t bytes = sizeof(words) * number * number / (FILES - 1) / (FILES - 1);
	int file = open(file_name(value), O_WRONLY | O_CREAT, 0600);

	fill_block(words, sizeof(words) / sizeof(*words), ++version);
	if (file < 0 || write(file, words, bytes) != bytes || close(file))
		err(EXIT_FAILURE, "%s", file_name(value));
}

void remove_file(unsigned long value)
{
	unlink(file_name(value));
}

void make_files(void)
{
	for (int number = 0; number < FILES; number++) {
		snprintf(file_names[number], sizeof(*file_names), "file-%d", number);
		rewrite_file(number);
	}
}

unsigned long hash_by_fread(const char *name)
{
	unsigned long words[100], hash = 0;
	FILE *file = fopen(name, "r");
	size_t count;

	if (!file)
		return errno;
	while ((count = fread(words, sizeof(*words), sizeof(words) / sizeof(*words), file)))
		hash = hash_words(hash, words, count);
	hash += ftell(file);
	return hash + fclose(file);
}

/* It leaves most files partly unread. */
unsigned long hash_by_getc(const char *name)
{
	FILE *file = fopen(name, "r");
	unsigned long hash = 0;

	if (!file)
		return errno;
	for (int count = 0; count < 100; count++)
		hash = hash * 33 + getc(file);
	return hash + fclose(file);
}

unsigned long hash_by_read(const char *name)
{
	int file = open(name, O_RDONLY);
	unsigned long words[256], hash = 0;
	ssize_t bytes;

	if (file < 0)
		return errno;
	while ((bytes = read(file, words, sizeof(words))) > 0)
		hash = hash_words(hash + bytes, words, bytes / sizeof(*words));
	return hash + close(file);
}

/* The descriptor's number is part of the result. */
unsigned long hash_by_pread(const char *name)
{
	int file = open(name, O_RDONLY | O_CLOEXEC);
	unsigned long words[8] = { 0 }, hash = file;
	struct stat status;

	if (file < 0 || fstat(file, &status))
		return errno;
	hash += pread(file, words, sizeof(words), status.st_size / 2);
	hash += lseek(file, 0, SEEK_END);
	return hash_words(hash, words, sizeof(words) / sizeof(*words)) + close(file);
}

static void on_fault(int number, siginfo_t *information, void *context)
{
	fault_history = fault_history * 1000003 + started * NSIG + number;
	if (number == SIGFPE || information->si_addr == forbidden)
		siglongjmp(next_iteration, 1);
	if (mprotect(page_of(information->si_addr), PAGE, READ_WRITE))
		abort();
}

/* The rows before the running iteration have this pass's mark, and those after it have not. */
static void check_mark(long iteration)
{
	static const char message[] = "a signal handler saw rows out of order\n";
	long row = shape.backward ? shape.rows - 1 - iteration : iteration;

	if (iteration < 0 || iteration >= shape.rows || iteration == started)
		return;
	if ((output[row * shape.width] == current_pass) != (iteration < started))
		_exit(write(STDOUT_FILENO, message, sizeof(message) - 1) < 0 ? 2 : 1);
}

static void on_timer(int number, siginfo_t *information, void *context)
{
	if (started == BETWEEN_PASSES)
		return;
	check_mark(started - 1);
	check_mark(started + 1);
	for (long index = 0; index < CHECKED_ROWS; index++)
		check_mark(index * shape.rows / CHECKED_ROWS);
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *))
{
	struct sigaction action = { .sa_sigaction = handler,
				    .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK };

	sigaction(number, &action, NULL);
}

static void start_threads(void)
{
	pthread_attr_t attributes;
	pthread_t thread;
	sigset_t timer;

	sem_init(&requested, 0, 0);
	sem_init(&served, 0, 0);
	sigemptyset(&timer);
	sigaddset(&timer, SIGALRM);
	pthread_attr_init(&attributes);
	pthread_attr_setsigmask_np(&attributes, &timer);
	for (long index = 0; index < shape.threads; index++)
		if (pthread_create(&thread, &attributes, serve, NULL))
			errx(EXIT_FAILURE, "cannot start a thread");
	pthread_attr_destroy(&attributes);
}

static void run_pass(void)
{
	unsigned long carried;

	feclearexcept(FE_ALL_EXCEPT);
	started = 0;
	sigsetjmp(next_iteration, 1);
	carried = nest(current_pass, started);
	print_state();
	say(carried);
	started = BETWEEN_PASSES;
}

int main(int argc, char **argv)
{
	struct timeval period = { .tv_usec = shape.timer_us };
	stack_t stack = { .ss_size = 16 * PAGE };

	if (argc != 2 || pipe(pipe_ends))
		errx(2, "usage: NEST PASSES");
	setlinebuf(stdout);
	prepare();
	input = map(NULL, INPUT_WORDS * sizeof(*input), READ_WRITE);
	output = map(NULL, shape.rows * shape.width * sizeof(*output), READ_WRITE);
	forbidden = map(NULL, PAGE, PROT_NONE);
	for (long index = 0; index < INPUT_WORDS; index++)
		input[index] = index * 0x9e3779b97f4a7c15UL;
	if (shape.alternate_stack) {
		stack.ss_sp = map(NULL, stack.ss_size, READ_WRITE);
		sigaltstack(&stack, NULL);
	}
	handle(SIGSEGV, on_fault);
	handle(SIGFPE, on_fault);
	handle(SIGALRM, on_timer);
	start_threads();
	setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL);
	for (current_pass = 1; current_pass <= strtoul(argv[1], NULL, 10); current_pass++)
		run_pass();
	return EXIT_SUCCESS;
}

// SPDX-License-Identifier: MIT
/*
 * Loops that print, keep totals, allocate, share pages and read files, and what can go wrong in
 * them. Each scene prints the same on every run, and takes about 0.1 s.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <iomanip>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "tools/workloads/loops/digest.h"

#define require(condition) ((condition) ? (void)0 : errx(1, "line %d: %s", __LINE__, #condition))
#define CALLED static __attribute__((noinline))

#define ITERATIONS 2000
/* Late enough for speculation to have started, and often enough to fall within jobs. */
#define LATE 1500
#define NOW_AND_THEN 97
/* For about 50 microseconds. */
#define ROUNDS 25000

/* About what LATE lines take, and no multiple of a buffer's size. All of them fit into a pipe. */
#define LATE_BYTES 32001

#define FILES 400
#define LATE_FILE 300
#define FILE_WORDS 600
/* An access time so long ago that any read updates it, also under relatime. */
#define LONG_AGO 1000

static const char *way = "";

static bool is_way(const char *name)
{
	return !strcmp(way, name);
}

CALLED unsigned long compute(unsigned long value, long rounds = ROUNDS)
{
	for (long round = 0; round < rounds; round++)
		value = (value ^ value >> 29) * 0x9e3779b97f4a7c15UL + 1;
	return value;
}

static double fraction(unsigned long value)
{
	return double(value >> 11) * 0x1p-53;
}

static unsigned long hash_bytes(unsigned long hash, const char *bytes, size_t count)
{
	for (size_t index = 0; index < count; index++)
		hash = (hash ^ (unsigned char)bytes[index]) * 0x100000001b3UL;
	return hash;
}

/* Output */

/* Where a scene reports, once its standard output leads elsewhere. */
static int results = STDOUT_FILENO;
static std::ofstream global_stream; /* NOLINT(cert-err58-cpp) */
static std::ofstream *stream = &global_stream;
/* What the lines go to. */
static int written = STDOUT_FILENO;

static int format(char (&line)[64], long index, unsigned long value)
{
	return snprintf(line, sizeof(line), "%ld %lx\n", index, value);
}

/* Each prints one line, and returns whether it could. */
static bool by_printf(long index, unsigned long value)
{
	return printf("%ld %lx\n", index, value) > 0;
}

/* Its length is a multiple of 8, so that no padding follows it in a job's log. */
static bool by_columns(long index, unsigned long value)
{
	return printf("%6ld %16lx\n", index, value) > 0;
}

static bool by_putchar(long index, unsigned long value)
{
	char line[64];

	for (int at = 0, length = format(line, index, value); at < length; at++)
		if (putchar(line[at]) == EOF)
			return false;
	return true;
}

/* The compiler inlines it. */
static bool by_putc_unlocked(long index, unsigned long value)
{
	char line[64];

	for (int at = 0, length = format(line, index, value); at < length; at++)
		if (putc_unlocked(line[at], stdout) == EOF)
			return false;
	return true;
}

static bool by_fwrite(long index, unsigned long value)
{
	char line[64];
	size_t length = format(line, index, value);

	return fwrite(line, 1, length, stdout) == length;
}

static bool by_write(long index, unsigned long value)
{
	char line[64];
	int length = format(line, index, value);

	return write(STDOUT_FILENO, line, length) == length;
}

static bool insert(std::ostream &out, long index, unsigned long value)
{
	if (out << std::dec << index << ' ' << std::hex << value << '\n')
		return true;
	out.clear();
	return false;
}

static bool by_cout(long index, unsigned long value)
{
	return insert(std::cout, index, value);
}

static bool by_ofstream(long index, unsigned long value)
{
	return insert(*stream, index, value);
}

/* Padding and put() have sputc() inlined. */
static bool by_local_ofstream(long index, unsigned long value)
{
	*stream << std::setw(3) << "#" << std::dec << index << std::hex << value;
	if (index % NOW_AND_THEN ? stream->put('\n') : *stream << std::endl)
		return true;
	stream->clear();
	return false;
}

static decltype(&by_printf) chosen_printer()
{
	if (is_way("unsynced_cout")) {
		std::ios::sync_with_stdio(false);
		return by_cout;
	}
	return std::map<std::string, decltype(&by_printf)>{
		{ "printf", by_printf },
		{ "putchar", by_putchar },
		{ "fwrite", by_fwrite },
		{ "write", by_write },
		{ "cout", by_cout },
		{ "ofstream", by_ofstream },
		{ "columns", by_columns },
		{ "putc_unlocked", by_putc_unlocked },
		{ "local_ofstream", by_local_ofstream },
	}
		.at(way);
}

/* @event, if set, comes before each line from LATE on. The third failure ends the loop. */
static void print_lines(void (*event)(long index) = nullptr)
{
	const auto print = chosen_printer();
	int failures = 0;

	for (long index = 0; index < ITERATIONS && failures < 3; index++) {
		unsigned long value = compute(index);

		if (event && index >= LATE)
			event(index);
		if (print(index, value))
			continue;
		dprintf(results, "line %ld failed: %s, error flag %d\n", index,
			errno ? strerrorname_np(errno) : "short", ferror(stdout));
		failures++;
	}
	if (!std::cout.flush() || (stream->is_open() && !stream->flush()) || fflush(stdout))
		dprintf(results, "the last flush failed: %s\n", strerrorname_np(errno));
}

static void replace_written(int descriptor)
{
	require(dup2(descriptor, written) == written && !close(descriptor));
}

/* Has the lines go to @descriptor. */
static void redirect(int descriptor)
{
	results = dup(STDOUT_FILENO);
	if (strstr(way, "ofstream")) {
		/* The stream gets the lowest free number. */
		written = dup(STDOUT_FILENO);
		close(written);
		stream->open("/dev/null");
	}
	replace_written(descriptor);
	errno = 0;
}

static void redirect_to_file()
{
	redirect(open("lines", O_WRONLY | O_CREAT | O_TRUNC, 0600));
}

/* Reads up to @most bytes, or to the end. */
static void report_bytes(int descriptor, size_t most = SIZE_MAX)
{
	unsigned long hash = 0;
	size_t total = 0;
	char bytes[4096];
	ssize_t count;

	while ((count = read(descriptor, bytes, std::min(sizeof(bytes), most - total))) > 0) {
		hash = hash_bytes(hash, bytes, count);
		total += count;
	}
	dprintf(results, "%zu bytes, hash %lx\n", total, hash);
}

static void report_file()
{
	report_bytes(open("lines", O_RDONLY));
}

static void prints()
{
	redirect_to_file();
	print_lines();
	report_file();
}

static void size_limit()
{
	const rlimit limit = { LATE_BYTES, LATE_BYTES };

	signal(SIGXFSZ, SIG_IGN);
	require(!setrlimit(RLIMIT_FSIZE, &limit));
	prints();
}

static void full_device()
{
	redirect_to_file();
	print_lines([](long index) {
		if (index == LATE)
			replace_written(open("/dev/full", O_WRONLY));
	});
	report_file();
}

/* The loop closes the pipe itself, so that the iteration is the same on every run. */
static void close_pipe(void (*disposition)(int))
{
	static int ends[2];

	signal(SIGPIPE, disposition);
	require(!pipe2(ends, O_NONBLOCK) && fcntl(ends[0], F_SETPIPE_SZ, 2 * LATE_BYTES) > 0);
	redirect(ends[1]);
	print_lines([](long index) {
		if (index == LATE) {
			report_bytes(ends[0]);
			close(ends[0]);
		}
		dprintf(results, "reached %ld\n", index);
	});
}

static void closed_pipe()
{
	close_pipe(SIG_DFL);
}

static void closed_pipe_ignored()
{
	close_pipe(SIG_IGN);
}

static void wait_for(pid_t child)
{
	int status;

	require(waitpid(child, &status, 0) == child && !status);
}

/* It reads on only when the writer's handler has answered. The pause just lets the pipe fill. */
static void read_and_stall(int lines, int answers)
{
	char answer;

	report_bytes(lines, LATE_BYTES);
	usleep(30000);
	require(!kill(getppid(), SIGUSR1) && read(answers, &answer, 1) == 1);
	report_bytes(lines);
}

static void stalled_reader()
{
	static int lines[2], answers[2];
	pid_t reader;

	signal(SIGUSR1, [](int) {
		if (write(answers[1], "", 1) != 1)
			abort();
	});
	require(!pipe(lines) && !pipe(answers) && fcntl(lines[0], F_SETPIPE_SZ, 4096) > 0);
	reader = fork();
	if (!reader) {
		close(lines[1]);
		close(answers[1]);
		read_and_stall(lines[0], answers[0]);
		_exit(0);
	}
	close(lines[0]);
	redirect(lines[1]);
	print_lines();
	close(written);
	wait_for(reader);
}

/* Nothing reads it until the loop has met EAGAIN, and a handler is installed. */
static void full_pipe()
{
	int lines[2];

	signal(SIGUSR1, [](int) {});
	require(!pipe2(lines, O_NONBLOCK) && fcntl(lines[0], F_SETPIPE_SZ, 16384) > 0);
	redirect(lines[1]);
	print_lines();
}

static void use_stream(FILE **file, long turn)
{
	struct stat status;

	switch (turn % 4) {
	case 0:
		printf("at %ld and %ld\n", ftell(*file), ftell(stdout));
		break;
	case 1:
		fflush(nullptr);
		break;
	case 2:
		putc_unlocked('*', *file);
		putc_unlocked('*', stdout);
		break;
	default:
		require(!fclose(*file));
		*file = fopen("lines", "a");
	}
	require(*file && !stat("lines", &status));
	printf("%ld bytes in the file\n", status.st_size);
}

static void stream_calls()
{
	FILE *file = fopen("lines", "w");

	for (long index = 0; index < ITERATIONS; index++) {
		unsigned long value = compute(index);

		fprintf(file, "%lx\n", value);
		by_printf(index, value);
		if (value % NOW_AND_THEN == 0)
			use_stream(&file, index);
	}
	require(!fclose(file));
	report_file();
}

/* The marks that are written directly show when a buffer is written out. */
static void mark(long index)
{
	require(index % 7 || write(STDOUT_FILENO, "#\n", 2) == 2);
}

static void changes_buffering()
{
	for (long index = 0; index < ITERATIONS; index++) {
		if (index >= LATE / 2 && index % NOW_AND_THEN == 0)
			setvbuf(stdout, nullptr, index % 2 ? _IOLBF : _IOFBF, 0);
		by_printf(index, compute(index));
		mark(index);
	}
}

static void derived_filebuf()
{
	static struct : std::filebuf {
		void end_line()
		{
			overflow('\n');
		}
	} lines;

	require(lines.open("/dev/stdout", std::ios::app));
	require(!fcntl(STDOUT_FILENO, F_SETFL, O_APPEND));
	for (long index = 0; index < ITERATIONS; index++) {
		lines.sputn("0123456789abcdef", long(compute(index) % 16));
		lines.end_line();
		mark(index);
	}
}

/* The text shares a page with the FILE, so formatting it has instructions rewritten. */
static void fails_to_format()
{
	wchar_t *text = wcsdup(L"caf\u00e9");
	FILE *file = fopen("lines", "w");

	for (long index = 0; index < ITERATIONS; index++) {
		unsigned long value = compute(index);

		fprintf(file, "%lx\n", value);
		if (index >= LATE && value % 20 == 0)
			fprintf(file, "%d\n", fprintf(file, "%ls\n", text));
	}
	free(text);
	require(!fclose(file));
	report_file();
}

static void aborts()
{
	print_lines([](long) { abort(); });
}

static void exits_at_once()
{
	print_lines([](long) { _exit(7); });
}

/* Totals */

static void totals()
{
	unsigned long count = 0, sum = 0;
	double real = 0, least = 1, most = 0;
	long least_at = 0, most_at = 0;

	for (long index = 0; index < ITERATIONS; index++) {
		unsigned long value = compute(index);

		count += value % 3 == 0;
		sum += value;
		real += fraction(value) / 3;
		if (fraction(value) < least) {
			least = fraction(value);
			least_at = index;
		}
		if (fraction(value) > most) {
			most = fraction(value);
			most_at = index;
		}
	}
	printf("%lu %lx %a, %a at %ld, %a at %ld\n", count, sum, real, least, least_at, most,
	       most_at);
}

/* The comparison is the only instruction with room for a hook, so its branch follows a stub. */
static void modular_sum()
{
	unsigned long sum = 0, wraps = 0, index = 0, value, rounds;

	__asm__("1:	mov %k[work], %k[rounds]\n"
		"	mov %k[index], %k[value]\n"
		"2:	imul $101, %k[value], %k[value]\n"
		"	dec %k[rounds]\n"
		"	jnz 2b\n"
		"	shr $3, %k[value]\n"
		"	add %[value], %[sum]\n"
		"	cmp $1000000007, %[sum]\n"
		"	jb 3f\n"
		"	sub $1000000007, %[sum]\n"
		"	inc %[wraps]\n"
		"3:	inc %[index]\n"
		"	cmp %[count], %[index]\n"
		"	jb 1b"
		: [sum] "+r"(sum), [wraps] "+r"(wraps), [index] "+r"(index), [value] "=&r"(value),
		  [rounds] "=&r"(rounds)
		: [work] "r"(200), [count] "r"(500000UL)
		: "cc");
	printf("%lu %lu\n", sum, wraps);
}

static void real_counter()
{
	double area = 0;

	/* NOLINTNEXTLINE(cert-flp30-c,clang-analyzer-security.FloatLoopCounter): what is tested */
	for (double x = 0; x < ITERATIONS * 0.001; x += 0.001)
		area += fraction(compute(x * 1e6));
	printf("%a\n", area);
}

/* No warm-up finds the first total, which follows a rising value. So its branch must be replayed. */
static void branching_maxima()
{
	unsigned long most = 0, least = ~0UL;
	long most_at = 0, least_at = 0;

	for (long index = 0; index < ITERATIONS; index++) {
		unsigned long value = compute(index), rising = value % (index + 1);

		/* The first update is in line, and the second is the target of its branch. */
		__asm__("	cmp %[most], %[rising]\n"
			"	jbe 1f\n"
			"	add $1, %[most]\n"
			"	lea 1(%[index]), %%rax\n"
			"	add %%rax, %[most_at]\n"
			"1:	cmp %[least], %[value]\n"
			"	jb 2f\n"
			"3:	jmp 4f\n"
			"2:	mov %[value], %[least]\n"
			"	mov %[index], %[least_at]\n"
			"	jmp 3b\n"
			"4:"
			: [most] "+r"(most), [most_at] "+r"(most_at), [least] "+r"(least),
			  [least_at] "+m"(least_at)
			: [rising] "r"(rising), [value] "r"(value), [index] "r"(index)
			: "rax", "cc");
	}
	printf("%lu %ld, %lx %ld\n", most, most_at, least, least_at);
}

static struct {
	unsigned long sum;
	double real;
} global;

static void add_to_global(unsigned long value)
{
	global.sum += value;
	global.real += fraction(value) / 3;
}

static void print_global()
{
	printf("%lx %a\n", global.sum, global.real);
}

static void global_totals()
{
	static unsigned int histogram[64];

	for (long index = 0; index < ITERATIONS; index++) {
		unsigned long value = compute(index);

		add_to_global(value);
		histogram[value >> 58]++;
	}
	print_global();
	print_digest(histogram, sizeof(histogram));
}

static const unsigned long *volatile escaped;

CALLED unsigned long peek(unsigned long value, unsigned long period)
{
	return value % period ? value : value ^ *escaped;
}

static void escaped_total()
{
	static unsigned long seen[ITERATIONS];
	const unsigned long period = is_way("always") ? 1 : NOW_AND_THEN;
	unsigned long total = 0;

	escaped = &total;
	for (long index = 0; index < ITERATIONS; index++) {
		unsigned long value = compute(index);

		total += value;
		seen[index] = peek(value, period);
	}
	escaped = nullptr;
	printf("%lx\n", total);
	print_digest(seen, sizeof(seen));
}

/* Every term is exact, so only the additions round, overflow and raise flags. */
template <bool has_extended> CALLED void round_sums(long stretch)
{
	static const int modes[] = { FE_UPWARD, FE_TONEAREST, FE_DOWNWARD, FE_TOWARDZERO };
	long double extended = 0;
	double real = 0;
	float single = 0;

	for (long index = 0; index < ITERATIONS / 4; index++) {
		unsigned long value = compute(index + stretch);

		/* In every third stretch the sums are exact too. */
		if (stretch % 3 == 0)
			value &= 0xffUL << 56;
		real += fraction(value);
		single += float(value >> 40) * (stretch == 5 ? 0x1p100F : 1);
		if (has_extended)
			extended += value;
	}
	printf("flags %x: ", fetestexcept(FE_ALL_EXCEPT));
	printf("%a %a %La\n", real, single, extended);
	fesetround(modes[stretch % 4]);
	feclearexcept(FE_ALL_EXCEPT);
}

/* Not a loop, which would be tried in place of the one with the totals. */
static void rounding()
{
	const auto sum = is_way("extended") ? round_sums<true> : round_sums<false>;

	sum(0), sum(1), sum(2), sum(3), sum(4), sum(5), sum(6);
}

CALLED void throw_if_late(long index)
{
	if (index == LATE)
		throw long(index);
}

static void throws()
{
	unsigned long sum = 0;
	double real = 0;

	try {
		for (long index = 0; index < ITERATIONS; index++) {
			unsigned long value = compute(index);

			sum += value;
			add_to_global(value);
			throw_if_late(index);
			real += fraction(value) / 3;
		}
	} catch (long index) {
		printf("caught %ld: %lx %a\n", index, sum, real);
	}
	print_global();
}

static jmp_buf way_out;

CALLED void jump_if_late(long index)
{
	if (index == LATE)
		longjmp(way_out, 1); /* NOLINT(cert-err52-cpp) */
}

static void jumps()
{
	volatile unsigned long sum = 0;

	if (!setjmp(way_out)) { /* NOLINT(cert-err52-cpp) */
		for (volatile long index = 0; index < ITERATIONS; index = index + 1) {
			unsigned long value = compute(index);

			jump_if_late(index);
			sum = sum + value;
			add_to_global(value);
		}
	}
	printf("%lx\n", sum);
	print_global();
}

CALLED unsigned long compute_or_jump(long index)
{
	if (index % 150 == 149)
		longjmp(way_out, 1); /* NOLINT(cert-err52-cpp) */
	return compute(index);
}

/* The total starts again after each jump. */
static void jumps_back()
{
	unsigned long sum;
	long index;

	if (setjmp(way_out)) /* NOLINT(cert-err52-cpp) */
		index = long(global.sum += 150);
	else
		index = 0;
	for (sum = 0; index < ITERATIONS; index++)
		sum += compute_or_jump(index);
	printf("%lx\n", sum);
}

/* Allocation */

static unsigned long values[ITERATIONS];

CALLED char *make_text(unsigned long value)
{
	size_t length = 1 + value % 3000;
	char *text = static_cast<char *>(value >> 20 & 1 ? malloc(length) : calloc(length, 1));

	require(text);
	memset(text, 'a' + int(value % 26), length);
	text = static_cast<char *>(realloc(text, length + 20));
	require(text);
	snprintf(text + length, 20, "%lx", value);
	return text;
}

static unsigned long consume(char *text)
{
	unsigned long hash = hash_bytes(0, text, strlen(text));

	free(text);
	return hash;
}

static void allocates()
{
	for (long index = 0; index < ITERATIONS; index++)
		values[index] = consume(make_text(compute(index)));
	print_digest(values, sizeof(values));
}

static void keeps_blocks()
{
	static char *texts[ITERATIONS];

	for (long index = 0; index < ITERATIONS; index++)
		texts[index] = make_text(compute(index));
	for (long index = 0; index < ITERATIONS; index++)
		values[index] = consume(texts[index]);
	print_digest(values, sizeof(values));
}

static void containers()
{
	for (long index = 0; index < ITERATIONS; index++) {
		unsigned long value = compute(index), hash = 0;
		std::map<std::string, int> counts;
		std::vector<std::string> words;

		for (unsigned long left = 1 + value % 40; left; left--)
			words.push_back(std::to_string(value >> (left * left % 64)));
		for (const std::string &word : words)
			counts[word]++;
		for (const auto &count : counts)
			hash = hash_bytes(hash + count.second, count.first.data(),
					  count.first.size());
		values[index] = hash;
	}
	print_digest(values, sizeof(values));
}

/* Shared pages, and short passes */

static void columns()
{
	static unsigned long table[16][ITERATIONS];
	static unsigned char bytes[ITERATIONS];

	for (long column = 0; column < ITERATIONS; column++) {
		unsigned long value = compute(column);

		for (long row = 0; row < 16; row++)
			table[row][column] = value >> row;
		bytes[column] = value;
	}
	print_digest(table, sizeof(table));
	print_digest(bytes, sizeof(bytes));
}

/* It is filled from the end, which is above the page of the frame. */
static void local_array()
{
	unsigned long words[ITERATIONS + 1024] = {};

	for (long index = 0; index < ITERATIONS; index++) {
		unsigned long *word = std::end(words) - 1 - index;

		*word = compute(index);
		if (index > LATE && !(index % NOW_AND_THEN))
			*word += word[3];
	}
	print_digest(words, sizeof(words));
}

/*
 * Stores a byte and adds to a total, and computes the next byte out of line. The block after the
 * loop is a lone backward branch, as if it ended an inner loop around the store.
 */
CALLED long store_and_add(char *bytes, long count)
{
	long total = 0, index = 0, value = 0, rounds;

	__asm__ volatile("0:	xor %k[rounds], %k[rounds]\n"
			 "1:	mov %b[value], (%[bytes], %[index])\n"
			 "	add %[value], %[total]\n"
			 "	inc %[index]\n"
			 "	cmp %[count], %[index]\n"
			 "	jl 2f\n"
			 "	jg 0b\n"
			 "	mov %[total], %[stored]\n"
			 "	jmp 4f\n"
			 "2:	mov $10000, %k[rounds]\n"
			 "	mov %[index], %[value]\n"
			 "3:	imul $12345, %[value], %[value]\n"
			 "	add %[rounds], %[value]\n"
			 "	dec %k[rounds]\n"
			 "	jnz 3b\n"
			 "	shr $40, %[value]\n"
			 "	jmp 1b\n"
			 "4:"
			 : [total] "+r"(total), [index] "+r"(index), [value] "+r"(value),
			   [rounds] "=&r"(rounds), [stored] "=m"(values[0])
			 : [bytes] "r"(bytes), [count] "r"(count)
			 : "cc", "memory");
	return values[0];
}

static void exit_in_copied_loop()
{
	alignas(4096) static char bytes[4096];

	for (long pass = 0; pass < 10; pass++)
		printf("%lx\n", store_and_add(bytes, 3000 + pass));
}

static void symmetric()
{
	constexpr long size = 300;
	static unsigned long matrix[size][size];

	for (long row = 0; row < size; row++)
		for (long column = row; column < size; column++)
			matrix[row][column] = matrix[column][row] = compute(row * size + column,
									    ROUNDS / 20);
	print_digest(matrix, sizeof(matrix));
}

/* Each row starts where the one before has ended, so the step of that index keeps changing. */
static void triangle()
{
	constexpr long rows = 1200;
	static unsigned long packed[rows * (rows - 1) / 2];
	long used = 0;

	for (long row = 0; row < rows; row++)
		for (long column = row + 1; column < rows; column++)
			packed[used++] = compute(row * rows + column, ROUNDS / 200);
	print_digest(packed, sizeof(packed));
}

static void draws()
{
	for (unsigned long &value : values)
		value = compute(rand()); /* NOLINT(cert-msc30-c,cert-msc50-cpp) */
	print_digest(values, sizeof(values));
}

static void time_steps()
{
	constexpr long cells = 500;
	static unsigned long now[cells], next[cells];

	for (long step = 0; step < 40; step++) {
		for (long cell = 0; cell < cells; cell++)
			next[cell] = compute(cell + now[cell] + now[(cell + 1) % cells],
					     ROUNDS / 10);
		memcpy(now, next, sizeof(now));
	}
	print_digest(now, sizeof(now));
}

/* Files */

static char names[FILES][8];

static void write_file(const char *name, unsigned long value)
{
	const timespec times[] = { { LONG_AGO, 0 }, { LONG_AGO, 0 } };
	int file = open(name, O_WRONLY | O_CREAT, 0600);
	unsigned long words[FILE_WORDS];

	for (unsigned long &word : words)
		word = value++;
	require(write(file, words, sizeof(words)) == sizeof(words));
	require(!futimens(file, times) && !close(file));
}

/* In a new directory, since a test runs its scene several times. */
static void make_files()
{
	char directory[] = "files-XXXXXX";

	require(mkdtemp(directory) && !chdir(directory));
	for (int index = 0; index < FILES; index++) {
		snprintf(names[index], sizeof(*names), "%d", index);
		write_file(names[index], index);
	}
}

/* Both return a hash, or else errno. */
static unsigned long hash_by_stdio(const char *name)
{
	FILE *file = fopen(name, "r");
	unsigned long hash = 0;
	char bytes[1000];

	if (!file)
		return errno;
	while (size_t count = fread(bytes, 1, sizeof(bytes), file))
		hash = hash_bytes(hash, bytes, count);
	if (ferror(file))
		hash = errno;
	fclose(file);
	return hash;
}

static unsigned long hash_by_read(const char *name)
{
	int file = open(name, O_RDONLY);
	unsigned long hash = 0;
	char bytes[1000];
	ssize_t count;

	if (file < 0)
		return errno;
	while ((count = read(file, bytes, sizeof(bytes))) > 0)
		hash = hash_bytes(hash, bytes, count);
	if (count < 0)
		hash = errno;
	close(file);
	return hash;
}

/* @event, if set, follows each file. It returns whether to go on. */
static void read_files(bool (*event)(long index) = nullptr)
{
	const auto hash_file = is_way("stdio") ? hash_by_stdio : hash_by_read;

	for (long index = 0; index < FILES; index++) {
		values[index] = compute(hash_file(names[index]), ROUNDS * ITERATIONS / FILES);
		if (event && !event(index))
			break;
	}
	print_digest(values, sizeof(values));
}

static void files()
{
	make_files();
	read_files();
}

/* A rewritten file keeps its size and its time of modification. */
static void change_file(const char *name, long turn)
{
	switch (turn % 4) {
	case 0:
		write_file(name, ~turn);
		break;
	case 1:
		require(!unlink(name));
		break;
	case 2:
		require(!unlink(name) && !mkdir(name, 0700));
		break;
	default:
		write_file("new", ~turn);
		require(!rename("new", name));
	}
}

static void changing_files()
{
	make_files();
	read_files([](long index) {
		if (index % 23 == 22 && index + 3 < FILES)
			change_file(names[index + 1 + index % 3], index);
		return true;
	});
}

/* No system call tells of this change. */
static void mapped_file()
{
	static char *bytes;

	make_files();
	bytes = static_cast<char *>(mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED,
					 open(names[LATE_FILE], O_RDWR), 0));
	require(bytes != MAP_FAILED);
	++*bytes;
	read_files([](long index) {
		if (index == LATE_FILE - 2)
			++*bytes;
		return true;
	});
}

/* If anything else opened the FIFO, its one writer would be gone when the loop gets there. */
static void fifo()
{
	const char *name = names[LATE_FILE];
	pid_t writer;

	make_files();
	require(!unlink(name) && !mkfifo(name, 0600));
	writer = fork();
	if (!writer)
		_exit(write(open(name, O_WRONLY), "once", 4) != 4);
	read_files();
	wait_for(writer);
}

/* The loop ends where its exit test does not foretell it, so workers run on to further files. */
static void access_times()
{
	static unsigned long last;
	struct stat status;

	make_files();
	write_file("last", LATE_FILE);
	last = compute(hash_by_read("last"), ROUNDS * ITERATIONS / FILES);
	read_files([](long index) { return values[index] != last; });
	for (int index = 0; index < FILES; index++) {
		require(!stat(names[index], &status));
		require(index <= LATE_FILE || status.st_atime == LONG_AGO);
		putchar(status.st_atime == LONG_AGO ? '-' : 'r');
	}
	putchar('\n');
}

#define SCENE(name)         \
	{                   \
#name, name \
	}

static const struct {
	const char *name;
	void (*play)();
} scenes[] = {
	SCENE(prints),
	SCENE(size_limit),
	SCENE(full_device),
	SCENE(closed_pipe),
	SCENE(closed_pipe_ignored),
	SCENE(stalled_reader),
	SCENE(full_pipe),
	SCENE(stream_calls),
	SCENE(changes_buffering),
	SCENE(derived_filebuf),
	SCENE(fails_to_format),
	SCENE(aborts),
	SCENE(exits_at_once),
	SCENE(totals),
	SCENE(modular_sum),
	SCENE(real_counter),
	SCENE(branching_maxima),
	SCENE(global_totals),
	SCENE(escaped_total),
	SCENE(rounding),
	SCENE(throws),
	SCENE(jumps),
	SCENE(jumps_back),
	SCENE(allocates),
	SCENE(keeps_blocks),
	SCENE(containers),
	SCENE(columns),
	SCENE(local_array),
	SCENE(exit_in_copied_loop),
	SCENE(symmetric),
	SCENE(triangle),
	SCENE(draws),
	SCENE(time_steps),
	SCENE(files),
	SCENE(changing_files),
	SCENE(mapped_file),
	SCENE(fifo),
	SCENE(access_times),
};

int main(int argc, char **argv)
{
	std::ofstream local_stream;

	if (argc > 2)
		way = argv[2];
	if (is_way("local_ofstream"))
		stream = &local_stream;
	for (const auto &scene : scenes) {
		if (argc > 1 && !strcmp(argv[1], scene.name)) {
			scene.play();
			return 0;
		}
	}
	errx(2, "usage: kinds SCENE [WAY]");
}

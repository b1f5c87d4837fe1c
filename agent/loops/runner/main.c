// SPDX-License-Identifier: MIT
/* corelend-loops: see agent/loops/page.h for how it is started. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "agent/loops/runner/control.h"
#include "common/clock.h"
#include "common/cpus.h"

#define HOOK_NAME "libcorelend-hook.so"
#define LIBRARY_NAME "libcorelend.so.0"

/* Above the shadow memory of sanitizers, and below a worker's own code. */
#define FAR_START 0x180000000000UL
#define FAR_PAGES (1UL << 32)

/* As a double it is a NaN, and as an address it faults. The rest of it is random. */
#define PLACEHOLDER 0x7ffc000000000000UL

struct runner runner = { .pidfd = STDOUT_FILENO };

static volatile sig_atomic_t is_terminated;

static bool may_go_on(void)
{
	return runner.must_finish ||
	       (!is_terminated &&
		monotonic_ns() < __atomic_load_n(&runner.page->expiry_ns, __ATOMIC_RELAXED));
}

bool runner_sleep(uint64_t ns)
{
	struct pollfd files[] = { { .fd = runner.pidfd, .events = POLLIN },
				  { .fd = runner.events, .events = POLLIN } };
	eventfd_t count;

	if (!runner.ending && may_go_on())
		ppoll(files, ARRAY_SIZE(files), &(struct timespec){ ns / SECOND, ns % SECOND },
		      NULL);
	runner.ending |= files[0].revents || !may_go_on();
	if (files[1].revents && !eventfd_read(runner.events, &count))
		overlays_serve();
	return !runner.ending;
}

bool runner_has_loan(void)
{
	return !runner.ending && cpus_equal(&runner.page->lent, &runner.lent);
}

uintptr_t runner_far_address(void)
{
	return FAR_START + arc4random() % FAR_PAGES * PAGE_BYTES;
}

int runner_open(const char *name, int flags)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", runner.pid, name);
	return open(path, flags | O_CLOEXEC);
}

static void on_termination(int number)
{
	is_terminated = true;
}

static enum loop_obstacle attach(void)
{
	enum loop_obstacle obstacle;

	runner.memory = runner_open("mem", O_RDWR);
	obstacle = obstacles_prepare();
	if (obstacle)
		return obstacle;
	/* If it is alive after they were opened, those files are the program's own. */
	if (runner.memory < 0 || !runner_sleep(0))
		return LOOP_OBSTACLE_NO_ACCESS;
	runner.program = program_open(runner.pid, runner.memory);
	if (!runner.program)
		return LOOP_OBSTACLE_NO_ACCESS;
	runner.code = program_find_symbol(runner.program, HOOK_NAME, "corelend_loop_code");
	runner.control_address = program_find_symbol(runner.program, HOOK_NAME,
						     "corelend_loop_control");
	if (!runner.code || !runner.control_address)
		return LOOP_OBSTACLE_NO_HOOK;
	runner.marker = program_find_symbol(runner.program, LIBRARY_NAME, CORELEND_LOOP_MARKER);
	return control_prepare() ? LOOP_OBSTACLE_NONE : LOOP_OBSTACLE_NO_ACCESS;
}

int main(int argc, char **argv)
{
	struct loops_page *page = mmap(NULL, sizeof(*page), PROT_READ | PROT_WRITE, MAP_SHARED,
				       STDIN_FILENO, 0);
	enum loop_obstacle obstacle;
	sigset_t none;

	if (argc != 2 || page == MAP_FAILED) {
		fputs("corelend-loops is started by corelend-agent\n", stderr);
		return EXIT_FAILURE;
	}
	runner.page = page;
	runner.pid = strtol(argv[1], NULL, 10);
	runner.events = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	runner.worker_address = runner_far_address();
	runner.placeholder = PLACEHOLDER + runner_far_address();
	sigaction(SIGTERM, &(struct sigaction){ .sa_handler = on_termination }, NULL);
	/* For a worker that is signalled before it has a handler. */
	signal(CORELEND_LOOP_ATTENTION, SIG_IGN);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	prctl(PR_SET_TIMERSLACK, 1);
	obstacle = attach();
	if (!obstacle)
		levels_run();
	else if (runner_sleep(0))
		page->obstacle = obstacle;
	page->wanted_workers = 0;
	return EXIT_SUCCESS;
}

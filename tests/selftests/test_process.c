// SPDX-License-Identifier: GPL-2.0
#include "tests/selftests/test_process.h"

#include <bpf/bpf.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void answer(pid_t value)
{
	if (write(STDIN_FILENO, &value, sizeof(value)) != sizeof(value))
		_exit(1);
}

static void *announce_and_rest(void *unused)
{
	answer(gettid());
	for (;;)
		pause();
	return NULL;
}

static void touch_pages(void)
{
	char *pages = mmap(NULL, PAGES_TO_TOUCH * CORELEND_PAGE_SIZE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (int page = 0; page < PAGES_TO_TOUCH; page++)
		pages[page * CORELEND_PAGE_SIZE] = 1;
}

static _Noreturn void serve(int requests)
{
	enum test_request request;
	pthread_t thread;

	dup2(requests, STDIN_FILENO);
	close_range(STDERR_FILENO + 1, ~0U, 0);
	while (read(STDIN_FILENO, &request, sizeof(request)) == sizeof(request)) {
		switch (request) {
		case REQUEST_START_THREAD:
			pthread_create(&thread, NULL, announce_and_rest, NULL);
			break;
		case REQUEST_START_CHILD:
			if (!fork()) {
				prctl(PR_SET_PDEATHSIG, SIGKILL);
				announce_and_rest(NULL);
			}
			break;
		case REQUEST_TOUCH_PAGES:
			touch_pages();
			answer(0);
			break;
		case REQUEST_END_MAIN_THREAD:
			answer(0);
			syscall(SYS_exit, 0);
			break;
		case REQUEST_EXEC_SETUID:
			if (!setresuid(OWNER_UID, OWNER_UID, OWNER_UID))
				execl(SETUID_SHELL, "sh", "-pc", "printf $(id -un) >&0; read line",
				      NULL);
			_exit(1);
		case REQUEST_EXEC:
			execlp("sh", "sh", "-c", "printf 'done' >&0; read line", NULL);
		}
	}
	_exit(0);
}

void test_process_start(struct test_process *process, unsigned long clone_flags)
{
	int memfd = memfd_create("corelend", MFD_CLOEXEC), ends[2];
	struct corelend_channel *channel;
	pid_t pid;

	if (ftruncate(memfd, sizeof(*channel)) || socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends))
		err(1, "cannot make a channel");
	channel = mmap(NULL, sizeof(*channel), PROT_READ | PROT_WRITE, MAP_SHARED, memfd, 0);
	if (channel == MAP_FAILED)
		err(1, "cannot map the channel");
	close(memfd);
	corelend_header_init(&channel->header);

	pid = syscall(SYS_clone, clone_flags | SIGCHLD, NULL, NULL, NULL, 0);
	if (pid < 0)
		err(1, "cannot start the test process");
	if (!pid)
		serve(ends[1]);
	close(ends[1]);
	*process = (struct test_process){
		.client = { pid, syscall(SYS_pidfd_open, pid, 0), OWNER_UID, OWNER_UID, channel },
		.requests = ends[0],
	};
}

pid_t test_process_request(struct test_process *process, enum test_request request)
{
	pid_t result;

	if (write(process->requests, &request, sizeof(request)) != sizeof(request) ||
	    read(process->requests, &result, sizeof(result)) != sizeof(result))
		errx(1, "the test process does not answer");
	return result;
}

void test_process_claim(struct test_process *process, unsigned int slot, pid_t tid, uint32_t flags)
{
	struct corelend_channel *channel = process->client.channel;

	channel->slots[slot].tid = tid;
	channel->slots[slot].flags = flags;
	if (channel->header.slots_used <= slot)
		channel->header.slots_used = slot + 1;
}

void test_process_end(struct test_process *process)
{
	if (!syscall(SYS_pidfd_send_signal, process->client.pidfd, SIGKILL, NULL, 0))
		waitpid(process->client.pid, NULL, 0);
}

void test_process_free(struct test_process *process)
{
	test_process_end(process);
	close(process->client.pidfd);
	close(process->requests);
	munmap(process->client.channel, sizeof(*process->client.channel));
}

int module_load(const char *parameters)
{
	int module = open(getenv("CORELEND_KO") ?: "", O_RDONLY | O_CLOEXEC);
	int error;

	if (module < 0)
		errx(1, "no module: run this test through tools/guest");
	/* A test that crashed has left it loaded. */
	module_unload();
	error = syscall(SYS_finit_module, module, parameters, 0) ? -errno : 0;
	close(module);
	return error;
}

int module_unload(void)
{
	return syscall(SYS_delete_module, "corelend", O_NONBLOCK) ? -errno : 0;
}

static int map_open(const char *map)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), CORELEND_MAP_DIRECTORY "/%s", map);
	return bpf_obj_get(path);
}

int map_entries(const char *map)
{
	int descriptor = map_open(map), count = 0;
	struct corelend_task_key key;

	if (descriptor < 0)
		return -EBADF;
	while (!bpf_map_get_next_key(descriptor, count ? &key : NULL, &key))
		count++;
	close(descriptor);
	return count;
}

int map_look_up(const char *map, const void *key, void *value)
{
	int descriptor = map_open(map), error;

	if (descriptor < 0)
		return -EBADF;
	error = bpf_map_lookup_elem(descriptor, key, value);
	close(descriptor);
	return error;
}

unsigned long mask_of(pid_t tid)
{
	unsigned long mask = 0;

	syscall(SYS_sched_getaffinity, tid, sizeof(mask), &mask);
	return mask;
}

bool write_file(const char *path, const char *text)
{
	int file = open(path, O_WRONLY | O_CLOEXEC);
	bool written = file >= 0 && write(file, text, strlen(text)) > 0;

	if (file >= 0)
		close(file);
	return written;
}

const char *module_file(const char *name)
{
	static char line[CORELEND_REASON_SIZE + 1];
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "/sys/kernel/corelend/%s", name);
	file = fopen(path, "re");
	if (!file)
		return strerrorname_np(errno);
	/* No file is empty, but one may go while it is open. */
	if (!fgets(line, sizeof(line), file))
		snprintf(line, sizeof(line), "%s", ferror(file) ? strerrorname_np(errno) : "EOF");
	fclose(file);
	line[strcspn(line, "\n")] = '\0';
	return line;
}

const char *client_file(const struct test_process *process, const char *name)
{
	char path[NAME_MAX];

	snprintf(path, sizeof(path), "clients/%d/%s", process->client.pid, name);
	return module_file(path);
}

static long memory_statistic(const char *name)
{
	FILE *file = fopen("/proc/vmstat", "re");
	char line[128];

	while (file && fgets(line, sizeof(line), file)) {
		if (!strncmp(line, name, strlen(name))) {
			fclose(file);
			return strtol(line + strlen(name), NULL, 10);
		}
	}
	errx(1, "/proc/vmstat has no %s", name);
}

long pinned_pages(void)
{
	/* Each CPU keeps its latest counts to itself until this is read. */
	int refresh = open("/proc/sys/vm/stat_refresh", O_RDONLY | O_CLOEXEC);

	if (refresh < 0 || read(refresh, &(char){ 0 }, 1) < 0)
		err(1, "cannot refresh /proc/vmstat");
	close(refresh);
	return memory_statistic("nr_foll_pin_acquired") - memory_statistic("nr_foll_pin_released");
}

uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

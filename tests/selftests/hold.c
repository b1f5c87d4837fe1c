// SPDX-License-Identifier: GPL-2.0
/* Clients with no channel, and the holding of their threads. */
#include <fcntl.h>
#include <glob.h>
#include <linux/genetlink.h>
#include <linux/perf_event.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <pthread.h>

#include "tests/selftests/lease_fixture.h"

#define POLL_US 2000
#define PATIENCE_NS 20000000000ULL

/* Long enough for a thread that is not held to be seen counting, under emulation. */
#define QUIET_US 60000

#define BUSY_THREADS 2

/* What a spinner's threads write, and the test reads. */
struct spinner_page {
	volatile uint64_t counts[BUSY_THREADS];
	volatile int signals, interrupted_calls;
	volatile pid_t main_thread, sleeper;
};

static struct spinner_page *page;

#define EVENTUALLY(condition)                                            \
	({                                                               \
		uint64_t deadline_ns = now_ns() + PATIENCE_NS;           \
		bool holds;                                              \
		while (!(holds = (condition)) && now_ns() < deadline_ns) \
			usleep(POLL_US);                                 \
		holds;                                                   \
	})

static void count_signal(int number)
{
	page->signals++;
}

static void block_signals(void)
{
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
}

/* Linux never restarts epoll_wait(), so any stop or signal would show here. */
static void *count_and_call(void *unused)
{
	int epoll = epoll_create1(0);

	block_signals();
	for (;; page->counts[1]++)
		if (!(page->counts[1] % 4096) &&
		    epoll_pwait2(epoll, &(struct epoll_event){ 0 }, 1,
				 &(struct timespec){ .tv_nsec = 1000 }, NULL))
			page->interrupted_calls++;
	return NULL;
}

static void *sleep_for_ever(void *unused)
{
	int epoll = epoll_create1(0);

	block_signals();
	page->sleeper = gettid();
	for (;; page->interrupted_calls++)
		epoll_wait(epoll, &(struct epoll_event){ 0 }, 1, -1);
	return NULL;
}

static _Noreturn void spin(void)
{
	/* It must not keep the lease alive. */
	closefrom(STDERR_FILENO + 1);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	page->main_thread = getpid();
	signal(SIGUSR1, count_signal);
	pthread_create(&(pthread_t){ 0 }, NULL, count_and_call, NULL);
	pthread_create(&(pthread_t){ 0 }, NULL, sleep_for_ever, NULL);
	/* Under emulation, the pause lets the other CPUs run. */
	for (;; page->counts[0]++)
		__builtin_ia32_pause();
}

FIXTURE(named)
{
	struct kernel_netlink netlink;
	pid_t pid;
};

static struct nl_msg *naming(struct nl_msg *message, pid_t pid)
{
	with_u32(with_u32(message, CORELEND_ATTRIBUTE_PID, pid), CORELEND_ATTRIBUTE_UID, 0);
	nla_put_s32(message, CORELEND_ATTRIBUTE_PIDFD, pidfd_open(pid, 0));
	return message;
}

#define NAME(pid) SEND(naming(BARE(ATTACH), pid))
#define COMMAND(command) SEND(ABOUT(command, self->pid))

FIXTURE_SETUP(named)
{
	page = mmap(NULL, sizeof(*page), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	ASSERT_EQ(0, module_load(""));
	self->pid = fork();
	if (!self->pid)
		spin();
	ASSERT_TRUE(EVENTUALLY(page->counts[0] && page->counts[1] && page->sleeper));
	ASSERT_EQ(0, kernel_netlink_open(&self->netlink));
	ASSERT_EQ(0, SEND(ACQUIRE(CORELEND_UAPI_VERSION)));
	ASSERT_EQ(0, NAME(self->pid));
}

FIXTURE_TEARDOWN(named)
{
	if (self->pid && !kill(self->pid, SIGKILL))
		waitpid(self->pid, NULL, 0);
	kernel_netlink_close(&self->netlink);
	EXPECT_EQ(0, module_unload());
}

static bool stands_still(void)
{
	uint64_t before = page->counts[0] + page->counts[1];

	usleep(QUIET_US);
	return page->counts[0] + page->counts[1] == before;
}

static bool all_run(void)
{
	uint64_t first = page->counts[0], second = page->counts[1];

	return EVENTUALLY(page->counts[0] != first && page->counts[1] != second);
}

/* As the agent does, it repeats the command for a thread that was asleep at first. */
static bool hold(FIXTURE_DATA(named) * self)
{
	return EVENTUALLY(!COMMAND(HOLD) && stands_still());
}

static int count_runnable(FIXTURE_DATA(named) * self)
{
	struct nlmsghdr *reply;
	int result = kernel_netlink_query(&self->netlink, ABOUT(INSPECT, self->pid), &reply);

	if (!result)
		result = nla_get_u32(
			nlmsg_find_attr(reply, GENL_HDRLEN, CORELEND_ATTRIBUTE_RUNNABLE));
	free(reply);
	return result;
}

TEST_F(named, a_hold_is_noticed_by_no_call_and_no_parent)
{
	ASSERT_TRUE(hold(self));
	EXPECT_TRUE(EVENTUALLY(count_runnable(self) == BUSY_THREADS));
	for (unsigned int left = stress_count(30, 1000); left; left--) {
		ASSERT_EQ(0, COMMAND(RESUME));
		usleep(random_below(POLL_US));
		ASSERT_EQ(0, COMMAND(HOLD));
	}
	ASSERT_EQ(0, COMMAND(RESUME));
	EXPECT_TRUE(all_run());
	EXPECT_EQ(0, page->interrupted_calls);
	EXPECT_EQ(0, waitpid(self->pid, NULL, WNOHANG | WUNTRACED | WCONTINUED));
}

TEST_F(named, signals_reach_a_held_process)
{
	int status;

	ASSERT_TRUE(hold(self));
	kill(self->pid, SIGUSR1);
	EXPECT_TRUE(EVENTUALLY(!COMMAND(HOLD) && page->signals == 1));
	EXPECT_TRUE(hold(self));
	kill(self->pid, SIGSTOP);
	ASSERT_EQ(self->pid, waitpid(self->pid, &status, WUNTRACED));
	EXPECT_TRUE(WIFSTOPPED(status));
	EXPECT_TRUE(EVENTUALLY(!count_runnable(self)));
	kill(self->pid, SIGCONT);
	EXPECT_TRUE(hold(self));
	kill(self->pid, SIGTERM);
	ASSERT_EQ(self->pid, waitpid(self->pid, &status, 0));
	EXPECT_EQ(SIGTERM, WTERMSIG(status));
	EXPECT_EQ(0, COMMAND(HOLD));
	EXPECT_EQ(0, count_runnable(self));
	self->pid = 0;
}

TEST_F(named, the_lease_ends_a_hold)
{
	ASSERT_TRUE(hold(self));
	EXPECT_TRUE(all_run());
	EXPECT_TRUE(EVENTUALLY(SEND(BARE(SAMPLE)) == 0));
	ASSERT_TRUE(hold(self));
	ASSERT_EQ(0, COMMAND(RELEASE));
	EXPECT_TRUE(all_run());
	ASSERT_EQ(0, NAME(self->pid));
	ASSERT_TRUE(hold(self));
	kernel_netlink_close(&self->netlink);
	EXPECT_TRUE(all_run());
}

TEST_F_TIMEOUT(named, unloading_ends_a_hold, STRESS_SECONDS)
{
	for (unsigned int left = stress_count(2, 50); left; left--) {
		ASSERT_TRUE(hold(self));
		ASSERT_EQ(0, module_unload());
		EXPECT_TRUE(all_run());
		kernel_netlink_close(&self->netlink);
		ASSERT_EQ(0, module_load(""));
		ASSERT_EQ(0, kernel_netlink_open(&self->netlink));
		ASSERT_EQ(0, SEND(ACQUIRE(CORELEND_UAPI_VERSION)));
		ASSERT_EQ(0, NAME(self->pid));
	}
	EXPECT_EQ(0, page->interrupted_calls);
}

static void *read_counter(void *buffer)
{
	struct perf_event_attr attributes = { .type = PERF_TYPE_SOFTWARE,
					      .size = sizeof(attributes) };
	int counter = syscall(SYS_perf_event_open, &attributes, page->main_thread, -1, -1, 0);

	if (read(counter, buffer, sizeof(uint64_t)) < 0)
		abort();
	close(counter);
	return NULL;
}

/* Leaves @reader in a page fault with the main thread's perf mutex, until the result is closed. */
static int stall_perf(pthread_t *reader)
{
	void *buffer = mmap(NULL, getpagesize(), PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uffdio_register range = { .range = { (uintptr_t)buffer, getpagesize() },
					 .mode = UFFDIO_REGISTER_MODE_MISSING };
	struct pollfd faults = { .fd = syscall(SYS_userfaultfd, O_NONBLOCK), .events = POLLIN };

	if (ioctl(faults.fd, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }) ||
	    ioctl(faults.fd, UFFDIO_REGISTER, &range) ||
	    pthread_create(reader, NULL, read_counter, buffer) || poll(&faults, 1, -1) != 1)
		return -1;
	return faults.fd;
}

static int count_blocked_workers(void)
{
	glob_t files;
	int count = 0;

	glob("/proc/[0-9]*/stat", 0, NULL, &files);
	for (size_t index = 0; index < files.gl_pathc; index++) {
		int file = open(files.gl_pathv[index], O_RDONLY);
		char line[128] = "";

		count += read(file, line, sizeof(line) - 1) > 0 &&
			 strstr(line, "+corelend-perf) D");
		close(file);
	}
	globfree(&files);
	return count;
}

/* A command that waited for the mutex would never return, and the harness would end the test. */
TEST_F(named, a_stalled_perf_call_blocks_no_command)
{
	pthread_t reader;
	int faults;

	kernel_netlink_close(&self->netlink);
	ASSERT_EQ(0, module_load("software_events=1"));
	ASSERT_EQ(0, kernel_netlink_open(&self->netlink));
	ASSERT_EQ(0, SEND(ACQUIRE(CORELEND_UAPI_VERSION)));
	ASSERT_EQ(0, NAME(self->pid));
	ASSERT_TRUE(EVENTUALLY(!SEND(BARE(SAMPLE))));
	ASSERT_TRUE(hold(self));
	faults = stall_perf(&reader);
	ASSERT_LE(0, faults);

	EXPECT_EQ(0, COMMAND(RESUME));
	EXPECT_TRUE(all_run());
	EXPECT_TRUE(EVENTUALLY(!SEND(BARE(SAMPLE))));
	EXPECT_EQ(0, COMMAND(HOLD));
	EXPECT_EQ(0, COMMAND(RELEASE));
	EXPECT_TRUE(all_run());
	ASSERT_EQ(0, NAME(self->pid));
	EXPECT_TRUE(EVENTUALLY(!SEND(BARE(SAMPLE))));
	EXPECT_EQ(0, COMMAND(HOLD));
	EXPECT_TRUE(EVENTUALLY(count_blocked_workers()));
	/* The old client and the new are the same user's. */
	EXPECT_EQ(1, count_blocked_workers());

	close(faults);
	pthread_join(reader, NULL);
	EXPECT_TRUE(hold(self));
}

TEST_F(named, init_the_agent_and_real_time_processes_are_refused)
{
	EXPECT_EQ(-EPERM, NAME(1));
	EXPECT_NE(NULL, strstr(self->netlink.refusal, "init"));
	EXPECT_EQ(-EINVAL, NAME(2));
	EXPECT_NE(NULL, strstr(self->netlink.refusal, "kernel thread"));
	EXPECT_EQ(-EPERM, NAME(getpid()));
	EXPECT_NE(NULL, strstr(self->netlink.refusal, "agent"));
	EXPECT_EQ(-EINVAL, SEND(with_u32(ABOUT(ATTACH, 1), CORELEND_ATTRIBUTE_UID, 0)));

	ASSERT_TRUE(hold(self));
	ASSERT_EQ(0, sched_setscheduler(page->sleeper, SCHED_FIFO, &(struct sched_param){ 1 }));
	EXPECT_EQ(-EPERM, COMMAND(HOLD));
	EXPECT_NE(NULL, strstr(self->netlink.refusal, "real-time"));
	EXPECT_TRUE(EVENTUALLY(!SEND(BARE(SAMPLE)) && !stands_still()));
	EXPECT_EQ(-EPERM, SEND(NARROW(self->pid, 0x1)));
	ASSERT_EQ(0, COMMAND(RELEASE));
	EXPECT_EQ(-EPERM, NAME(self->pid));
}

TEST_F(named, a_deadline_thread_counts_as_real_time)
{
	char thread[16];
	int status;
	pid_t chrt;

	snprintf(thread, sizeof(thread), "%d", page->sleeper);
	chrt = fork();
	if (!chrt)
		_exit(execlp("chrt", "chrt", "--deadline", "--sched-runtime=5000000",
			     "--sched-period=10000000", "--pid", "0", thread, NULL));
	ASSERT_EQ(chrt, waitpid(chrt, &status, 0));
	ASSERT_EQ(0, status);
	EXPECT_EQ(-EPERM, COMMAND(HOLD));
	EXPECT_NE(NULL, strstr(self->netlink.refusal, "real-time"));
}

TEST_HARNESS_MAIN

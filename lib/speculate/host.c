// SPDX-License-Identifier: MIT
#include "lib/speculate/host.h"

#include <cpuid.h>
#include <dlfcn.h>
#include <errno.h>
#include <gnu/lib-names.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "lib/client/client.h"
#include "lib/speculate/worker.h"

/* The kernel keeps other mappings at least this far from an unlimited stack's top. */
#define DEEPEST_STACK (1024 * MIB)

/* The frames of a coroutine that lives in another's frame are looked through this far. */
#define DEEPEST_COROUTINE (256 * KIB)

#define SHADOW_BYTES (WATCHED_PAGES * PAGE_BYTES)

extern void *__libc_stack_end;

/* Every sanitizer has this. Its shadow memory, like Valgrind's, would not follow a commit. */
extern void __sanitizer_set_report_path(const char *path) __attribute__((weak));

struct host host;

static bool find_allocator(void)
{
	static const char *const names[ALLOCATOR_ENTRIES] = {
		[ALLOCATOR_MALLOC] = "malloc",
		[ALLOCATOR_FREE] = "free",
		[ALLOCATOR_CALLOC] = "calloc",
		[ALLOCATOR_REALLOC] = "realloc",
		[ALLOCATOR_MEMALIGN] = "memalign",
		[ALLOCATOR_ALIGNED_ALLOC] = "aligned_alloc",
		[ALLOCATOR_POSIX_MEMALIGN] = "posix_memalign",
		[ALLOCATOR_USABLE_SIZE] = "malloc_usable_size",
	};
	void *libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);

	for (size_t entry = 0; libc && entry < ALLOCATOR_ENTRIES; entry++) {
		host.allocator[entry] = (uintptr_t)dlsym(libc, names[entry]);
		/* A worker writes a jump over the first 16 bytes of each. */
		if (!host.allocator[entry] || host.allocator[entry] % 16)
			return false;
	}
	return libc;
}

/* Never runs. */
static void no_coroutine(void)
{
}

static uintptr_t find_coroutine_end(void)
{
	static uintptr_t stack[16];
	static ucontext_t context = { .uc_stack = { .ss_sp = stack, .ss_size = sizeof(stack) } };

	makecontext(&context, no_coroutine, 0);
	return *(const uintptr_t *)context.uc_mcontext.gregs[REG_RSP];
}

static enum corelend_obstacle find_obstacle(void)
{
	if (__sanitizer_set_report_path || strstr(getenv("LD_PRELOAD") ?: "", "/vgpreload_"))
		return CORELEND_OBSTACLE_SANITIZER;
	return find_allocator() ? CORELEND_OBSTACLE_NONE : CORELEND_OBSTACLE_SYSTEM;
}

/* Whether the program's prctl() is the one in restrictions.c, as it is not after dlopen(). */
static bool hears_requests(void)
{
	struct dl_find_object own, resolved;

	return !_dl_find_object(&host, &own) && !_dl_find_object((void *)prctl, &resolved) &&
	       own.dlfo_link_map == resolved.dlfo_link_map;
}

__attribute__((constructor(102))) static void survey_host(void)
{
	unsigned int eax, ebx, ecx, edx;
	int saved_errno = errno;
	struct rlimit stack = { 0 };

	/* Only the stand-in for libitm or libgomp has brought the library, into a possible sandbox. */
	if (client_restricted && !hears_requests()) {
		host.obstacle = CORELEND_OBSTACLE_SECCOMP;
		return;
	}
	host.has_keys = __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ecx & bit_OSPKE);
	host.seccomp_mode = SYSCALL(prctl, PR_GET_SECCOMP);
	host.allows_tripwire = hears_requests();
	host.coroutine_end = find_coroutine_end();
	host.vdso = getauxval(AT_SYSINFO_EHDR);
	getrlimit(RLIMIT_STACK, &stack);
	host.stack_end = (uintptr_t)__libc_stack_end;
	host.stack_start = page_of(host.stack_end - smaller(stack.rlim_cur, DEEPEST_STACK));
	host.obstacle = host.obstacle ?: find_obstacle();
	host.thread = host.obstacle ? 0 : (uintptr_t)__builtin_thread_pointer();
	errno = saved_errno;
}

bool host_is_inner_stack(uintptr_t stack)
{
	size_t size = smaller(host.stack_end - stack, DEEPEST_COROUTINE);
	stack_t signal_stack = { 0 };

	if (SYSCALL(sigaltstack, NULL, &signal_stack) || (signal_stack.ss_flags & SS_ONSTACK) ||
	    !host_can_access(stack, size, false))
		return true;
	for (size_t word = 0; word < size / sizeof(memory_word); word++)
		if (((const memory_word *)stack)[word] == host.coroutine_end)
			return true;
	return false;
}

/* The directory has two links and one for each thread, including those that libc does not know. */
bool host_is_single_threaded(void)
{
	struct stat tasks = { 0 };

	return !SYSCALL(stat, "/proc/self/task", &tasks) && tasks.st_nlink == 3;
}

static bool limit_allows(int resource, rlim_t needed)
{
	struct rlimit limit = { 0 };

	return !SYSCALL(getrlimit, resource, &limit) && limit.rlim_cur >= needed;
}

/* After unshare(CLONE_NEWPID) a worker would be the new namespace's init, and take it down. */
static bool children_share_namespace(void)
{
	struct stat own = { 0 }, children = { 0 };

	return SYSCALL(stat, "/proc/self/ns/pid", &own) ||
	       (!SYSCALL(stat, "/proc/self/ns/pid_for_children", &children) &&
		own.st_ino == children.st_ino);
}

static void reserve_shadows(void)
{
	static struct page near_libraries[WATCHED_PAGES];
	int saved_errno = errno;
	long near_executable = SYSCALL(mmap, page_of(getauxval(AT_PHDR)) - MIB, SHADOW_BYTES,
				       PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,
				       -1);

	host.shadows[0] = (uintptr_t)near_libraries;
	host.shadows[1] = near_executable < 0 ? 0 : near_executable;
	errno = saved_errno;
}

enum corelend_obstacle host_admit_worker(void)
{
	/*
	 * A worker's region would count against a limit on address space, a limit on files would
	 * raise SIGXFSZ, and a filter that the program chose may punish clone() with death.
	 */
	if (!limit_allows(RLIMIT_AS, RLIM_INFINITY) || !limit_allows(RLIMIT_DATA, RLIM_INFINITY) ||
	    !limit_allows(RLIMIT_FSIZE, sizeof(struct mailbox)))
		return CORELEND_OBSTACLE_RESOURCE_LIMIT;
	if (SYSCALL(prctl, PR_GET_SECCOMP) != host.seccomp_mode)
		return CORELEND_OBSTACLE_SECCOMP;
	if (SYSCALL(access, "/proc/self/task", F_OK) || !children_share_namespace())
		return CORELEND_OBSTACLE_SYSTEM;
	if (!host.shadows[0])
		reserve_shadows();
	return CORELEND_OBSTACLE_NONE;
}

bool host_can_access(uintptr_t start, size_t size, bool write)
{
	return !SYSCALL(madvise, page_of(start), start - page_of(start) + size,
			write ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
}

uint64_t host_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

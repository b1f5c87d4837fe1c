// SPDX-License-Identifier: MIT
#include "lib/speculate/parent/process_info.h"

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
#include <ucontext.h>
#include <unistd.h>

#include "lib/client/client.h"
#include "lib/speculate/api/interpose.h"
#include "lib/speculate/api/modules.h"
#include "lib/engine/chunk.h"
#include "lib/speculate/shared/mailbox.h"
#include "lib/base/clock.h"

/* The kernel keeps other mappings at least this far from an unlimited stack's top. */
#define DEEPEST_STACK (1024 * MIB)

/* The frames of a coroutine that lives in another's frame are looked through this far. */
#define DEEPEST_COROUTINE (256 * KIB)

#define SHADOW_BYTES (WATCHED_PAGES * PAGE_BYTES)

extern void *__libc_stack_end;

/* Every sanitizer has this. Its shadow memory, like Valgrind's, would not follow a commit. */
extern void __sanitizer_set_report_path(const char *path) __attribute__((weak));

struct process_info process_info;

/* Whether glibc's blocks are as chunk.h says, and it reads the same from a header of ours. */
static bool knows_chunks(void)
{
	_Alignas(CHUNK_ALIGNMENT)
		memory_word made[2 + SMALLEST_CHUNK / sizeof(memory_word)] = { 0 };
	void *(*allocate)(size_t) = (void *(*)(size_t))process_info.allocator[ALLOCATOR_MALLOC];
	uintptr_t block = (uintptr_t)allocate(1), made_block = (uintptr_t)&made[2];
	bool known = block && !(block % CHUNK_ALIGNMENT) &&
		     chunk_bytes(block) == process_info.usable_size((void *)block) + CHUNK_HEADER;

	((void (*)(void *))process_info.allocator[ALLOCATOR_FREE])((void *)block);
	*chunk_header(made_block) = SMALLEST_CHUNK | CHUNK_PREVIOUS_IN_USE;
	*chunk_header(made_block + SMALLEST_CHUNK) = CHUNK_PREVIOUS_IN_USE;
	return known &&
	       process_info.usable_size((void *)made_block) == SMALLEST_CHUNK - CHUNK_HEADER;
}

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
		[ALLOCATOR_MALLINFO] = "mallinfo",
		[ALLOCATOR_MALLINFO2] = "mallinfo2",
		[ALLOCATOR_MALLOC_INFO] = "malloc_info",
	};

	for (size_t entry = 0; entry < ALLOCATOR_ENTRIES; entry++) {
		process_info.allocator[entry] = (uintptr_t)dlsym(process_info.libc, names[entry]);
		/* A worker writes a jump over the first 16 bytes of each. */
		if (!process_info.allocator[entry] || process_info.allocator[entry] % 16)
			return false;
	}
	process_info.usable_size = (size_t(*)(void *))dlsym(process_info.libc,
							    "malloc_usable_size");
	return process_info.usable_size && knows_chunks();
}

/* glibc publishes this for debuggers. */
static size_t find_descriptor_bytes(void)
{
	const uint32_t *bytes = dlsym(process_info.libc, "_thread_db_sizeof_pthread");

	return bytes ? *bytes : 0;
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
	return find_allocator() ? CORELEND_OBSTACLE_NONE : CORELEND_OBSTACLE_LIBC;
}

__attribute__((constructor(102))) static void read_process_info(void)
{
	int saved_errno = errno;
	struct rlimit stack = { 0 };

	process_info.libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
	client_precedes_libc = interpose_start(process_info.libc);
	/* Only another runtime of ours has loaded the library, into a possible sandbox. */
	if (client_restricted && !client_precedes_libc) {
		process_info.obstacle = CORELEND_OBSTACLE_SECCOMP;
		errno = saved_errno;
		return;
	}
	/* Otherwise the program may have set up syscall user dispatch before the library came. */
	process_info.allows_syscall_detect = client_precedes_libc;
	process_info.processor = processor_detect(getauxval(AT_HWCAP2));
	process_info.seccomp_mode = SYSCALL(prctl, PR_GET_SECCOMP);
	process_info.coroutine_end = find_coroutine_end();
	process_info.descriptor_bytes = find_descriptor_bytes();
	process_info.vdso = getauxval(AT_SYSINFO_EHDR);
	getrlimit(RLIMIT_STACK, &stack);
	process_info.stack_end = (uintptr_t)__libc_stack_end;
	process_info.stack_start =
		page_of(process_info.stack_end - smaller(stack.rlim_cur, DEEPEST_STACK));
	process_info.obstacle = process_info.obstacle ?: find_obstacle();
	if (!process_info.obstacle && !client_precedes_libc && !client_serves_stand_in)
		modules_redirect_imports();
	process_info.thread = process_info.obstacle ? 0 : (uintptr_t)__builtin_thread_pointer();
	errno = saved_errno;
}

bool process_is_inner_stack(uintptr_t stack)
{
	size_t size = smaller(process_info.stack_end - stack, DEEPEST_COROUTINE);
	stack_t signal_stack = { 0 };

	if (SYSCALL(sigaltstack, NULL, &signal_stack) ||
	    stack - (uintptr_t)signal_stack.ss_sp < signal_stack.ss_size ||
	    !process_can_access(stack, size, false))
		return true;
	for (size_t word = 0; word < size / sizeof(memory_word); word++)
		if (((const memory_word *)stack)[word] == process_info.coroutine_end)
			return true;
	return false;
}

/* The directory has two links and one for each thread, including those that libc does not know. */
enum corelend_obstacle process_check_threads(void)
{
	struct stat tasks = { 0 };

	if (SYSCALL(stat, "/proc/self/task", &tasks))
		return CORELEND_OBSTACLE_NO_PROC;
	return tasks.st_nlink == 3 ? CORELEND_OBSTACLE_NONE : CORELEND_OBSTACLE_THREADS;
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

	process_info.shadows[0] = (uintptr_t)near_libraries;
	process_info.shadows[1] = near_executable < 0 ? 0 : near_executable;
	errno = saved_errno;
}

bool process_limits_memory(void)
{
	return !limit_allows(RLIMIT_AS, RLIM_INFINITY) || !limit_allows(RLIMIT_DATA, RLIM_INFINITY);
}

enum corelend_obstacle process_admit_worker(void)
{
	/*
	 * A worker's region would count against a limit on address space, a limit on files would
	 * raise SIGXFSZ, and a filter that the program chose may punish clone() with death.
	 */
	if (process_limits_memory() || !limit_allows(RLIMIT_FSIZE, sizeof(struct mailbox)))
		return CORELEND_OBSTACLE_RESOURCE_LIMIT;
	if (SYSCALL(prctl, PR_GET_SECCOMP) != process_info.seccomp_mode)
		return CORELEND_OBSTACLE_SECCOMP;
	if (SYSCALL(access, "/proc/self/task", F_OK))
		return CORELEND_OBSTACLE_NO_PROC;
	if (!children_share_namespace())
		return CORELEND_OBSTACLE_PID_NAMESPACE;
	if (!process_can_access((uintptr_t)&process_info, 1, false))
		return CORELEND_OBSTACLE_OLD_KERNEL;
	/* Another thread's dlopen() may have been under way at the last look. */
	modules_note_change();
	if (modules_can_bypass())
		return CORELEND_OBSTACLE_OWN_SYSTEM_CALLS;
	if (!process_info.shadows[0])
		reserve_shadows();
	return CORELEND_OBSTACLE_NONE;
}

bool process_can_access(uintptr_t start, size_t size, bool write)
{
	return !SYSCALL(madvise, page_of(start), start - page_of(start) + size,
			write ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
}

/* The kernel reads the new mask before it refuses the request. */
bool process_is_readable(const void *word)
{
	return SYSCALL(rt_sigprocmask, -1, word, NULL, sizeof(uint64_t)) != -EFAULT;
}

uint64_t process_now_ns(void)
{
	return read_clock_ns(CLOCK_MONOTONIC);
}

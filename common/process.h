/* SPDX-License-Identifier: MIT */
/* What /proc says about a process. Any of it may be gone by the time it is asked for. */
#ifndef CORELEND_COMMON_PROCESS_H
#define CORELEND_COMMON_PROCESS_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

/* A name of 15 bytes, each of which may need a four-byte escape. */
#define PROCESS_NAME_SIZE 64

/* From /proc/PID/stat. */
struct task_status {
	char state; /* as ps shows it */
	pid_t parent;
	unsigned int flags; /* the kernel's PF_* */
	unsigned int cpu;
	uint64_t start_ticks; /* tells a process from a later one with its number */
};

/* How long a thread has run, and has waited on a run queue. */
struct task_schedule {
	uint64_t run_ns, wait_ns;
};

/* A process's time in each mode, as sampled at scheduler ticks. */
struct process_times {
	uint64_t user_ns, system_ns;
};

struct pid_list {
	pid_t *pids;
	size_t count;
};

/* Reads a small file whose path is given printf-style, less its last newline. */
__attribute__((format(printf, 3, 4))) bool read_text(char *text, size_t size, const char *format,
						     ...);

/* Writes the path of a file that is installed with this program, such as "lib/corelend". */
void installed_path(char path[PATH_MAX], const char *name);

/* Room for the text of /proc/PID/stat, which parsing consumes. */
#define TASK_STATUS_SIZE 1024
bool task_status_parse(char *text, struct task_status *status);

/* False unless @tid is a thread of @pid. It can keep the caller waiting: only for one's own. */
bool process_task_status(pid_t pid, pid_t tid, struct task_status *status);

/* The value that /proc/PID/status has for @key, or NULL. The caller frees it. */
char *process_status_value(pid_t pid, const char *key);

/* Reads up to @most numbers from a line of /proc/PID/status, and returns how many there were. */
size_t process_status_numbers(pid_t pid, const char *key, unsigned long *numbers, size_t most);

/* Whether its real, effective and saved user IDs are all @uid. */
bool process_has_only_uid(pid_t pid, uid_t uid);

/* The last number that was given to a task, and how many tasks are runnable; 0 if unknown. */
pid_t process_newest(void);
unsigned int process_runnable(void);

/* Whether /proc numbers processes as the caller's PID namespace does. */
bool process_numbers_agree(void);

/* Returns why /proc is of no use to an agent, with the remedy; or NULL. */
const char *process_proc_obstacle(void);

/* kernel.yama.ptrace_scope, which is 0 without Yama. */
int process_ptrace_scope(void);

/* Whether a time namespace sets the process's CLOCK_MONOTONIC apart from the caller's. */
bool process_has_other_clock(pid_t pid);

/* Sets the caller's oom_score_adj, if it may. */
void process_set_oom_score(int adjustment);

/* Whether the caller is in a PID namespace below the machine's, and so is killed when that ends. */
bool process_is_contained(void);

/* Oldest first. The caller frees pids. */
struct pid_list process_list(void);
struct pid_list process_threads(pid_t pid);
struct pid_list process_children(pid_t pid);

/* Not processes but the caller's open descriptors, from 1 on. */
struct pid_list process_own_descriptors(void);

bool pid_list_has(const struct pid_list *list, pid_t pid);

/* How long all its threads have run, to within a scheduler tick for each that is running. */
uint64_t process_cpu_ns(pid_t pid);
struct process_times process_times(pid_t pid);

/* Parses the text of /proc/PID/schedstat, or reads that of the main thread; zero if it has gone. */
struct task_schedule task_schedule_parse(const char *text);
struct task_schedule process_schedule(pid_t pid);

/* The name, as escape_text() leaves it. */
void process_name(pid_t pid, char name[PROCESS_NAME_SIZE]);

/* Whether it is "corelend", whose descendants are in a run of their own, maybe another agent's. */
bool process_is_command(pid_t pid);

bool thread_is_real_time(pid_t tid);

#endif

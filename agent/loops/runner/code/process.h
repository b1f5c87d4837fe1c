/* SPDX-License-Identifier: MIT */
/* The inside of struct program: its mappings, its main thread and that thread's stack. */
#ifndef CORELEND_AGENT_LOOPS_RUNNER_CODE_PROCESS_H
#define CORELEND_AGENT_LOOPS_RUNNER_CODE_PROCESS_H

#include "agent/loops/runner/code/function.h"

/* Frames beyond this are read while the thread runs, but outer frames seldom change. */
#define STACK_COPY_BYTES (32 * 1024)

/* A line of /proc/PID/maps. */
struct region {
	struct range range;
	uint64_t offset, inode;
	char permissions[5];
	char *path;
};

/**
 * struct program - see program.h
 * @pid: its PID
 * @memory: its memory
 * @regions: its mappings, as last read
 * @region_count: how many
 * @modules: a list of those that have been needed, with those that have gone
 * @generation: rises with each call from outside, between which the program may change anything
 * @regions_read: the generation in which @regions were read
 * @knows_old_hooks: those of earlier runners have been looked for
 * @copied: the part of the stack that is in @stack
 * @stack: a copy
 */
struct program {
	pid_t pid;
	int memory;
	struct region *regions;
	size_t region_count;
	struct module *modules;
	uint64_t generation, regions_read;
	bool knows_old_hooks;
	struct range copied;
	uint8_t stack[STACK_COPY_BYTES];
};

/* program.c */

/* Reads them at most once in a generation. */
void regions_update(struct program *program);
const struct region *region_at(const struct program *program, uintptr_t address);

/* The module that has code or a stub at @address, or NULL. */
struct module *module_at(struct program *program, uintptr_t address);

bool module_is_loaded(struct program *program, struct module *module);

/* False for the loader, the vDSO and corelend's own libraries. */
bool module_is_programs_own(const struct module *module);

/* stop.c */

/* Stops the main thread if it is running. Returns 0, or a negative errno with the thread free. */
int thread_stop(pid_t pid, struct user_regs_struct *registers);
void thread_resume(pid_t pid);

/* unwind.c */

#define DWARF_PC 16

/**
 * struct frame - one of the main thread's
 * @registers: in DWARF's order
 * @known: a bit for each of those that has its value
 * @depth: how many frames are below it
 * @module: whose code it runs
 * @address: in the instruction that it is at, which may be a call
 * @was_interrupted: it is no caller, so its program counter is @address itself
 * @saw_signal: it or a frame below it was interrupted by a signal
 */
struct frame {
	uint64_t registers[DWARF_PC + 1];
	uint32_t known, depth;
	struct module *module;
	uintptr_t address;
	bool was_interrupted, saw_signal;
};

void stack_copy(struct program *program, uintptr_t sp);
void registers_from_ptrace(const struct user_regs_struct *from, greg_t *registers);

/* Both are false if there is no such frame in any module. */
bool frame_first(struct program *program, const greg_t *registers, struct frame *frame);
bool frame_next(struct program *program, struct frame *frame);

#endif

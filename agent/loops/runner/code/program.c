// SPDX-License-Identifier: MIT
/* Keeps track of the program's modules, and samples its loops. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "agent/loops/runner/code/process.h"

/* How many mappings before its code a module's first may be. */
#define HEADER_REACH 8

struct program *program_open(pid_t pid, int memory)
{
	struct program *program = XCNEW(struct program);

	program->pid = pid;
	program->memory = memory;
	program->generation = 1;
	return program;
}

static void forget_regions(struct program *program)
{
	while (program->region_count)
		free(program->regions[--program->region_count].path);
}

void program_close(struct program *program)
{
	for (struct module *module = program->modules, *next; module; module = next) {
		next = module->next;
		functions_free(module);
		module_close(module);
	}
	forget_regions(program);
	free(program->regions);
	free(program);
}

void regions_update(struct program *program)
{
	size_t capacity = 0, room = 0;
	char path[32], *line = NULL;
	FILE *maps;

	if (program->regions_read == program->generation)
		return;
	program->regions_read = program->generation;
	forget_regions(program);
	snprintf(path, sizeof(path), "/proc/%d/maps", program->pid);
	maps = fopen(path, "re");
	if (!maps)
		return;
	while (getline(&line, &capacity, maps) > 0) {
		struct region region;
		int length = 0;

		/* NOLINTNEXTLINE(cert-err34-c): the kernel's numbers are in range */
		if (sscanf(line, "%" SCNxPTR "-%" SCNxPTR " %4s %" SCNx64 " %*s %" SCNu64 " %n",
			   &region.range.start, &region.range.end, region.permissions,
			   &region.offset, &region.inode, &length) != 5)
			break;
		region.path = xstrndup(line + length, strcspn(line + length, "\n"));
		if (program->region_count == room) {
			room = 2 * room + 64;
			program->regions = XRESIZEVEC(struct region, program->regions, room);
		}
		program->regions[program->region_count++] = region;
	}
	free(line);
	fclose(maps);
}

const struct region *region_at(const struct program *program, uintptr_t address)
{
	for (size_t index = 0; index < program->region_count; index++)
		if (range_has(program->regions[index].range, address))
			return &program->regions[index];
	return NULL;
}

bool module_is_loaded(struct program *program, struct module *module)
{
	if (!module->is_gone && module->checked != program->generation)
		module->is_gone = !module_is_at(module, program->memory, module->all.start);
	module->checked = program->generation;
	return !module->is_gone;
}

struct module *module_at(struct program *program, uintptr_t address)
{
	const struct region *code;
	struct module *module;

	for (module = program->modules; module; module = module->next)
		if (range_has(module->slack, address) && module_is_loaded(program, module))
			return module;
	regions_update(program);
	code = region_at(program, address);
	if (!code || code->permissions[2] != 'x' || !*code->path)
		return NULL;
	for (int back = 0; !module && back <= MIN(code - program->regions, HEADER_REACH); back++)
		if (!code[-back].offset && code[-back].inode == code->inode)
			module = module_open(program->memory, code[-back].range.start, address,
					     code->path);
	if (module && !range_has(module->slack, address)) {
		module_close(module);
		return NULL;
	}
	if (module) {
		module->next = program->modules;
		program->modules = module;
	}
	return module;
}

bool module_is_programs_own(const struct module *module)
{
	return *module->path == '/' && !strstr(module->path, "/ld-linux-x86-64.so") &&
	       !strstr(module->path, "/libcorelend") && !strstr(module->path, "/lib/corelend/");
}

/* Adds the loops of one frame, innermost first. With recursion, each is listed once. */
static size_t add_loops(const struct frame *frame, struct loop **nest, size_t count, size_t most)
{
	const struct function *function = function_at(frame->module, frame->address);
	const struct instruction *at = function ? function_instruction(function, frame->address) :
						  NULL;

	for (struct natural_loop *loop = at ? at->block->loop : NULL; loop && count < most;
	     loop = loop->parent) {
		size_t index = 0;

		site_choose(loop, at->block);
		while (index < count && nest[index] != &loop->loop)
			index++;
		if (index == count)
			nest[count++] = &loop->loop;
	}
	return count;
}

int program_sample(struct program *program, struct loop **nest, size_t most)
{
	struct user_regs_struct stopped;
	int error = thread_stop(program->pid, &stopped);
	gregset_t registers;
	struct frame frame;
	size_t count = 0;

	if (error)
		return error;
	stack_copy(program, stopped.rsp);
	thread_resume(program->pid);
	if ((long)stopped.orig_rax >= 0)
		return -EAGAIN;
	program->generation++;
	registers_from_ptrace(&stopped, registers);
	for (bool found = frame_first(program, registers, &frame); found && count < most;
	     found = frame_next(program, &frame))
		if (module_is_programs_own(frame.module))
			count = add_loops(&frame, nest, count, most);
	for (size_t index = 0; index < count / 2; index++) {
		struct loop *inner = nest[index];

		nest[index] = nest[count - 1 - index];
		nest[count - 1 - index] = inner;
	}
	return count;
}

// SPDX-License-Identifier: MIT
#include "agent/loops/runner/patch.h"

#include <errno.h>
#include <signal.h>

#include "agent/loops/runner/code/process.h"
#include "agent/loops/runner/code/stub.h"
#include "common/process.h"

static struct natural_loop *natural(struct loop *loop)
{
	return container_of(loop, struct natural_loop, loop);
}

/* Where threads may be running the hook, it is only bypassed, and taken out at a later stop. */
static void remove_hook(struct program *program, struct loop *loop, bool stands_still)
{
	struct module *module = natural(loop)->function->module;
	struct stub stub;

	if (loop->slot < 0)
		return;
	loop->slot = -1;
	if (!module_is_loaded(program, module))
		return;
	for (unsigned int number = 0; stub_read(module, number, &stub); number++) {
		if (stub.site != natural(loop)->site->address ||
		    !stub_is_hooked(module, number, &stub))
			continue;
		if (stands_still)
			stub_unhook(module, &stub);
		else
			module->has_bypassed_hooks |= stub_bypass(module, number);
	}
}

/* Those of an earlier runner would count in the slots that this one hands out. */
static void bypass_old_hooks(struct program *program)
{
	struct stub stub;

	for (size_t index = 0; index < program->region_count; index++) {
		const struct region *region = &program->regions[index];
		struct module *module;

		if (region->permissions[2] != 'x' || !region->inode)
			continue;
		module = module_at(program, region->range.start);
		for (unsigned int number = 0; module && stub_read(module, number, &stub); number++)
			module->has_bypassed_hooks |= stub_bypass(module, number);
	}
	program->knows_old_hooks = true;
}

static void remove_bypassed_hooks(struct program *program)
{
	struct stub stub;

	for (struct module *module = program->modules; module; module = module->next) {
		if (!module->has_bypassed_hooks || !module_is_loaded(program, module))
			continue;
		for (unsigned int number = 0; stub_read(module, number, &stub); number++)
			if (stub_is_bypassed(&stub) && stub_is_hooked(module, number, &stub))
				stub_unhook(module, &stub);
		module->has_bypassed_hooks = false;
	}
}

static bool is_file_code(const struct program *program, uintptr_t address)
{
	const struct region *region = region_at(program, address);

	return region && region->inode && !strcmp(region->permissions, "r-xp");
}

/* Not so if the program or a debugger has changed it. */
static bool site_is_unchanged(const struct natural_loop *loop)
{
	struct module *module = loop->function->module;
	uint8_t now[JUMP_BYTES + ZYDIS_MAX_INSTRUCTION_LENGTH];
	struct range site = site_range(loop);
	size_t size = site.end - site.start;

	return memory_read(module->memory, site.start, now, size) &&
	       !memcmp(now, module_bytes(module, site.start, size), size);
}

/* The stub that the site has had before, or else a new one, or else one that is out of use. */
static int choose_stub(const struct natural_loop *loop, bool *is_anothers)
{
	struct module *module = loop->function->module;
	struct stub stub, old;
	int unused = -1;

	*is_anothers = false;
	for (int number = 0; stub_address(module, number); number++) {
		stub_build(module, loop->site, loop->site_count, stub_address(module, number),
			   &stub);
		if (!stub_read(module, number, &old) || stub_has_same_code(&old, &stub))
			return number;
		if (!stub_is_hooked(module, number, &old))
			unused = number;
	}
	*is_anothers = true;
	return unused;
}

/* Otherwise a handler could return into a site, or a hook could overrun a small stack. */
static bool has_plain_stack(struct program *program, const struct user_regs_struct *stopped)
{
	gregset_t registers;

	registers_from_ptrace(stopped, registers);
	return program_stack_is_plain(program, registers);
}

static bool is_outside_stubs(struct program *program, uintptr_t pc)
{
	const struct module *module = module_at(program, pc);

	return module && module_is_programs_own(module) && range_has(module->code, pc);
}

static bool has_one_thread(pid_t pid)
{
	unsigned long threads;

	return process_status_numbers(pid, "Threads", &threads, 1) && threads == 1;
}

/*
 * A handler for one of these may keep its frame for long, anywhere: as that of a collector does in
 * another thread, or a scheduler's on the stack of a coroutine.
 */
static bool may_keep_signal_frames(pid_t pid)
{
	static const int numbers[] = { SIGALRM, SIGVTALRM, SIGPROF, SIGUSR1,
				       SIGUSR2, SIGURG,	   SIGPWR,  SIGXCPU };
	char *text = process_status_value(pid, "SigCgt");
	uint64_t caught = text ? strtoull(text, NULL, 16) : UINT64_MAX;
	bool may = caught >> (SIGRTMIN - 1);

	free(text);
	for (size_t index = 0; index < ARRAY_SIZE(numbers); index++)
		may |= caught >> (numbers[index] - 1) & 1;
	return may;
}

/* Returns 0, -EAGAIN if the thread is in the way, or another error if the site is of no use. */
static int place_hook(struct program *program, const struct user_regs_struct *stopped,
		      const struct patch *patch)
{
	const struct natural_loop *loop = natural(patch->loop);
	struct range site = site_range(loop);
	struct module *module = loop->function->module;
	bool is_anothers;
	struct stub stub;
	int number;

	if (!module_is_loaded(program, module) || !is_file_code(program, site.start) ||
	    !site_is_unchanged(loop))
		return -ESTALE;
	number = choose_stub(loop, &is_anothers);
	if (number < 0 || !is_file_code(program, stub_address(module, number)) ||
	    !stub_build(module, loop->site, loop->site_count, stub_address(module, number),
			&stub) ||
	    (is_anothers && !has_one_thread(program->pid)))
		return -ENOSPC;
	if (is_anothers || loop->site_count > 1) {
		if (may_keep_signal_frames(program->pid))
			return -EBUSY;
		/* In the loader hook it may be about to take a worker's place in the code. */
		if ((stopped->rip > site.start && stopped->rip < site.end) ||
		    !is_outside_stubs(program, stopped->rip))
			return -EAGAIN;
	}
	stub.entry = patch->entry;
	return stub_hook(module, number, &stub) ? 0 : -EIO;
}

/* Does what is slow before the stop. */
static void prepare(struct program *program, struct loop *loop)
{
	regions_update(program);
	if (!program->knows_old_hooks)
		bypass_old_hooks(program);
	if (loop->site && !natural(loop)->was_searched && site_may_be_entered(natural(loop)))
		loop->site = 0;
	natural(loop)->was_searched = true;
}

int patch_apply(struct program *program, const struct patch *patches, size_t count,
		bool (*may_place)(void))
{
	struct user_regs_struct stopped;
	int error;
	bool stands_still, places = false;

	program->generation++;
	for (size_t index = 0; index < count; index++) {
		if (patches[index].slot >= 0)
			prepare(program, patches[index].loop);
		places |= patches[index].slot >= 0;
	}
	/* Even to bypass a hook, since the thread could otherwise unload its module just then. */
	error = thread_stop(program->pid, &stopped);
	if (error)
		return error;
	stands_still = may_place && may_place();
	program->generation++;
	if (places && stands_still && !has_plain_stack(program, &stopped))
		error = -EXDEV;
	places = stands_still && !error;
	if (stands_still)
		remove_bypassed_hooks(program);
	for (const struct patch *patch = patches; patch < patches + count; patch++) {
		int result = error ?: -EAGAIN;

		if (patch->slot < 0 || stands_still)
			remove_hook(program, patch->loop, stands_still);
		if (patch->slot < 0 || !patch->loop->site)
			continue;
		if (places)
			result = place_hook(program, &stopped, patch);
		if (!result)
			patch->loop->slot = patch->slot;
		else if (places && result != -EAGAIN)
			patch->loop->site = 0;
		else
			error = result;
	}
	thread_resume(program->pid);
	return error;
}

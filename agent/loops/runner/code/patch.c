// SPDX-License-Identifier: MIT
#include "agent/loops/runner/patch.h"

#include <errno.h>

#include "agent/loops/runner/code/process.h"
#include "agent/loops/runner/code/stub.h"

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

void patch_remove_now(struct program *program, struct loop *loop)
{
	program->generation++;
	remove_hook(program, loop, true);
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

/* Uses the stub that the site has had before, or else the first that is free. */
static bool place_hook(struct program *program, const struct patch *patch)
{
	const struct natural_loop *loop = natural(patch->loop);
	struct module *module = loop->function->module;
	struct stub stub, old;

	if (!module_is_loaded(program, module) || !is_file_code(program, patch->loop->site) ||
	    !site_is_unchanged(loop))
		return false;
	for (unsigned int number = 0;; number++) {
		uintptr_t address = stub_address(module, number);

		if (!address || !stub_build(module, loop->site, loop->site_count, address, &stub))
			return false;
		stub.entry = patch->entry;
		if (!stub_read(module, number, &old) || stub_has_same_code(&old, &stub))
			return is_file_code(program, address) && stub_hook(module, number, &stub);
	}
}

/* Whether the thread will not go on from the middle of the jump, now or after a signal handler. */
static bool is_clear_of(struct program *program, const struct user_regs_struct *stopped,
			const struct natural_loop *loop)
{
	struct range inside = { loop->site->address + 1, site_range(loop).end };
	gregset_t registers;

	registers_from_ptrace(stopped, registers);
	return loop->site_count == 1 ||
	       (!range_has(inside, stopped->rip) && program_stack_is_plain(program, registers));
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
	int stop_error, error = 0;
	bool stands_still;

	program->generation++;
	for (size_t index = 0; index < count; index++)
		if (patches[index].slot >= 0)
			prepare(program, patches[index].loop);
	stop_error = thread_stop(program->pid, &stopped);
	stands_still = !stop_error && may_place && may_place();
	program->generation++;
	if (stands_still)
		remove_bypassed_hooks(program);
	for (const struct patch *patch = patches; patch < patches + count; patch++) {
		if (patch->slot < 0) {
			remove_hook(program, patch->loop, stands_still);
		} else if (!patch->loop->site) {
			continue;
		} else if (!stands_still || !is_clear_of(program, &stopped, natural(patch->loop))) {
			error = stop_error ?: -EAGAIN;
		} else {
			remove_hook(program, patch->loop, true);
			if (place_hook(program, patch))
				patch->loop->slot = patch->slot;
			else
				patch->loop->site = 0;
		}
	}
	if (!stop_error)
		thread_resume(program->pid);
	return error;
}

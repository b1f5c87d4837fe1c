/* SPDX-License-Identifier: MIT */
/*
 * The stubs of patch.h. Each says what its hook has replaced, so the program's memory is the only
 * record of them, and any runner can take out the hooks of another.
 */
#ifndef CORELEND_AGENT_LOOPS_RUNNER_CODE_STUB_H
#define CORELEND_AGENT_LOOPS_RUNNER_CODE_STUB_H

#include "agent/loops/runner/code/emit.h"

/* A hook changes only the bytes of its jump, however long the instructions there are. */
struct stub {
	uint8_t code[59];
	uint8_t original[JUMP_BYTES];
	uint64_t site, entry;
};

/* Stubs are numbered from 0, and used in that order. Returns 0 if there is no room for that one. */
uintptr_t stub_address(const struct module *module, unsigned int number);

/* False if the program has no such stub. */
bool stub_read(const struct module *module, unsigned int number, struct stub *stub);

/* Whether its site jumps to it. */
bool stub_is_hooked(const struct module *module, unsigned int number, const struct stub *stub);

bool stub_is_bypassed(const struct stub *stub);
bool stub_has_same_code(const struct stub *first, const struct stub *second);

/* Makes a stub for @count instructions, to be put at @address. False if they do not fit. */
bool stub_build(struct module *module, const struct instruction *site, unsigned int count,
		uintptr_t address, struct stub *stub);

/* These two are only for a program that stands still, since five bytes do not change at once. */
bool stub_hook(struct module *module, unsigned int number, const struct stub *stub);
bool stub_unhook(const struct module *module, const struct stub *stub);

/* Makes it skip its call. That changes one byte, so threads may be running it. */
bool stub_bypass(const struct module *module, unsigned int number);

/* Where the program runs the instruction that its file has at @address; and the inverse. */
uintptr_t stub_moved_address(struct module *module, uintptr_t address);
uintptr_t stub_original_address(struct module *module, uintptr_t address);

/* The jump by which a stub returns to @address, or 0. */
uintptr_t stub_jump_back(struct module *module, uintptr_t address);

/* Whether a hook starts there. */
bool stub_is_site(struct module *module, uintptr_t address);

/* If *@pc is in a stub, changes it and *@sp to what they were at the site. */
bool stub_unwind(const struct module *module, uint64_t *pc, uint64_t *sp);

#endif

// SPDX-License-Identifier: MIT
/*
 * A compiler puts any block after a call that does not return. An edge from such a call would give
 * that block's loop a second entry, and it would then not be found.
 */
#include <stdio.h>

#include "agent/loops/runner/code/process.h"
#include "agent/loops/runner/code/registers.h"

/* Functions that print a usage message or an error, and exit, are shorter. */
#define LONGEST_CALLEE 2048

/* The status for error() is set at most this many instructions before its call. */
#define STATUS_REACH 8

static const char imports[] =
	" _Exit _Unwind_Resume __assert_fail __cxa_rethrow __cxa_throw"
	" __longjmp_chk __stack_chk_fail _exit _gfortran_runtime_error_at"
	" _gfortran_stop_string _longjmp abort err errx exit longjmp siglongjmp ";

static bool has_status(const struct function *function, const struct instruction *call)
{
	const struct instruction *at = call;
	struct decoded decoded;

	while (at > function->instructions && call - at < STATUS_REACH && !at->is_target &&
	       (--at)->flow == FLOW_NEXT && decode(function->module, at->address, &decoded))
		if (effect_of(&decoded).writes & GENERAL(REG_RDI))
			return decoded.is.mnemonic == ZYDIS_MNEMONIC_MOV &&
			       decoded.operands[0].reg.value == ZYDIS_REGISTER_EDI &&
			       decoded.operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
			       decoded.operands[1].imm.value.u;
	return false;
}

static bool import_never_returns(const struct function *function, const struct instruction *call,
				 uintptr_t slot)
{
	const char *name = module_import_name(function->module, slot);
	char word[64];

	snprintf(word, sizeof(word), " %s ", name);
	if (!strcmp(name, "error"))
		return has_status(function, call);
	/* Those of libstdc++ are named std::__throw_*. */
	return strstr(imports, word) || (!strncmp(name, "_ZSt", 4) && strstr(name, "__throw_"));
}

/* It has no return, no jump out of itself, and does not run on into the next function. */
static bool function_never_returns(struct module *module, uintptr_t address)
{
	struct decoded decoded = { 0 };
	struct fde fde;

	if (!fde_find(module, address, &fde) || fde.code.start != address ||
	    fde.code.end - address > LONGEST_CALLEE)
		return false;
	for (; address < fde.code.end; address += decoded.is.length) {
		enum flow flow;

		if (!decode(module, address, &decoded))
			return false;
		flow = flow_of(&decoded.is);
		if (flow == FLOW_RETURN || flow == FLOW_INDIRECT || flow == FLOW_IMPORT ||
		    ((flow == FLOW_JUMP || flow == FLOW_BRANCH) &&
		     !range_has(fde.code,
				address + decoded.is.length + decoded.is.raw.imm[0].value.u)))
			return false;
	}
	return flow_of(&decoded.is) != FLOW_NEXT && flow_of(&decoded.is) != FLOW_BRANCH;
}

bool call_never_returns(const struct function *function, const struct instruction *call)
{
	uintptr_t slot = call->target ? import_slot(function->module, call->target) : 0;

	return slot ? import_never_returns(function, call, slot) :
		      call->target && function_never_returns(function->module, call->target);
}

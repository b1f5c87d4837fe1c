// SPDX-License-Identifier: MIT
/* Reads what libdw does not give of the unwind tables: function bounds and landing pads. */
#include <dwarf.h>

#include "agent/loops/runner/code/module.h"

/* How every linker begins .eh_frame_hdr. The address of .eh_frame and a count follow. */
static const uint8_t index_format[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
					DW_EH_PE_datarel | DW_EH_PE_sdata4 };
#define INDEX_HEADER_BYTES 12
#define INDEX_ENTRY_BYTES 8

#define LONGEST_TABLE (1 << 20)

/* After a failure, everything reads as 0. */
struct cursor {
	struct module *module;
	uintptr_t at;
	bool failed;
};

static uint64_t read_fixed(struct cursor *cursor, size_t size)
{
	const uint8_t *bytes = module_bytes(cursor->module, cursor->at, size);
	uint64_t value = 0;

	cursor->failed |= !bytes;
	if (bytes && !cursor->failed)
		memcpy(&value, bytes, size);
	cursor->at += size;
	return value;
}

static uint64_t read_leb128(struct cursor *cursor)
{
	uint64_t value = 0;

	for (int shift = 0; shift < 64; shift += 7) {
		uint64_t byte = read_fixed(cursor, 1);

		value |= (byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	cursor->failed = true;
	return 0;
}

static uint64_t read_encoded(struct cursor *cursor, uint8_t encoding)
{
	uint64_t base = encoding & DW_EH_PE_pcrel ? cursor->at : 0, value = 0;

	switch (encoding & ~(DW_EH_PE_pcrel | DW_EH_PE_indirect)) {
	case DW_EH_PE_uleb128:
		value = read_leb128(cursor);
		break;
	case DW_EH_PE_udata4:
		value = read_fixed(cursor, 4);
		break;
	case DW_EH_PE_sdata4:
		value = (int32_t)read_fixed(cursor, 4);
		break;
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		value = read_fixed(cursor, 8);
		break;
	default:
		cursor->failed = true;
	}
	return value ? base + value : 0;
}

/* Brings the whole of a CIE or FDE into the image, where libdw will look for it. */
static void enter_record(struct cursor *cursor)
{
	size_t length = read_fixed(cursor, 4);

	cursor->failed |= length > LONGEST_TABLE ||
			  !module_bytes(cursor->module, cursor->at, length);
}

struct cie {
	bool is_augmented;
	uint8_t address_encoding, lsda_encoding;
};

static bool read_cie(struct module *module, uintptr_t address, struct cie *cie)
{
	struct cursor cursor = { module, address, false }, letters;
	uint8_t letter;

	*cie = (struct cie){ .lsda_encoding = DW_EH_PE_omit };
	enter_record(&cursor);
	cursor.at += 5; /* its ID and version */
	letters = cursor;
	while (read_fixed(&cursor, 1))
		;
	/* Two alignments, the return address's column, and the length of the rest. */
	for (int field = 0; field < 4; field++)
		read_leb128(&cursor);
	while ((letter = read_fixed(&letters, 1))) {
		if (letter == 'z')
			cie->is_augmented = true;
		else if (letter == 'R')
			cie->address_encoding = read_fixed(&cursor, 1);
		else if (letter == 'L')
			cie->lsda_encoding = read_fixed(&cursor, 1);
		else if (letter == 'P')
			read_encoded(&cursor, read_fixed(&cursor, 1));
		else if (letter != 'S')
			return false;
	}
	return !cursor.failed;
}

void fde_open_index(struct module *module, uintptr_t index)
{
	const uint8_t *header = module_bytes(module, index, INDEX_HEADER_BYTES);
	uint32_t count;

	if (!header || memcmp(header, index_format, sizeof(index_format)))
		return;
	memcpy(&count, header + INDEX_HEADER_BYTES - sizeof(count), sizeof(count));
	if (!module_bytes(module, index + INDEX_HEADER_BYTES, (size_t)count * INDEX_ENTRY_BYTES))
		return;
	module->index = index;
	module->function_count = count;
	module->functions = XCNEWVEC(struct function *, count);
}

/* Column 0 has the address of the code, and column 1 that of the FDE. */
static uintptr_t index_entry(struct module *module, size_t number, size_t column)
{
	struct cursor cursor = { module, module->index + INDEX_HEADER_BYTES, false };

	cursor.at += number * INDEX_ENTRY_BYTES + column * 4;
	return module->index + read_encoded(&cursor, DW_EH_PE_sdata4);
}

bool fde_find(struct module *module, uintptr_t address, struct fde *fde)
{
	struct cursor cursor = { .module = module };
	uint32_t low = 0, high = module->function_count;
	uintptr_t cie_address;
	struct cie cie;

	if (!high)
		return false;
	while (high - low > 1) {
		uint32_t middle = low + (high - low) / 2;

		if (index_entry(module, middle, 0) <= address)
			low = middle;
		else
			high = middle;
	}
	cursor.at = index_entry(module, low, 1);
	enter_record(&cursor);
	cie_address = cursor.at;
	cie_address -= read_fixed(&cursor, 4);
	if (cursor.failed || !read_cie(module, cie_address, &cie))
		return false;
	*fde = (struct fde){ .number = low };
	fde->code.start = read_encoded(&cursor, cie.address_encoding);
	fde->code.end = fde->code.start + read_encoded(&cursor, cie.address_encoding & 0xf);
	if (cie.is_augmented && read_leb128(&cursor) && cie.lsda_encoding != DW_EH_PE_omit)
		fde->lsda = read_encoded(&cursor, cie.lsda_encoding);
	return !cursor.failed && range_has(fde->code, address) &&
	       fde->code.start >= module->code.start && fde->code.end <= module->code.end;
}

Dwarf_Frame *fde_rules(struct module *module, uintptr_t address)
{
	Dwarf_Frame *rules;
	struct fde fde;

	if (!fde_find(module, address, &fde) ||
	    dwarf_cfi_addrframe(module->cfi, address - module->bias, &rules))
		return NULL;
	return rules;
}

int fde_frame_register(struct module *module, uintptr_t address, int64_t *offset)
{
	Dwarf_Frame *rules = fde_rules(module, address);
	int number = -1;
	Dwarf_Op *steps;
	size_t count;

	if (rules && !dwarf_frame_cfa(rules, &steps, &count) && count) {
		*offset = steps->number2;
		if (steps->atom == DW_OP_bregx)
			number = steps->number;
		else if (steps->atom == DW_OP_breg6) /* GCC has realigned the stack */
			number = DWARF_RBP;
	}
	free(rules);
	return number;
}

bool fde_landing_pads(struct module *module, const struct fde *fde,
		      void (*visit)(void *context, uintptr_t pad), void *context)
{
	struct cursor cursor = { module, fde->lsda, false };
	uint64_t length, end;
	uint8_t encoding;

	if (!fde->lsda)
		return true;
	if (read_fixed(&cursor, 1) != DW_EH_PE_omit) /* the pads have a base of their own */
		return false;
	if (read_fixed(&cursor, 1) != DW_EH_PE_omit) /* there is a table of types */
		read_leb128(&cursor);
	encoding = read_fixed(&cursor, 1);
	length = read_leb128(&cursor);
	if (length > LONGEST_TABLE)
		return false;
	for (end = cursor.at + length; cursor.at < end && !cursor.failed;) {
		uint64_t pad;

		/* The start and length of the calls, their pad, and its action. */
		read_encoded(&cursor, encoding);
		read_encoded(&cursor, encoding);
		pad = read_encoded(&cursor, encoding);
		read_leb128(&cursor);
		if (pad)
			visit(context, fde->code.start + pad);
	}
	return !cursor.failed;
}

// SPDX-License-Identifier: MIT
/*
 * A width may be too great, which costs a false conflict, but never too small. String
 * instructions, gathers, bit tests by register and state saves are left unknown for that reason.
 *
 * Source: the opcode maps of the Intel 64 and IA-32 Software Developer's Manual, volume 2.
 */
#include "lib/base/decode.h"

#define LONGEST_PREFIXES 8

/*
 * One letter for each opcode: a digit is that many bytes, and '.' is unknown. Otherwise:
 *   v  2, 4 or 8 by the operand size       x  a whole vector
 *   s  4 or 8 if scalar, else a vector     t  10, the widest x87 number
 *   g  as v, but 8 for a jump or a push     d, q  4 or 8, as movd and movq have it
 */
static const char one_byte[] = "1v1v....1v1v...."
			       "1v1v....1v1v...."
			       "1v1v....1v1v...."
			       "1v1v....1v1v...."
			       "................"
			       "................"
			       "...4.....v.v...."
			       "................"
			       "1v.v1v1v1v1v...."
			       "................"
			       "................"
			       "................"
			       "1v....1v........"
			       "1v1v....4t4t8t2t"
			       "................"
			       "......1v......1g";

static const char two_byte[] = "................"
			       "ssx8xxx8........"
			       "........xx8xss88"
			       "................"
			       "vvvvvvvvvvvvvvvv"
			       ".sssxxxxsssxssss"
			       "xxxxxxxxxxxxxxdx"
			       "x...xxx.....xxqx"
			       "................"
			       "1111111111111111"
			       "....vv......vv.v"
			       "1v....12v.v.vv12"
			       "1vsv2.x........."
			       "xxxxxx8.xxxxxxxx"
			       "xxxxxxxxxxxxxxxx"
			       "xxxxxxx.xxxxxxx.";

struct prefixes {
	bool short_operand; /* 66 */
	bool wide; /* REX.W */
	uint8_t scalar; /* 4 after F3 and 8 after F2 */
	uint8_t vector; /* bytes */
	uint8_t map; /* 0 for one-byte opcodes, then 0F, 0F 38 and 0F 3A */
	bool vex;
	bool relocatable; /* no segment or address size changes the address */
};

static void set_implied(struct prefixes *prefixes, uint8_t byte)
{
	prefixes->vex = true;
	prefixes->scalar = (byte & 3) == 2 ? 4 : (byte & 3) == 3 ? 8 : 0;
	prefixes->vector = byte & 4 ? 32 : 16;
}

/* Returns where the opcode is. */
static const uint8_t *read_prefixes(const uint8_t *code, struct prefixes *prefixes)
{
	for (int count = 0; count < LONGEST_PREFIXES; count++, code++) {
		if (*code == 0x66)
			prefixes->short_operand = true;
		else if (*code == 0xf2 || *code == 0xf3)
			prefixes->scalar = *code == 0xf3 ? 4 : 8;
		else if (*code == 0x64 || *code == 0x65 || *code == 0x67)
			prefixes->relocatable = false;
		else if (*code != 0xf0 && *code != 0x2e && *code != 0x3e)
			break;
	}
	if ((*code & 0xf0) == 0x40)
		prefixes->wide = *code++ & 8;
	switch (*code) {
	case 0x0f:
		prefixes->map = code[1] == 0x38 ? 2 : code[1] == 0x3a ? 3 : 1;
		return code + (prefixes->map == 1 ? 1 : 2);
	case 0xc5:
		prefixes->map = 1;
		set_implied(prefixes, code[1]);
		return code + 2;
	case 0xc4:
	case 0x62:
		prefixes->map = (code[1] & (*code == 0x62 ? 0x0f : 0x1f)) ?: UINT8_MAX;
		prefixes->wide = code[2] & 0x80;
		set_implied(prefixes, code[2]);
		if (*code == 0xc4)
			return code + 3;
		prefixes->vector = 64;
		return code + 4;
	default:
		return code;
	}
}

static char classify(const struct prefixes *prefixes, uint8_t opcode)
{
	switch (prefixes->map) {
	case 0:
		return one_byte[opcode];
	case 1:
		/* With VEX, these rows hold the mask registers' instructions instead. */
		if (prefixes->vex && ((opcode & 0xf0) == 0x40 || (opcode >= 0x80 && opcode < 0xc2)))
			return '.';
		return two_byte[opcode];
	case 2:
		/* Shuffles, conversions and broadcasts; then fused multiply-adds. */
		if (opcode < 0x2c || (opcode >= 0x30 && opcode <= 0x40) || opcode == 0x58 ||
		    opcode == 0x59)
			return 'x';
		return prefixes->vex && opcode >= 0x96 && opcode <= 0xbf && (opcode & 0xf) >= 6 ?
			       'x' :
			       '.';
	case 3:
		return opcode <= 0x22 ? 'x' : '.';
	default:
		return '.';
	}
}

static uint8_t width_of(char class, const struct prefixes *prefixes, uint8_t operation)
{
	uint8_t operand = prefixes->wide ? 8 : prefixes->short_operand ? 2 : 4;

	switch (class) {
	case 'v':
		return operand;
	case 'g':
		return operation < 2 ? operand : operation % 2 ? 0 : 8;
	case 'd':
		return prefixes->wide ? 8 : 4;
	case 'q':
		return prefixes->wide || prefixes->scalar ? 8 : 4;
	case 's':
		return prefixes->scalar ?: prefixes->vector;
	case 'x':
		return prefixes->vector;
	default:
		return class - '0';
	}
}

/* Only forms with no prefix but REX, so that the length and the effect are beyond doubt. */
static void decode_move(const uint8_t *code, struct access *access)
{
	uint8_t rex = (*code & 0xf0) == 0x40 ? *code : 0, mode, base;
	const uint8_t *at = code + !!rex;
	bool extends = at[0] == 0x0f && (at[1] == 0xb6 || at[1] == 0xb7);

	access->move = extends || *at == 0x8b ? MOVE_LOAD : *at == 0x89 ? MOVE_STORE : MOVE_NONE;
	if (!access->move)
		return;
	at += 1 + extends;
	access->general = (rex & 4) << 1 | (*at >> 3 & 7);
	mode = *at >> 6;
	base = *at & 7;
	if (base == 4)
		base = *++at & 7;
	access->length = at + 1 - code + (mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0);
}

bool decode_access(const uint8_t *code, struct access *access)
{
	struct prefixes prefixes = { .vector = 16, .relocatable = true };
	const uint8_t *opcode = read_prefixes(code, &prefixes);
	char class = classify(&prefixes, *opcode);
	uint8_t modrm, operation;

	if (class == '.')
		return false;
	modrm = opcode[1];
	operation = modrm >> 3 & 7;
	if (modrm >= 0xc0)
		return false;
	/* These x87 operations load or store the whole environment. */
	if (class == 't' && (*opcode == 0xd9 || *opcode == 0xdd) && (operation & 5) == 4)
		return false;
	access->width = class == 't' ? 10 : width_of(class, &prefixes, operation);
	/* EVEX can mask any element out, and gives some opcodes other operands. */
	if (prefixes.vector == 64)
		access->width = 64;
	access->exact = access->width <= 16;
	access->displacement = prefixes.relocatable && (modrm & 0xc7) == 5 ? opcode + 2 - code : 0;
	decode_move(code, access);
	return access->width;
}

unsigned int decode_fill(const uint8_t *code)
{
	if (code[0] != 0xf3)
		return 0;
	if (code[1] == 0x48)
		return code[2] == 0xab ? 8 : 0;
	return code[1] == 0xaa ? 1 : code[1] == 0xab ? 4 : 0;
}

/* SPDX-License-Identifier: MIT */
/* Tells how much memory an x86-64 instruction touches, for the common ones. Pure. */
#ifndef CORELEND_BASE_DECODE_H
#define CORELEND_BASE_DECODE_H

#include <stdbool.h>
#include <stdint.h>

enum move {
	MOVE_NONE,
	MOVE_LOAD, /* clears the rest of the register */
	MOVE_STORE
};

/**
 * struct access - an instruction's one memory operand
 * @width: it is no wider than this many bytes
 * @exact: a fault reports its first byte in the page; otherwise it may report any
 * @displacement: where in the instruction its offset from the instruction pointer is, or 0
 * @move: set for a plain move between it and a general register, of exactly @width bytes
 * @general: that register's number
 * @length: that instruction's length
 */
struct access {
	uint8_t width;
	bool exact;
	uint8_t displacement;
	enum move move;
	uint8_t general;
	uint8_t length;
};

/*
 * Returns false unless @code is known to have one contiguous operand in memory, apart from the top
 * of the stack. Reads no byte beyond the instruction.
 */
bool decode_access(const uint8_t *code, struct access *access);

/* Returns the width of the elements that @code stores, if it is a plain "rep stos"; or else 0. */
unsigned int decode_fill(const uint8_t *code);

#endif

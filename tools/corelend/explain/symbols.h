/* SPDX-License-Identifier: MIT */
/* Names an address from the symbols of an ELF file. */
#ifndef CORELEND_COMMAND_EXPLAIN_SYMBOLS_H
#define CORELEND_COMMAND_EXPLAIN_SYMBOLS_H

#include <stdbool.h>
#include <stdint.h>

struct symbol {
	char name[256];
	uint64_t start, size;
};

/* Finds the function or variable that covers @address in the ELF file at @path. */
bool symbol_find(const char *path, uint64_t address, struct symbol *symbol);

#endif

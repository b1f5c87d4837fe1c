/* SPDX-License-Identifier: MIT */
/* The parts of "corelend trace". */
#ifndef CORELEND_COMMAND_TRACE_TRACE_H
#define CORELEND_COMMAND_TRACE_TRACE_H

#include <jansson.h>

#include "tools/trace/trace.h"

#define TRACE_COMPILER_FLAG "-fsanitize-coverage=bb,no-prune,trace-pc-guard,pc-table"

/*
 * Records one of the @wanted subjects into the file @name. Returns an exit status, unless it ends
 * as the program did.
 */
int record_trace(const char *name, uint32_t wanted, char **command);

/* The same for the passes through its loops. */
int record_loops(const char *name, char **command);

/* The run lasted between those times. Returns NULL if its report has no passes. */
struct trace *trace_of_report(const json_t *report, const char *program, uint64_t began_ns,
			      uint64_t ended_ns);

/* Returns NULL after complaining. */
struct trace *load_trace(const char *path);

/* Comes before any of what follows, since a name may hold any bytes. */
void make_names_printable(struct trace *trace);

json_t *summarise_trace(const struct trace *trace, uint32_t top, uint32_t longest);
void print_summary(const json_t *summary);
void print_expansion(const struct trace *trace, bool as_json);

const char *trace_kind_name(enum trace_kind kind);
const char *trace_obstacle_name(enum trace_obstacle obstacle);

/* Returns the symbol's number, its function and, for a path, its blocks. */
json_t *symbol_to_json(const struct trace *trace, uint32_t number);

#endif

/* SPDX-License-Identifier: MIT */
/* What the reader, the writer and the builder of traces share. */
#ifndef CORELEND_TOOLS_TRACE_FORMAT_H
#define CORELEND_TOOLS_TRACE_FORMAT_H

#include "tools/trace/trace.h"

#define TRACE_MAGIC "\211CLTRACE"
#define TRACE_VERSION 2

/* A file has the first version that can hold its kind, so that an older reader takes it too. */
static inline uint32_t trace_version_of(enum trace_kind kind)
{
	return kind == TRACE_LOOPS ? 2 : 1;
}

/* Little-endian. @checksum is the CRC-32 of the @body_size bytes that follow. */
struct trace_header {
	char magic[8] __attribute__((nonstring));
	uint32_t version;
	uint32_t checksum;
	uint64_t body_size;
};

/* Fills in a header for the body that follows it in the @size bytes of @file. */
void trace_seal(void *file, size_t size);

/*
 * Works out the rules' lengths, sizes and counts and the symbols' counts, from zeroes. Returns what
 * is wrong with the grammar, or NULL.
 */
const char *trace_measure(struct trace *trace);

#endif

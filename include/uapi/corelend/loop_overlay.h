/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * How a worker's copy of the code differs from the program's. The runner replaces a few instructions
 * at a time by a jump to generated code, which does the same and also notes what it does. No return
 * address ever points into generated code, and its points lead back to the program's instructions.
 */
#ifndef _UAPI_CORELEND_LOOP_OVERLAY_H
#define _UAPI_CORELEND_LOOP_OVERLAY_H

#include <linux/types.h>

#define CORELEND_OVERLAY_PAGES 256
#define CORELEND_OVERLAY_POINTS 4096
#define CORELEND_OVERLAY_READERS 253
#define CORELEND_OVERLAY_UNSTOPPABLE 128

/* One of the bytes that are no instruction in 64-bit mode. */
#define CORELEND_OVERLAY_TRAP 0x06

/*
 * A page that is tracked by the byte is moved. A table, indexed by bits 12 to 43 of an address, has
 * the distance to the page's new place, or 0. These maps lie at fixed distances from there, with a
 * byte for each of the page's.
 */
#define CORELEND_BYTES_TABLE_SIZE (8UL << 32)
#define CORELEND_BYTES_READ 0x400000 /* before any write: the reader's number, from 1 */
#define CORELEND_BYTES_OTHER_READER (CORELEND_OVERLAY_READERS + 1)
#define CORELEND_BYTES_WRITTEN 0x800000 /* 0xff */
#define CORELEND_BYTES_DEFERRED 0xc00000 /* 0xff: part of a total */

enum corelend_overlay_page_kind {
	CORELEND_OVERLAY_REPLACED, /* one of the program's */
	CORELEND_OVERLAY_CODE, /* the program has no mapping at this or the next kind */
	CORELEND_OVERLAY_SCRATCH,
};

/* In generated code, each lasts until the next point. */
enum corelend_point_kind {
	CORELEND_POINT_START, /* the state is the program's before that instruction */
	CORELEND_POINT_SAVED, /* the same, but for three registers and the maps */
	CORELEND_POINT_UNMOVED, /* the same; a trap, since the address is in a page to be moved */
	CORELEND_POINT_BUSY, /* neither */
	CORELEND_POINT_EXIT, /* a trap, at which the job ends */
};

/**
 * struct corelend_overlay_point - a place in the worker's code
 * @address: where
 * @original: the program's instruction that it belongs to
 * @scratch: where @saved are kept
 * @saved: as numbers of <sys/ucontext.h>; the second holds the address that is accessed
 * @kind: an enum corelend_point_kind
 */
struct corelend_overlay_point {
	__u64 address;
	__u64 original;
	__u64 scratch;
	__u8 saved[3];
	__u8 kind;
};

/* What a worker is to have in a page, and what the program must have there if that is replaced. */
struct corelend_overlay_contents {
	__u8 worker[4096], program[4096];
} __attribute__((aligned(4096)));

/**
 * struct corelend_loop_overlay - see above
 * @version: differs whenever the rest does
 * @page_count: how many of @pages are in use
 * @point_count: and of @points
 * @unstoppable_count: and of @unstoppable
 * @readers: for each reader's number, less one, its instruction
 * @unstoppable: instructions that the program cannot go on from, as for want of its flags
 * @points: in order of address
 * @pages: in no order
 * @pages.address: where it goes
 * @pages.kind: an enum corelend_overlay_page_kind
 * @contents: for each of @pages
 */
struct corelend_loop_overlay {
	__u64 version;
	__u32 page_count, point_count, unstoppable_count;
	__u64 readers[CORELEND_OVERLAY_READERS];
	__u64 unstoppable[CORELEND_OVERLAY_UNSTOPPABLE];
	struct corelend_overlay_point points[CORELEND_OVERLAY_POINTS];
	struct corelend_overlay_page {
		__u64 address;
		__u32 kind;
	} pages[CORELEND_OVERLAY_PAGES];
	struct corelend_overlay_contents contents[CORELEND_OVERLAY_PAGES];
};

/* Where both a FILE and a std::streambuf have their write pointer, and the end of its room. */
#define CORELEND_STREAM_POINTER 0x28
#define CORELEND_STREAM_END 0x30

/* The library functions that a worker has in its own form. Generated code passes the number. */
enum corelend_loop_function {
	CORELEND_FUNCTION_NONE,
	CORELEND_FUNCTION_MALLOC,
	CORELEND_FUNCTION_FREE,
	CORELEND_FUNCTION_CALLOC,
	CORELEND_FUNCTION_REALLOC,
	CORELEND_FUNCTION_MEMALIGN,
	CORELEND_FUNCTION_POSIX_MEMALIGN,
	CORELEND_FUNCTION_HEAP_STATE, /* any other that looks at the allocator's state */
	CORELEND_FUNCTION_CONTEXT, /* such as setjmp() and longjmp() */
	CORELEND_FUNCTION_PRINTF,
	CORELEND_FUNCTION_FPRINTF,
	CORELEND_FUNCTION_VPRINTF,
	CORELEND_FUNCTION_VFPRINTF,
	CORELEND_FUNCTION_PRINTF_CHK,
	CORELEND_FUNCTION_FPRINTF_CHK,
	CORELEND_FUNCTION_VPRINTF_CHK,
	CORELEND_FUNCTION_VFPRINTF_CHK,
	CORELEND_FUNCTION_PUTS,
	CORELEND_FUNCTION_FPUTS,
	CORELEND_FUNCTION_FWRITE,
	CORELEND_FUNCTION_PUTCHAR,
	CORELEND_FUNCTION_PUTC,
	CORELEND_FUNCTION_OVERFLOW,
	CORELEND_FUNCTION_FFLUSH,
	CORELEND_FUNCTION_FILEBUF_WRITE,
	CORELEND_FUNCTION_FILEBUF_OVERFLOW,
	CORELEND_FUNCTION_FILEBUF_SYNC,
};

#define CORELEND_LOOP_FRAME_TOTALS 4

/**
 * struct corelend_loop_totals - what generated code uses to defer the updates of totals
 * @frame: the totals of the loop's frame, while the log is replayed
 * @negated_addresses: and where they are in the program
 * @cursor: the end of the log. An entry starts with the address of the code that replays it
 * @negated_mxcsr: no update is deferred under another
 */
struct corelend_loop_totals {
	__u8 frame[CORELEND_LOOP_FRAME_TOTALS][16] __attribute__((aligned(16)));
	__u64 negated_addresses[CORELEND_LOOP_FRAME_TOTALS];
	__u64 cursor;
	__u64 negated_mxcsr;
};

#endif

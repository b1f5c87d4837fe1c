// SPDX-License-Identifier: MIT
/*
 * Writes each call's result to the job's slot as the call returns. It is the kernel that holds the
 * position, so nothing that a later call does to the worker's memory can move it back.
 */
#include <unistd.h>

#include "lib/speculate/worker/internal.h"

/* Changed words that are nearer than this share a piece, whose header is about as long. */
#define NEAR_WORDS 4

static size_t offset_of(const void *place)
{
	return (const char *)place - (const char *)worker;
}

static size_t output_start(void)
{
	return offset_of(worker->mailbox.slots[worker->state.slot].output);
}

bool output_write(const void *place, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		long written = SYSCALL(pwrite64, worker_origin.mailbox_file, (char *)data + done,
				       size - done, offset_of(place) + done);

		if (written <= 0)
			return false;
		done += written;
	}
	return true;
}

bool output_prepare(void)
{
	fill_bytes(worker->scratch.has_latest, 0, sizeof(worker->scratch.has_latest));
	return SYSCALL(lseek, worker_origin.mailbox_file, output_start(), SEEK_SET) >= 0;
}

size_t output_length(void)
{
	return SYSCALL(lseek, worker_origin.mailbox_file, 0, SEEK_CUR) - output_start();
}

static void append(const void *data, size_t size)
{
	if (size > OUTPUT_BYTES - output_length() ||
	    SYSCALL(write, worker_origin.mailbox_file, data, size) != (long)size)
		worker_end_call(CORELEND_FAILURE_TOO_LARGE);
}

void output_flush(void)
{
	append(worker->gathered, smaller(worker->scratch.gathered, sizeof(worker->gathered)));
	worker->scratch.gathered = 0;
}

/* Small pieces are gathered, since each write to the mailbox is a system call. */
static void *gather(size_t size)
{
	if (worker->scratch.gathered > sizeof(worker->gathered) - size)
		output_flush();
	worker->scratch.gathered += size;
	return worker->gathered + worker->scratch.gathered - size;
}

void output_piece(enum piece_kind kind, uintptr_t place, const void *data, size_t size)
{
	if (!size)
		return;
	*(struct piece *)gather(sizeof(struct piece)) = (struct piece){ kind, 0, place, size };
	if (size <= PAGE_BYTES) {
		copy_bytes(gather(size), data, size);
		return;
	}
	output_flush();
	append(data, size);
}

/* Writes how a page differs from what the call found there. The job found it as @first. */
void output_changes(uint32_t page, const struct page *contents, const struct page *first)
{
	struct call_scratch *scratch = &worker->scratch;
	const struct page *before = scratch->has_latest[page] ? &scratch->latest[page] : first;
	size_t next = next_difference(contents, before, 0);

	if (next == PAGE_WORDS)
		return;
	while (next < PAGE_WORDS) {
		size_t start = next, end = next + 1, bytes;
		struct piece *piece;

		for (size_t word = end; word < smaller(end + NEAR_WORDS, PAGE_WORDS); word++)
			if (contents->words[word] != before->words[word])
				end = word + 1;
		bytes = (end - start) * sizeof(memory_word);
		piece = gather(sizeof(*piece) + bytes);
		*piece = (struct piece){ PIECE_CHANGE, page, start, bytes };
		for (size_t word = start; word < end; word++)
			((memory_word *)(piece + 1))[word - start] = contents->words[word] ^
								     before->words[word];
		next = next_difference(contents, before, end);
	}
	if (scratch->call + 1 < worker->state.job->count) {
		copy_bytes(&scratch->latest[page], contents, PAGE_BYTES);
		scratch->has_latest[page] = true;
	}
}

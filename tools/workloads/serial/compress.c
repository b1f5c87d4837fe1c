// SPDX-License-Identifier: MIT
/* Compresses a file in blocks. Each is a whole member, so gzip -d or bzip2 -d reads the result. */
#include <bzlib.h>
#include <corelend/corelend.h>
#include <getopt.h>
#include <stdio.h>
#include <sys/mman.h>
#include <zlib.h>

#include "tools/workloads/serial/number.h"

#define USAGE "usage: compress [--bzip2] [--block BYTES] [--level N] [--resident MIB] INPUT OUTPUT"

/* The largest window, with a gzip header; and zlib's default for its other tables. */
#define GZIP_WINDOW_BITS (15 + 16)
#define MEMORY_LEVEL 8

struct block {
	unsigned char *data;
	size_t size;
	int level;
};

static const char *output_path;
static FILE *output;

static void write_member(const void *data, size_t size)
{
	if (fwrite(data, 1, size, output) != size)
		err(1, "%s", output_path);
}

static void compress_block(const void *args)
{
	const struct block *block = args;
	z_stream stream = { .next_in = block->data, .avail_in = block->size };
	unsigned char *member;

	if (deflateInit2(&stream, block->level, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		errx(1, "out of memory");
	stream.avail_out = deflateBound(&stream, block->size);
	member = malloc(stream.avail_out);
	stream.next_out = member;
	if (!member || deflate(&stream, Z_FINISH) != Z_STREAM_END)
		errx(1, "out of memory");
	corelend_defer(write_member, member, stream.total_out);
	deflateEnd(&stream);
	free(member);
}

static void compress_bzip2_block(const void *args)
{
	const struct block *block = args;
	/* The most that libbz2's manual says a block can grow to. */
	unsigned int size = block->size + block->size / 100 + 600;
	char *member = malloc(size);

	if (!member || BZ2_bzBuffToBuffCompress(member, &size, (char *)block->data, block->size,
						block->level ?: 1, 0, 0) != BZ_OK)
		errx(1, "out of memory");
	corelend_defer(write_member, member, size);
	free(member);
}

/* Stands for the rest of a large program's memory. */
static void occupy(size_t size)
{
	if (mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1,
		 0) == MAP_FAILED)
		err(1, "--resident");
}

static unsigned char *read_file(const char *path, size_t *size)
{
	FILE *file = fopen(path, "rb");
	unsigned char *data = NULL;

	if (!file)
		err(1, "%s", path);
	*size = 0;
	for (size_t capacity = 1 << 20; !feof(file); capacity *= 2) {
		unsigned char *grown = realloc(data, capacity);

		if (!grown)
			err(1, "%s", path);
		data = grown;
		*size += fread(data + *size, 1, capacity - *size, file);
		if (ferror(file))
			err(1, "%s", path);
	}
	fclose(file);
	return data;
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "block", required_argument, NULL, 'b' },
		{ "level", required_argument, NULL, 'l' },
		{ "bzip2", no_argument, NULL, 'j' },
		{ "resident", required_argument, NULL, 'r' },
		{ 0 },
	};
	void (*codec)(const void *args) = compress_block;
	size_t block_size = 128 << 10, size;
	int level = 6, option;
	unsigned char *data;

	opterr = 0;
	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
		if (option == 'b')
			block_size = parse_number("--block", optarg, 1, 1 << 30);
		else if (option == 'l')
			level = parse_number("--level", optarg, 0, 9);
		else if (option == 'j')
			codec = compress_bzip2_block;
		else if (option == 'r')
			occupy((size_t)parse_number("--resident", optarg, 1, 1 << 20) << 20);
		else
			errx(2, USAGE);
	}
	if (argc - optind != 2)
		errx(2, USAGE);
	data = read_file(argv[optind], &size);
	output_path = argv[optind + 1];
	output = fopen(output_path, "wb");
	if (!output)
		err(1, "%s", output_path);

		/* An empty file still needs one member. */
#pragma omp parallel for ordered schedule(dynamic)
	for (size_t offset = 0; offset < size + !size; offset += block_size) {
		size_t left = size - offset;
		struct block block = { data + offset, left < block_size ? left : block_size,
				       level };

		corelend_call(codec, &block, sizeof(block));
	}

	if (fclose(output))
		err(1, "%s", output_path);
	free(data);
	return 0;
}

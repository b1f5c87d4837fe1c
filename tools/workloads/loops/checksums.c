// SPDX-License-Identifier: MIT
/* Prints the CRC-32 and the size of each file. Usage: checksums FILE... */
#include <stdint.h>
#include <stdio.h>

static uint32_t update(uint32_t crc, const unsigned char *data, size_t bytes)
{
	for (size_t index = 0; index < bytes; index++) {
		crc ^= data[index];
		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
	}
	return crc;
}

int main(int argc, char **argv)
{
	int status = 0;

	for (int index = 1; index < argc; index++) {
		FILE *file = fopen(argv[index], "rb");
		unsigned char buffer[16384];
		uint32_t crc = 0xffffffff;
		size_t size = 0, bytes;

		if (!file) {
			perror(argv[index]);
			status = 1;
			continue;
		}
		while ((bytes = fread(buffer, 1, sizeof(buffer), file)) > 0) {
			crc = update(crc, buffer, bytes);
			size += bytes;
		}
		if (ferror(file)) {
			perror(argv[index]);
			status = 1;
		} else {
			printf("%08x %zu %s\n", ~crc, size, argv[index]);
		}
		fclose(file);
	}
	return status;
}

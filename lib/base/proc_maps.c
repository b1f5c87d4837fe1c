// SPDX-License-Identifier: MIT
#include "lib/base/proc_maps.h"

#include <errno.h>
#include <linux/ioctl.h>
#include <sys/mman.h>

/* The leading fields of Linux 6.11's struct procmap_query, which may be passed alone. */
struct query {
	uint64_t size;
	uint64_t flags;
	uint64_t address;
	uint64_t start;
	uint64_t end;
	uint64_t protection; /* the same bits as struct mapping's */
	uint64_t page_bytes;
	uint64_t offset;
	uint64_t inode;
};

#define QUERY_REQUEST _IOC(_IOC_READ | _IOC_WRITE, 'f', 17, 104)

enum field {
	FIELD_START,
	FIELD_END,
	FIELD_PROTECTION,
	FIELD_OFFSET,
	FIELD_DEVICE,
	FIELD_INODE,
	FIELD_REST
};

static uintptr_t add_digit(uintptr_t number, char digit)
{
	return number * 16 + (digit <= '9' ? digit - '0' : digit - 'a' + 10);
}

/* Takes a character of "start-end rwxp offset device inode ...". Returns the next one's field. */
static enum field parse(struct mapping *mapping, enum field field, char character)
{
	if (field == FIELD_REST)
		return field;
	if (character == (field == FIELD_START ? '-' : ' '))
		return field + 1;
	if (field == FIELD_START)
		mapping->start = add_digit(mapping->start, character);
	else if (field == FIELD_END)
		mapping->end = add_digit(mapping->end, character);
	else if (field == FIELD_INODE)
		mapping->has_file |= character != '0';
	else if (field == FIELD_PROTECTION)
		mapping->protection |= (character == 'r' ? PROT_READ : 0) |
				       (character == 'w' ? PROT_WRITE : 0) |
				       (character == 'x' ? PROT_EXEC : 0) |
				       (character == 's' ? MAPPING_SHARED : 0);
	return field;
}

static void read_list(struct mappings *mappings)
{
	struct mapping mapping = { 0 };
	enum field field = FIELD_START;
	long offset = 0, length;

	mappings->count = 0;
	while ((length = SYSCALL(pread64, mappings->descriptor, mappings->text,
				 sizeof(mappings->text), offset)) > 0) {
		offset += length;
		for (long index = 0; index < length; index++) {
			if (mappings->text[index] != '\n') {
				field = parse(&mapping, field, mappings->text[index]);
				continue;
			}
			if (mappings->count == MOST_MAPPINGS)
				return;
			mappings->list[mappings->count++] = mapping;
			mapping = (struct mapping){ 0 };
			field = FIELD_START;
		}
	}
}

static bool search_list(const struct mappings *mappings, uintptr_t address, struct mapping *found)
{
	for (size_t low = 0, high = mappings->count; low < high;) {
		size_t middle = (low + high) / 2;

		*found = mappings->list[middle];
		if (address < found->start)
			high = middle;
		else if (address >= found->end)
			low = middle + 1;
		else
			return true;
	}
	return false;
}

bool mappings_find(struct mappings *mappings, uintptr_t address, struct mapping *found)
{
	if (!mappings->listing) {
		struct query query = { .size = sizeof(query), .address = address };
		long error = SYSCALL(ioctl, mappings->descriptor, QUERY_REQUEST, &query);

		*found = (struct mapping){ query.start, query.end, query.protection, query.inode };
		if (!error || error == -ENOENT)
			return !error;
		mappings->listing = true;
	}
	if (search_list(mappings, address, found))
		return true;
	read_list(mappings);
	return search_list(mappings, address, found);
}

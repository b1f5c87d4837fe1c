// SPDX-License-Identifier: MIT
#include "agent/loops/runner/code/module.h"

#include <sys/mman.h>

#include "agent/loops/runner/code/stub.h"

#define MOST_SEGMENTS ((MODULE_HEAD_BYTES - sizeof(Elf64_Ehdr)) / sizeof(Elf64_Phdr))

/* So that a 32-bit displacement reaches from anywhere in it to anywhere else. */
#define LARGEST_IMAGE INT32_MAX

struct head {
	Elf64_Ehdr file;
	Elf64_Phdr segments[MOST_SEGMENTS];
};

static size_t image_size(const struct module *module)
{
	return MIN(module->all.end - module->all.start, LARGEST_IMAGE & PAGE_MASK);
}

uint8_t *module_bytes(struct module *module, uintptr_t address, size_t size)
{
	size_t offset = address - module->all.start;

	if (offset >= image_size(module) || size > image_size(module) - offset)
		return NULL;
	for (size_t page = offset / PAGE_SIZE; page * PAGE_SIZE < offset + size; page++) {
		if (!module->is_read[page] &&
		    !memory_read(module->memory, module->all.start + page * PAGE_SIZE,
				 module->image + page * PAGE_SIZE, PAGE_SIZE))
			return NULL;
		module->is_read[page] = true;
	}
	return module->image + offset;
}

bool module_is_at(const struct module *module, int descriptor, uintptr_t offset)
{
	uint8_t head[MODULE_HEAD_BYTES];

	return memory_read(descriptor, offset, head, sizeof(head)) &&
	       !memcmp(head, module->head, sizeof(head));
}

static struct range segment_range(const struct module *module, const Elf64_Phdr *segment)
{
	uintptr_t start = module->bias + segment->p_vaddr;

	return (struct range){ start, start + segment->p_memsz };
}

static struct range whole_pages(struct range range)
{
	return (struct range){ range.start & PAGE_MASK, roundup(range.end, PAGE_SIZE) };
}

static bool lay_out(struct module *module, const struct head *head, uintptr_t code)
{
	struct range previous = { 0 };

	for (int index = 0; index < head->file.e_phnum; index++) {
		const Elf64_Phdr *segment = &head->segments[index];
		struct range range, pages;

		if (segment->p_type != PT_LOAD)
			continue;
		if (!previous.end)
			module->bias = module->all.start - (segment->p_vaddr & PAGE_MASK);
		range = segment_range(module, segment);
		pages = whole_pages(range);
		if (range.start < previous.end || range.end <= range.start || range.end > INT64_MAX)
			return false;
		if (pages.start < module->slack.end)
			module->slack.end = module->code.end;
		if (segment->p_flags & PF_X && range_has(pages, code)) {
			module->code = range;
			module->slack = pages;
			if (pages.start < previous.end || !previous.end)
				module->slack.start = range.start;
		}
		module->all.end = pages.end;
		previous = range;
	}
	module->entry = module->bias + head->file.e_entry;
	return module->code.end && module->slack.end - module->all.start <= image_size(module);
}

/* Makes the image an ELF file without sections, in which libdw can find .eh_frame. */
static void open_tables(struct module *module)
{
	struct head *head = (struct head *)module->image;

	head->file.e_shoff = head->file.e_shnum = head->file.e_shstrndx = 0;
	for (int index = 0; index < head->file.e_phnum && !module->index; index++) {
		Elf64_Phdr *segment = &head->segments[index];
		uintptr_t start = segment_range(module, segment).start;

		segment->p_offset = start - module->all.start;
		if (segment->p_type == PT_DYNAMIC)
			module->dynamic = start;
		if (segment->p_type == PT_GNU_EH_FRAME)
			fde_open_index(module, start);
	}
	elf_version(EV_CURRENT);
	module->elf = elf_memory((char *)module->image, image_size(module));
	if (module->elf && module->function_count)
		module->cfi = dwarf_getcfi_elf(module->elf);
}

/* An earlier runner may have left some, in this process or in the one that forked it. */
static void undo_hooks(struct module *module)
{
	struct stub stub;

	for (unsigned int number = 0; stub_read(module, number, &stub); number++) {
		uint8_t *site = module_bytes(module, stub.site, JUMP_BYTES);

		module->sites[number] = stub.site;
		if (site && stub_is_hooked(module, number, &stub))
			memcpy(site, stub.original, JUMP_BYTES);
	}
}

struct module *module_open(int memory, uintptr_t base, uintptr_t code, const char *path)
{
	struct module *module = XCNEW(struct module);
	struct head head;
	void *image;

	module->memory = memory;
	module->all.start = base;
	module->path = xstrdup(path);
	if (!memory_read(memory, base, module->head, sizeof(module->head)))
		goto fail;
	memcpy(&head, module->head, sizeof(head));
	if (memcmp(head.file.e_ident, ELFMAG, SELFMAG) ||
	    head.file.e_ident[EI_CLASS] != ELFCLASS64 || head.file.e_phoff != sizeof(head.file) ||
	    head.file.e_phnum > MOST_SEGMENTS || !lay_out(module, &head, code))
		goto fail;
	image = mmap(NULL, image_size(module), PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (image == MAP_FAILED)
		goto fail;
	madvise(image, image_size(module), MADV_NOHUGEPAGE);
	module->image = image;
	module->is_read = XCNEWVEC(bool, image_size(module) / PAGE_SIZE);
	if (!module_bytes(module, base, sizeof(head)))
		goto fail;
	memcpy(image, &head, sizeof(head));
	undo_hooks(module);
	open_tables(module);
	return module;
fail:
	module_close(module);
	return NULL;
}

void module_close(struct module *module)
{
	dwfl_end(module->symbols);
	dwarf_cfi_end(module->cfi);
	elf_end(module->elf);
	if (module->image)
		munmap(module->image, image_size(module));
	free(module->functions);
	free(module->is_read);
	free(module->path);
	free(module);
}

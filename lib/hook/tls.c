// SPDX-License-Identifier: MIT
/*
 * With any hook, glibc lays out static thread-local storage before it loads the program's
 * libraries, and then treats them as if dlopen() had brought them. Those whose variables are
 * reached by a fixed offset must fit in the spare room, and the others get theirs from malloc() on
 * first use. A program that this would harm is executed again.
 */
#include "lib/base/arch_x86_64.h"
#include "lib/hook/hook.h"
#include "lib/hook/restart.h"

/*
 * Bytes. The hook's namespace adds 288 to the 1664 that are spare. The other 128 come out of the
 * 512 that glibc regards as optional, and spare a program with libgomp or ASan the second start.
 */
#define ROOM (288 + 128)

/* That of the thread pointer, which nothing can raise by now. */
#define LARGEST_ALIGNMENT 64

/*
 * The first table of a thread's blocks holds this many. If start-up needs a larger one, glibc may
 * later pass that to realloc(), although it did not come from malloc().
 */
#define MOST_BLOCKS 14

static size_t added_room;

void tls_prepare(size_t added)
{
	added_room = added;
}

static bool has_static_flag(const struct object *object)
{
	const Elf64_Dyn *flags = object_entry(object, DT_FLAGS);

	return flags && flags->d_un.d_val & DF_STATIC_TLS;
}

static bool is_offset_into(const char *name, Elf64_Word type, const void *owner)
{
	return type == R_X86_64_TPOFF64 && object_symbol(owner, name);
}

/* The program's own block is always static. It can use a library's by offset without the flag. */
static bool block_is_static(const struct object *owner, const struct link_map *program)
{
	struct object user;

	if (owner->map == program || has_static_flag(owner))
		return true;
	for (const struct link_map *map = program; map; map = map->l_next)
		if (object_read(&user, map) && (map == program || has_static_flag(&user)) &&
		    object_any_reference(&user, TO_OTHER_OBJECT, is_offset_into, owner))
			return true;
	return false;
}

static const Elf64_Phdr *find_block(const struct object *object)
{
	const Elf64_Phdr *block = object_segment(object, PT_TLS);

	return block && block->p_memsz ? block : NULL;
}

static bool is_allocator(const struct object *object)
{
	return object_symbol(object, "malloc") || object_symbol(object, "free");
}

/* What the objects that have been loaded so far add up to. */
struct survey {
	size_t static_bytes, blocks;
	bool misaligned, has_late_block, needs_early_blocks;
};

static void survey_object(struct survey *survey, const struct object *object,
			  const struct link_map *program)
{
	const Elf64_Phdr *block = find_block(object);
	bool is_static = block && block_is_static(object, program);

	/*
	 * An allocator would call itself to get the block that its state is in. The leak checker of
	 * some sanitizers misreads a block that came from malloc(), and crashes.
	 */
	if (is_allocator(object) &&
	    (!is_static || object_symbol(object, "__sanitizer_set_report_path")))
		survey->needs_early_blocks = true;
	if (!block || object->map == program)
		return;
	survey->blocks++;
	survey->has_late_block |= !is_static;
	if (is_static) {
		survey->static_bytes = round_up(survey->static_bytes + block->p_memsz,
						larger(block->p_align, 1));
		survey->misaligned |= block->p_align > LARGEST_ALIGNMENT;
	}
}

/* Nothing tells which object is the last before they are relocated, so each might be. */
void tls_open(const struct object *newest)
{
	const struct link_map *program = newest->map;
	struct survey survey = { 0 };
	static bool has_surveyed;
	struct object object;

	/* libc alone fits, and in most processes it is alone. */
	if (newest->map == libc.map ?
		    !has_surveyed :
		    !find_block(newest) && !has_static_flag(newest) && !is_allocator(newest))
		return;
	has_surveyed = true;
	while (program->l_prev)
		program = program->l_prev;
	for (const struct link_map *map = program; map; map = map->l_next)
		if (object_read(&object, map))
			survey_object(&survey, &object, program);
	if (survey.misaligned || survey.blocks > MOST_BLOCKS ||
	    (survey.has_late_block && survey.needs_early_blocks))
		restart_without_hook();
	if (survey.static_bytes > ROOM + added_room)
		restart_with_tls(survey.static_bytes);
}

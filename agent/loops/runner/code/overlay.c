// SPDX-License-Identifier: MIT
/*
 * An instruction that is rewritten takes its neighbours along, until they have room for a jump. Any
 * of them could be the target of a jump that is not known. So every byte of that jump's displacement
 * is a trap, as in Chamith and others, "Instruction Punning". It therefore leads a fixed distance
 * away, to a second jump, which leads to the generated code.
 */
#include "agent/loops/runner/code/buffer_test.h"
#include "agent/loops/runner/code/instrument.h"
#include "agent/loops/runner/code/process.h"
#include "agent/loops/runner/code/stub.h"

#define MOST_REWRITES 768
#define MOST_AREAS 12
#define AREA_BYTES (256 * 1024UL)
#define LONGEST_WINDOW 128
#define LONGEST_INNER_LOOP 128 /* in instructions */

/* No instruction starts with any of these. Those that lead furthest come first. */
static const uint8_t traps[] = { 0x60, 0x9a, 0x3f, 0x37, 0xce, 0x2f, 0xd4, 0xd6,
				 0x27, 0x1f, 0x1e, 0x17, 0x16, 0xea, 0x0e, 0x06 };

/**
 * struct area - where the generated code for one module goes
 * @module: which
 * @range: its second jumps, then a scratch page, and then @output
 * @trap: each byte of the distance to the first of those
 * @output: the code
 */
struct area {
	const struct module *module;
	struct range range;
	uint8_t trap;
	struct output output;
};

/**
 * struct rewrite - what is to be done with one instruction
 * @address: where it is, in the program as it is hooked
 * @deferral: or NULL
 * @replay: the code for that
 * @loop: if an inner loop with accesses is entered there, that up to the end of its backward branch
 * @function: if it is the entry of one that the worker takes over
 * @reader: its number, if it touches moved pages
 * @is_exit: the job ends there
 */
struct rewrite {
	uintptr_t address;
	const struct deferral *deferral;
	uintptr_t replay;
	struct range loop;
	uint8_t function, reader;
	bool is_exit;
};

static struct {
	struct program *program;
	const struct overlay_request *request;
	struct corelend_loop_overlay *overlay;
	struct rewrite rewrites[MOST_REWRITES];
	size_t rewrite_count, reader_count, area_count;
	struct area areas[MOST_AREAS];
	bool has_failed;
} build;

static intptr_t distance_of(uint8_t trap)
{
	return (int32_t)(trap * (UINT32_MAX / 0xff));
}

static bool overlap(struct range one, struct range other)
{
	return one.start < other.end && other.start < one.end;
}

static bool is_free(struct range range)
{
	for (size_t index = 0; index < build.program->region_count; index++)
		if (overlap(range, build.program->regions[index].range))
			return false;
	for (size_t index = 0; index < build.area_count; index++)
		if (overlap(range, build.areas[index].range))
			return false;
	return range.start >= AREA_BYTES && range.end < 1UL << 47 && range.start < range.end;
}

static struct area *area_for(uintptr_t address)
{
	const struct module *module = module_at(build.program, address);
	struct area *area = build.areas;

	while (area < build.areas + build.area_count && area->module != module)
		area++;
	if (area < build.areas + build.area_count)
		return area;
	regions_update(build.program);
	for (size_t index = 0; module && build.area_count < MOST_AREAS && index < sizeof(traps);
	     index++) {
		uintptr_t start = (module->slack.start + distance_of(traps[index])) & PAGE_MASK;
		uintptr_t code = roundup(module->slack.end + distance_of(traps[index]), PAGE_SIZE) +
				 2 * PAGE_SIZE;

		if (!is_free((struct range){ start, code + AREA_BYTES }))
			continue;
		*area = (struct area){ module,
				       { start, code + AREA_BYTES },
				       traps[index],
				       { code, area->output.bytes ?: xmalloc(AREA_BYTES),
					 .room = AREA_BYTES } };
		build.area_count++;
		return area;
	}
	build.has_failed = true;
	return NULL;
}

static void clear_page(size_t index)
{
	struct corelend_overlay_contents *contents = &build.overlay->contents[index];

	if (build.overlay->pages[index].kind == CORELEND_OVERLAY_REPLACED)
		memcpy(contents->worker, contents->program, PAGE_SIZE);
	else
		memset(contents->worker, CORELEND_OVERLAY_TRAP, PAGE_SIZE);
}

static struct corelend_overlay_contents *find_page(uintptr_t address,
						   enum corelend_overlay_page_kind kind)
{
	struct corelend_loop_overlay *overlay = build.overlay;
	size_t index = 0;

	while (index < overlay->page_count && overlay->pages[index].address != address)
		index++;
	if (index < overlay->page_count)
		return &overlay->contents[index];
	if (index == CORELEND_OVERLAY_PAGES ||
	    (kind == CORELEND_OVERLAY_REPLACED &&
	     !memory_read(build.program->memory, address, overlay->contents[index].program,
			  PAGE_SIZE)))
		return NULL;
	overlay->pages[overlay->page_count++] = (struct corelend_overlay_page){ address, kind };
	clear_page(index);
	return &overlay->contents[index];
}

static void put(uintptr_t address, const uint8_t *bytes, size_t size,
		enum corelend_overlay_page_kind kind)
{
	for (size_t done = 0, piece; done < size && !build.has_failed; done += piece) {
		size_t offset = (address + done) % PAGE_SIZE;
		struct corelend_overlay_contents *page = find_page(address + done - offset, kind);

		piece = MIN(size - done, PAGE_SIZE - offset);
		build.has_failed = !page;
		if (page)
			memcpy(page->worker + offset, bytes + done, piece);
	}
}

static struct rewrite *find_rewrite(uintptr_t address)
{
	for (size_t index = 0; index < build.rewrite_count; index++)
		if (build.rewrites[index].address == address)
			return &build.rewrites[index];
	return NULL;
}

static struct rewrite *add_rewrite(uintptr_t address)
{
	struct rewrite *rewrite = find_rewrite(address);

	if (rewrite)
		return rewrite;
	build.has_failed |= !address || build.rewrite_count == MOST_REWRITES - 1;
	rewrite = &build.rewrites[build.rewrite_count];
	*rewrite = (struct rewrite){ .address = address };
	build.rewrite_count += !build.has_failed;
	return rewrite;
}

static void number_reader(struct rewrite *rewrite)
{
	if (rewrite->reader)
		return;
	rewrite->reader = CORELEND_BYTES_OTHER_READER;
	if (build.reader_count == CORELEND_OVERLAY_READERS)
		return;
	build.overlay->readers[build.reader_count++] = rewrite->address;
	rewrite->reader = build.reader_count;
}

/* Where the program runs the instruction that its file has at @address, or 0. */
static uintptr_t as_hooked(uintptr_t address)
{
	struct module *module = module_at(build.program, address);

	return module ? stub_moved_address(module, address) : 0;
}

/* Totals are followed only within the loop, so every other way into its function ends a job too. */
static void add_exits(const struct natural_loop *loop, bool has_totals)
{
	for_each_block(block, loop->function) {
		if (has_totals && (!block->in || block == loop->function->entry) &&
		    block->first->is_target && !loop_has(loop, block))
			add_rewrite(block->first->address)->is_exit = true;
		for (const struct edge *edge = loop_has(loop, block) ? block->out : NULL; edge;
		     edge = edge->next_out)
			if (!loop_has(loop, edge->to))
				add_rewrite(as_hooked(edge->to->first->address))->is_exit = true;
	}
}

/* From the pages that a commit compares, so that code which has changed since fails the job. */
static bool read_instruction(struct translation *translation)
{
	ZyanStatus status = ZYDIS_STATUS_NO_MORE_DATA;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	for (size_t size = 0, piece;
	     status == ZYDIS_STATUS_NO_MORE_DATA && size < sizeof(translation->bytes);) {
		size_t offset = (translation->address + size) % PAGE_SIZE;
		const struct corelend_overlay_contents *page =
			find_page(translation->address + size - offset, CORELEND_OVERLAY_REPLACED);

		if (!page)
			return false;
		piece = MIN(sizeof(translation->bytes) - size, PAGE_SIZE - offset);
		memcpy(translation->bytes + size, page->program + offset, piece);
		size += piece;
		status = ZydisDecoderDecodeFull(&decoder, translation->bytes, size,
						&translation->decoded.is,
						translation->decoded.operands);
	}
	return ZYAN_SUCCESS(status);
}

static bool begin_translation(struct translation *translation, struct area *area, uintptr_t address)
{
	*translation = (struct translation){ &area->output, build.overlay,
					     build.request, area->output.address - PAGE_SIZE,
					     address,	    .reader = CORELEND_BYTES_OTHER_READER };
	build.has_failed |= !read_instruction(translation);
	return !build.has_failed;
}

static void add_unstoppable(uintptr_t address)
{
	struct corelend_loop_overlay *overlay = build.overlay;

	build.has_failed |= overlay->unstoppable_count == CORELEND_OVERLAY_UNSTOPPABLE;
	if (!build.has_failed)
		overlay->unstoppable[overlay->unstoppable_count++] = address;
}

/* For an address in the file. A hook there would add all of the counter's code to the list. */
static void forbid_stop(uintptr_t address)
{
	struct module *module = module_at(build.program, address);

	build.has_failed |= !module || stub_is_site(module, address);
	if (build.has_failed)
		return;
	add_unstoppable(as_hooked(address));
	if (stub_jump_back(module, address))
		add_unstoppable(stub_jump_back(module, address));
}

/* Returns how much the update that @branch may skip adds to the log. */
static size_t measure_update(const struct totals *totals, struct area *area, uintptr_t branch)
{
	struct translation translation;
	size_t size = 0;

	for (const struct deferral *deferral = totals->deferrals;
	     deferral < totals->deferrals + totals->deferral_count; deferral++)
		if (deferral->branch == branch &&
		    begin_translation(&translation, area, as_hooked(deferral->address)))
			size += instrument_entry_size(&translation, deferral);
	return size;
}

static void add_totals(const struct totals *totals)
{
	struct translation translation;

	for (size_t index = 0; index < totals->deferral_count && !build.has_failed; index++) {
		struct rewrite *rewrite = add_rewrite(as_hooked(totals->deferrals[index].address));
		struct area *area = area_for(rewrite->address);

		if (!area || !begin_translation(&translation, area, rewrite->address))
			return;
		rewrite->deferral = &totals->deferrals[index];
		rewrite->replay = output_position(&area->output);
		number_reader(rewrite);
		/* A job could not jump to an update that another loop's hook has replaced. */
		build.has_failed |= rewrite->deferral->update &&
				    as_hooked(rewrite->deferral->update) !=
					    rewrite->deferral->update;
		if (rewrite->deferral->update)
			instrument_replay_branch(&translation, rewrite->deferral,
						 measure_update(totals, area,
								rewrite->deferral->address));
		else
			instrument_replay(&translation, rewrite->deferral);
	}
	for (size_t index = 0; index < totals->unstoppable_count; index++)
		forbid_stop(totals->unstoppable[index]);
}

static bool falls_through(const struct instruction *instruction)
{
	return (instruction->flow == FLOW_NEXT || instruction->flow == FLOW_BRANCH) &&
	       as_hooked(instruction->address) == instruction->address;
}

/* A loop is often entered just after its start. A jump at the start would make that a trap. */
static uintptr_t find_way_in(const struct instruction *first, const struct instruction *last)
{
	for (const struct instruction *at = first + 1;
	     at <= last && at->address < first->address + JUMP_BYTES; at++)
		if (at->is_target)
			return at->address;
	return first->address;
}

/* Three jumps for each access would take longer than the rest of a short loop, so that is copied. */
static void add_inner_loop(uintptr_t address)
{
	struct module *module = module_at(build.program, address);
	const struct function *function = module ? function_at(module, address) : NULL;
	const struct instruction *first = function ? function_instruction(function, address) : NULL;
	const struct instruction *last = first;

	if (!first || first->address != address)
		return;
	while (falls_through(last) && (last->flow == FLOW_NEXT || last->target > last->address) &&
	       last + 1 < function->instructions + function->instruction_count &&
	       last - first < LONGEST_INNER_LOOP)
		last++;
	if (last->flow != FLOW_BRANCH || !falls_through(last))
		return;
	while (first->address > last->target && first > function->instructions &&
	       falls_through(first - 1) && last - first < LONGEST_INNER_LOOP)
		first--;
	if (first->address == last->target)
		add_rewrite(find_way_in(first, last))->loop =
			(struct range){ first->address, last->address + last->length };
}

/* A trap is slow, so the jump starts earlier where it would cover a known target, or a call. */
static uintptr_t choose_start(uintptr_t address, uintptr_t lowest)
{
	struct module *module = module_at(build.program, address);
	const struct function *function = function_at(module, address);
	const struct instruction *first = function ? function_instruction(function, address) : NULL;
	const struct instruction *last = first;

	if (!first || first->address != address)
		return address;
	while (last->address + last->length < address + JUMP_BYTES && falls_through(last) &&
	       last + 1 < function->instructions + function->instruction_count &&
	       !last[1].is_target && last[1].flow != FLOW_CALL)
		last++;
	while (last->address + last->length < first->address + JUMP_BYTES) {
		if (first->is_target || !falls_through(first - 1) || first[-1].address < lowest)
			return address;
		first--;
	}
	return first->address;
}

/* The program must not go on from a path that takes a C++ stream's buffer for full. */
static void skip_buffer_test(struct translation *translation)
{
	struct module *module = module_at(build.program, translation->address);
	struct buffer_test test;

	if (translation->decoded.is.raw.disp.value != CORELEND_STREAM_POINTER || !module ||
	    !buffer_test_at(module, translation->address, &test) ||
	    as_hooked(test.path[0]) != test.path[0])
		return;
	instrument_buffer_test(translation, &test);
	for (size_t index = 0; test.is_virtual && index < test.path_length; index++)
		forbid_stop(test.path[index]);
}

static void translate(struct translation *translation, const struct rewrite *rewrite)
{
	if (rewrite && rewrite->is_exit) {
		instrument_point(translation, CORELEND_POINT_EXIT);
		emit_bytes(translation->output, &(uint8_t){ CORELEND_OVERLAY_TRAP }, 1);
		return;
	}
	if (rewrite && rewrite->reader)
		translation->reader = rewrite->reader;
	if (rewrite && rewrite->function)
		instrument_function(translation, rewrite->function);
	if (rewrite && rewrite->function == CORELEND_FUNCTION_FILEBUF_OVERFLOW)
		add_unstoppable(rewrite->address);
	if (rewrite && rewrite->deferral) {
		instrument_deferral(translation, rewrite->deferral, rewrite->replay);
	} else if (rewrite && rewrite->reader) {
		skip_buffer_test(translation);
		instrument_access(translation);
	} else {
		instrument_plain(translation);
	}
}

/* Whether the next instruction is rewritten too, and is reached only from this one. */
static bool can_take_next(const struct area *area, uintptr_t address)
{
	const struct function *function = function_at((struct module *)area->module, address);
	const struct instruction *next = function ? function_instruction(function, address) : NULL;

	return next && find_rewrite(address) && !next->is_target && falls_through(next - 1);
}

/* Returns where the copy is entered. The code at the loop's own place stays usable. */
static uintptr_t copy_loop(struct translation *translation, struct area *area,
			   const struct rewrite *rewrite)
{
	uintptr_t address = rewrite->loop.start, end = rewrite->loop.end;
	uintptr_t copy = output_position(&area->output), entry = copy;

	while (address < end && begin_translation(translation, area, address)) {
		if (address == rewrite->address)
			entry = output_position(&area->output);
		translation->is_in_inner_loop = true;
		address += translation->decoded.is.length;
		/* The backward branch too may lie just outside the hooked loop, and end the job. */
		if (address < end || find_rewrite(translation->address)) {
			translate(translation, find_rewrite(translation->address));
			continue;
		}
		instrument_point(translation, CORELEND_POINT_START);
		emit_condition(&area->output, &translation->decoded.is, copy);
	}
	translation->address = end;
	instrument_point(translation, CORELEND_POINT_START);
	emit_jump(&area->output, end);
	return entry;
}

/* Returns the end of what it has replaced. */
static uintptr_t add_window(struct area *area, uintptr_t start)
{
	uint8_t replacement[LONGEST_WINDOW + ZYDIS_MAX_INSTRUCTION_LENGTH], jump[JUMP_BYTES];
	struct output second = { start + JUMP_BYTES + distance_of(area->trap), jump,
				 .room = sizeof(jump) };
	const struct rewrite *first = find_rewrite(start);
	struct translation translation;
	uintptr_t end = start;

	emit_jump(&second, first && first->loop.end ? copy_loop(&translation, area, first) :
						      output_position(&area->output));
	do {
		if (!begin_translation(&translation, area, end))
			return end;
		translate(&translation, find_rewrite(end));
		end += translation.decoded.is.length;
	} while (end < start + JUMP_BYTES ||
		 (end < start + LONGEST_WINDOW && can_take_next(area, end)));
	translation.address = end;
	instrument_point(&translation, CORELEND_POINT_START);
	emit_jump(&area->output, end);
	memset(replacement, area->trap, sizeof(replacement));
	replacement[0] = jump[0];
	build.has_failed |= second.has_failed || end > area->module->slack.end;
	put(start, replacement, end - start, CORELEND_OVERLAY_REPLACED);
	put(second.address, jump, sizeof(jump), CORELEND_OVERLAY_CODE);
	/* At the second jump, the job is as at the first. */
	second.size = 0;
	translation.output = &second;
	translation.address = start;
	instrument_point(&translation, CORELEND_POINT_START);
	build.has_failed |= second.has_failed;
	return end;
}

static void add_exit(uintptr_t address)
{
	struct output place = { .address = address };
	struct translation translation = { &place, build.overlay, .address = address };

	instrument_point(&translation, CORELEND_POINT_EXIT);
	build.has_failed |= place.has_failed;
	put(address, &(uint8_t){ CORELEND_OVERLAY_TRAP }, 1, CORELEND_OVERLAY_REPLACED);
}

/* Both kinds start with one. */
static int compare_addresses(const void *first, const void *second)
{
	const uintptr_t *one = first, *other = second;

	return (*one > *other) - (*one < *other);
}

static void replace_instructions(void)
{
	uintptr_t done = 0;

	qsort(build.rewrites, build.rewrite_count, sizeof(*build.rewrites), compare_addresses);
	for (const struct rewrite *rewrite = build.rewrites;
	     rewrite < build.rewrites + build.rewrite_count && !build.has_failed; rewrite++) {
		struct area *area;

		if (rewrite->address < done)
			continue;
		if (rewrite->is_exit) {
			add_exit(rewrite->address);
			done = rewrite->address + 1;
			continue;
		}
		area = area_for(rewrite->address);
		if (area)
			done = add_window(area, choose_start(rewrite->address, done));
	}
}

bool overlay_build(struct program *program, const struct overlay_request *request,
		   struct corelend_loop_overlay *overlay)
{
	bool has_totals = request->totals && request->totals->deferral_count;

	program->generation++;
	build.program = program;
	build.request = request;
	build.overlay = overlay;
	build.has_failed = false;
	build.rewrite_count = build.reader_count = 0;
	build.area_count = request->extends ? build.area_count : 0;
	for (struct area *area = build.areas; area < build.areas + build.area_count; area++)
		area->output.size = area->output.has_failed = 0;
	overlay->page_count = request->extends ? overlay->page_count : 0;
	overlay->point_count = overlay->unstoppable_count = 0;
	for (size_t index = 0; index < overlay->page_count; index++)
		clear_page(index);
	add_exits(container_of(request->loop, struct natural_loop, loop), has_totals);
	if (has_totals)
		add_totals(request->totals);
	for (size_t index = 0; index < request->buffer_test_count; index++)
		number_reader(add_rewrite(request->buffer_tests[index]));
	for (size_t index = 0; index < request->access_count; index++)
		number_reader(add_rewrite(request->accesses[index]));
	for (size_t index = 0; index < request->function_count; index++)
		add_rewrite(request->functions[index].address)->function =
			request->functions[index].function;
	for (size_t index = 0; index < request->access_count; index++)
		add_inner_loop(request->accesses[index]);
	replace_instructions();
	for (const struct area *area = build.areas; area < build.areas + build.area_count; area++) {
		build.has_failed |= area->output.has_failed ||
				    !find_page(area->output.address - PAGE_SIZE,
					       CORELEND_OVERLAY_SCRATCH);
		put(area->output.address, area->output.bytes, area->output.size,
		    CORELEND_OVERLAY_CODE);
	}
	qsort(overlay->points, overlay->point_count, sizeof(*overlay->points), compare_addresses);
	return !build.has_failed;
}

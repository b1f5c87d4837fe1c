// SPDX-License-Identifier: MIT
#include "agent/loops/runner/machine.h"

#include <asm/hwcap2.h>
#include <cpuid.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "agent/loops/runner/reals.h"

enum component {
	COMPONENT_X87,
	COMPONENT_SSE,
	COMPONENT_YMM,
	COMPONENT_ZMM_HIGH = 6,
	COMPONENT_ZMM_MORE,
	COMPONENT_TILE_CONFIGURATION = 17,
	COMPONENT_TILES,
	COMPONENT_COUNT = 32
};

/* Offsets in an XSAVE area. The x87's words are its modes, its flags and its registers' tags. */
#define X87_WORDS_BYTES 5
#define X87_TAGS 4
#define MXCSR 24
#define X87_REGISTERS 32
#define X87_REGISTER_BYTES 10
#define XMM_REGISTERS 160
#define XMM_BYTES 16UL
#define COMPONENTS_IN_USE 512

#define X87_INITIAL_MODES 0x37f
#define VECTORS 16

/* A larger step of half a word is that of a hash, and not of a counter. */
#define LARGEST_STEP (1 << 28)

/* A hash hardly ever changes by less than this. */
#define LARGEST_UNEVEN_CHANGE (1 << 22)

#define ARITHMETIC_FLAGS 0x8d5
/* The direction, the alignment check, and the one that only shows that cpuid exists. */
#define OTHER_FLAGS 0x240400

static struct {
	uint32_t offset, size;
} layout[COMPONENT_COUNT];

uint64_t machine_components(void)
{
	unsigned int eax, ebx, ecx = 0, edx;
	static uint64_t components;
	uint32_t enabled;

	if (components)
		return components;
	if (!(getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE) || !__get_cpuid(1, &eax, &ebx, &ecx, &edx) ||
	    !(ecx & bit_OSXSAVE))
		return 0;
	__asm__("xgetbv" : "=a"(enabled), "=d"(edx) : "c"(0));
	enabled &= ~(1U << COMPONENT_TILES);
	if (edx)
		return 0;
	for (int component = COMPONENT_YMM; component < COMPONENT_COUNT; component++) {
		if (enabled >> component & 1)
			__cpuid_count(0xd, component, layout[component].size,
				      layout[component].offset, ecx, edx);
		if (layout[component].offset + layout[component].size >= CORELEND_XSAVE_BYTES)
			return 0;
	}
	return components = enabled;
}

bool machine_complete(struct corelend_machine *machine)
{
	uint8_t *xsave = machine->xsave;
	uint64_t in_use;

	memcpy(&in_use, xsave + COMPONENTS_IN_USE, sizeof(in_use));
	if (!(in_use >> COMPONENT_X87 & 1)) {
		memset(xsave, 0, X87_WORDS_BYTES);
		memcpy(xsave, &(uint16_t){ X87_INITIAL_MODES }, sizeof(uint16_t));
	}
	if (!(in_use >> COMPONENT_SSE & 1))
		memset(xsave + XMM_REGISTERS, 0, VECTORS * XMM_BYTES);
	for (int component = COMPONENT_YMM; component < COMPONENT_COUNT; component++)
		if (!(in_use >> component & 1))
			memset(xsave + layout[component].offset, 0, layout[component].size);
	return !(in_use >> COMPONENT_TILE_CONFIGURATION & 1);
}

static bool differ(const struct corelend_machine *one, const struct corelend_machine *other,
		   size_t offset, size_t size)
{
	return memcmp(one->xsave + offset, other->xsave + offset, size) != 0;
}

/* The component has an equal part for each of 16 registers. */
static bool parts_differ(const struct corelend_machine *one, const struct corelend_machine *other,
			 enum component component, size_t index)
{
	size_t size = layout[component].size / VECTORS;

	return differ(one, other, layout[component].offset + index * size, size);
}

static bool vectors_differ(const struct corelend_machine *one, const struct corelend_machine *other,
			   size_t index)
{
	if (index >= VECTORS)
		return parts_differ(one, other, COMPONENT_ZMM_MORE, index - VECTORS);
	return differ(one, other, XMM_REGISTERS + index * XMM_BYTES, XMM_BYTES) ||
	       parts_differ(one, other, COMPONENT_YMM, index) ||
	       parts_differ(one, other, COMPONENT_ZMM_HIGH, index);
}

static const char *xsave_difference(const struct corelend_machine *one,
				    const struct corelend_machine *other, const struct loop *loop)
{
	static char name[sizeof("xmm31")];

	for (unsigned int index = 0; index < 2 * VECTORS; index++) {
		if (loop->dead_vectors >> index & 1 || !vectors_differ(one, other, index))
			continue;
		snprintf(name, sizeof(name), "xmm%u", index);
		return name;
	}
	if (differ(one, other, MXCSR, sizeof(uint32_t)))
		return "mxcsr";
	if (differ(one, other, 0, X87_WORDS_BYTES))
		return "fstat";
	for (size_t index = 0; one->xsave[X87_TAGS] && index < 8; index++)
		if (differ(one, other, X87_REGISTERS + index * XMM_BYTES, X87_REGISTER_BYTES))
			return "st";
	for (int component = COMPONENT_YMM + 1; component < COMPONENT_COUNT; component++)
		if (component != COMPONENT_ZMM_HIGH && component != COMPONENT_ZMM_MORE &&
		    differ(one, other, layout[component].offset, layout[component].size))
			return "extended state";
	return NULL;
}

const char *machine_difference(const struct corelend_machine *one,
			       const struct corelend_machine *other, const struct loop *loop)
{
	static const char *const names[] = { "r8",  "r9",  "r10", "r11", "r12", "r13",
					     "r14", "r15", "rdi", "rsi", "rbp", "rbx",
					     "rdx", "rax", "rcx", "rsp", "rip" };
	greg_t flags = OTHER_FLAGS | (loop->dead_registers >> REG_EFL & 1 ? 0 : ARITHMETIC_FLAGS);

	for (int index = 0; index < REG_EFL; index++)
		if (one->registers[index] != other->registers[index] &&
		    (index >= REG_RSP || !(loop->dead_registers >> index & 1)))
			return names[index];
	if ((one->registers[REG_EFL] ^ other->registers[REG_EFL]) & flags)
		return "eflags";
	return xsave_difference(one, other, loop);
}

uint64_t machine_live_parts(const struct loop *loop)
{
	uint64_t general = (uint16_t) ~(loop->dead_registers | 1 << REG_RSP);
	uint64_t vectors = (uint16_t)~loop->dead_vectors;

	return general | vectors << CORELEND_LOOP_LOW_PARTS |
	       (layout[COMPONENT_YMM].size ? vectors << CORELEND_LOOP_UPPER_PARTS : 0);
}

uint64_t machine_differing_parts(struct corelend_machine *one, struct corelend_machine *other,
				 const struct loop *loop)
{
	uint64_t live = machine_live_parts(loop), parts = 0;

	for (unsigned int part = 0; part < CORELEND_LOOP_PARTS; part++)
		if (live >> part & 1 &&
		    memcmp(corelend_machine_part(one, part), corelend_machine_part(other, part),
			   part < CORELEND_LOOP_LOW_PARTS ? sizeof(greg_t) : XMM_BYTES) != 0)
			parts |= 1UL << part;
	return parts;
}

void machine_set_placeholders(struct corelend_machine *machine, uint64_t parts,
			      uint64_t placeholder)
{
	for (unsigned int part = 0; part < CORELEND_LOOP_PARTS; part++) {
		if (!(parts >> part & 1))
			continue;
		*corelend_machine_part(machine, part) = placeholder + part;
		if (part >= CORELEND_LOOP_LOW_PARTS)
			machine->xsave[COMPONENTS_IN_USE] |=
				1 << (part < CORELEND_LOOP_UPPER_PARTS ? COMPONENT_SSE :
									 COMPONENT_YMM);
	}
}

/**
 * struct prediction - the states that one is made from
 * @states: the first two, and the last two
 * @steps: the hits between the last two
 * @ahead: and from the latest to the prediction
 * @inverse: of the hits between the first two, modulo 2^64
 * @has_curves: a word has been found whose step changes
 */
struct prediction {
	const struct corelend_loop_state *states[4];
	int64_t steps, ahead;
	uint64_t inverse;
	bool has_curves;
};

/* Newton's method doubles the number of bits that are right, from three. */
static uint64_t invert(uint64_t odd)
{
	uint64_t inverse = odd;

	for (int round = 0; round < 5; round++)
		inverse *= 2 - odd * inverse;
	return inverse;
}

static bool half_counts(const struct prediction *from, uint32_t earlier, uint32_t latest)
{
	int64_t change = (int32_t)(latest - earlier);

	return !(change % from->steps) && llabs(change) < LARGEST_STEP;
}

static uint32_t predict_half(const struct prediction *from, uint32_t earlier, uint32_t latest)
{
	int64_t change = (int32_t)(latest - earlier);

	return change % from->steps ? latest :
				      latest + (uint64_t)(change / from->steps) * from->ahead;
}

/*
 * A word that is not an induction variable is either written before it is read, or defeats the job
 * whatever is guessed. A word of memory may hold two variables, and one step does not show that.
 * Compilers also make an induction variable of a seed that is the index times a large constant.
 */
static uint64_t predict_word(const struct prediction *from, const uint64_t words[4])
{
	uint64_t step = (words[1] - words[0]) * from->inverse, earlier = words[2],
		 latest = words[3];
	int64_t change = latest - earlier;
	bool has_counters = half_counts(from, earlier, latest) &&
			    half_counts(from, earlier >> 32, latest >> 32);
	bool divides = from->steps > 1 && !(change % from->steps);
	bool is_small = change > INT32_MIN && change < INT32_MAX;

	if (divides && (is_small || has_counters))
		return latest + (uint64_t)(change / from->steps) * from->ahead;
	/* Some overflowing step explains any change. A wild pointer would end the warm-up. */
	if (change > -LARGEST_UNEVEN_CHANGE && change < LARGEST_UNEVEN_CHANGE &&
	    change % from->steps)
		return latest;
	if (!has_counters && !(earlier >> 32) && !(latest >> 32) &&
	    (uint32_t)(step * from->steps) == (uint32_t)change)
		return (uint32_t)(latest + step * from->ahead);
	if (!has_counters && step * from->steps == (uint64_t)change)
		return latest + step * from->ahead;
	return predict_half(from, earlier, latest) |
	       (uint64_t)predict_half(from, earlier >> 32, latest >> 32) << 32;
}

/*
 * An index into a triangle has a step that itself changes by a constant. Both slopes are doubled, so
 * that they are whole. Returns false unless the first state and the last two fit that.
 */
static bool predict_curve(const struct prediction *from, uint64_t words[4])
{
	int64_t span = from->states[2]->hits - from->states[0]->hits;
	int64_t early = words[2] - words[0], late = words[3] - words[2], slope, bend;

	if (!span || early != (int32_t)early || late != (int32_t)late ||
	    (early < 0) != (late < 0) || 2 * early % span || 2 * late % from->steps)
		return false;
	slope = 2 * late / from->steps;
	bend = slope - 2 * early / span;
	if (!early || !bend || bend % (span + from->steps))
		return false;
	bend /= span + from->steps;
	words[3] +=
		(int64_t)(from->ahead * (slope + (uint64_t)bend * (from->ahead + from->steps))) / 2;
	return true;
}

/* For the @size bytes at @place in @predicted, which start as the latest. */
static void predict_words(struct prediction *from, struct corelend_loop_state *predicted,
			  void *place, size_t size)
{
	const uint64_t hits[] = { from->states[0]->hits, from->states[1]->hits,
				  from->states[2]->hits, from->states[3]->hits };
	size_t start = (char *)place - (char *)predicted;

	for (size_t offset = start; offset < start + size; offset += sizeof(uint64_t)) {
		uint64_t words[4];

		for (size_t index = 0; index < 4; index++)
			memcpy(&words[index], (const char *)from->states[index] + offset,
			       sizeof(*words));
		if (words[2] == words[3])
			continue;
		if (predict_curve(from, words))
			from->has_curves = true;
		else if (!reals_predict(words, hits, from->ahead))
			words[3] = predict_word(from, words);
		memcpy((char *)predicted + offset, &words[3], sizeof(*words));
	}
}

bool machine_predict(struct corelend_loop_state *predicted,
		     const struct corelend_loop_state first[2],
		     const struct corelend_loop_state *earlier,
		     const struct corelend_loop_state *latest, uint64_t hits)
{
	struct prediction from = {
		.states = { &first[0], &first[1], earlier, latest },
		.steps = latest->hits - earlier->hits,
		.ahead = hits - latest->hits,
		.inverse = invert(first[1].hits - first[0].hits),
	};

	predicted->hits = hits;
	predicted->machine = latest->machine;
	predict_words(&from, predicted, predicted->machine.registers, REG_RSP * sizeof(greg_t));
	predict_words(&from, predicted, predicted->machine.xsave + XMM_REGISTERS,
		      VECTORS * XMM_BYTES);
	predicted->image_count = latest->image_count;
	for (size_t index = 0; index < latest->image_count; index++) {
		predicted->addresses[index] = latest->addresses[index];
		memcpy(predicted->images[index], latest->images[index], sizeof(*latest->images));
		if (index < earlier->image_count &&
		    earlier->addresses[index] == latest->addresses[index])
			predict_words(&from, predicted, predicted->images[index],
				      sizeof(*latest->images));
	}
	return from.has_curves;
}

static void shift_words(void *words, const void *from, const void *to, size_t size)
{
	for (size_t offset = 0; offset < size; offset += sizeof(uint64_t)) {
		uint64_t word, old, new;

		memcpy(&word, (char *)words + offset, sizeof(word));
		memcpy(&old, (const char *)from + offset, sizeof(old));
		memcpy(&new, (const char *)to + offset, sizeof(new));
		if (word == old || !reals_shift(&word, old, new))
			word += new - old;
		memcpy((char *)words + offset, &word, sizeof(word));
	}
}

void machine_shift(struct corelend_loop_state *state, const struct corelend_loop_state *from,
		   const struct corelend_loop_state *to)
{
	state->hits += to->hits - from->hits;
	shift_words(state->machine.registers, from->machine.registers, to->machine.registers,
		    sizeof(gregset_t));
	shift_words(state->machine.xsave + XMM_REGISTERS, from->machine.xsave + XMM_REGISTERS,
		    to->machine.xsave + XMM_REGISTERS, VECTORS * XMM_BYTES);
	shift_words(state->images, from->images, to->images, to->image_count * sizeof(*to->images));
}

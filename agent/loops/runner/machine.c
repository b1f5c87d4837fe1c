// SPDX-License-Identifier: MIT
#include "agent/loops/runner/machine.h"

#include <asm/hwcap2.h>
#include <cpuid.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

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

static uint32_t predict_half(uint32_t earlier, uint32_t latest, int64_t steps, int64_t ahead)
{
	int64_t change = (int32_t)(latest - earlier);

	return change % steps ? latest : latest + (uint64_t)(change / steps) * ahead;
}

/*
 * A word that is not an induction variable is either written before it is read, or defeats the job
 * whatever is guessed. A word of memory may hold two variables, and one step does not show that.
 */
static uint64_t predict_word(uint64_t earlier, uint64_t latest, int64_t steps, int64_t ahead)
{
	int64_t change = latest - earlier;

	if (steps > 1 && !(change % steps))
		return latest + (uint64_t)(change / steps) * ahead;
	return predict_half(earlier, latest, steps, ahead) |
	       (uint64_t)predict_half(earlier >> 32, latest >> 32, steps, ahead) << 32;
}

/* @words start as the latest. */
static void predict_words(void *words, const void *earlier, size_t size, int64_t steps,
			  int64_t ahead)
{
	for (size_t offset = 0; offset < size; offset += sizeof(uint64_t)) {
		uint64_t before, word;

		memcpy(&before, (const char *)earlier + offset, sizeof(before));
		memcpy(&word, (char *)words + offset, sizeof(word));
		if (word != before)
			word = predict_word(before, word, steps, ahead);
		memcpy((char *)words + offset, &word, sizeof(word));
	}
}

void machine_predict(struct corelend_loop_state *predicted,
		     const struct corelend_loop_state *earlier,
		     const struct corelend_loop_state *latest, uint64_t hits)
{
	int64_t steps = latest->hits - earlier->hits, ahead = hits - latest->hits;

	predicted->hits = hits;
	predicted->machine = latest->machine;
	predict_words(predicted->machine.registers, earlier->machine.registers,
		      REG_RSP * sizeof(greg_t), steps, ahead);
	predict_words(predicted->machine.xsave + XMM_REGISTERS,
		      earlier->machine.xsave + XMM_REGISTERS, VECTORS * XMM_BYTES, steps, ahead);
	predicted->image_count = latest->image_count;
	for (size_t index = 0; index < latest->image_count; index++) {
		predicted->addresses[index] = latest->addresses[index];
		memcpy(predicted->images[index], latest->images[index], sizeof(*latest->images));
		if (index < earlier->image_count &&
		    earlier->addresses[index] == latest->addresses[index])
			predict_words(predicted->images[index], earlier->images[index],
				      sizeof(*latest->images), steps, ahead);
	}
}

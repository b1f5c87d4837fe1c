/* SPDX-License-Identifier: MIT */
/*
 * Every process of a run pays for the hook's mappings and page faults. So it has two mappings, with
 * no anonymous one, and all that an ordinary process writes to is in one page.
 */
SECTIONS
{
	. = SIZEOF_HEADERS;
	.gnu.hash : { *(.gnu.hash) }
	.rodata : { *(.rodata .rodata.*) }
	.rela.dyn : { *(.rela.*) }
	.text : { *(.text .text.*) *(.thunks) }
	. = ALIGN(CONSTANT(COMMONPAGESIZE));
	.dynamic : { *(.dynamic) }
	.init_array : { *(.init_array) }
	.data : { *(.data .data.* .bss .bss.*) *(.rarely_used) }
}

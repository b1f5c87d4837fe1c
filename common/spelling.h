/* SPDX-License-Identifier: MIT */
/* Finds the word that someone meant. Start with { .typed = word }, and offer each valid one. */
#ifndef CORELEND_COMMON_SPELLING_H
#define CORELEND_COMMON_SPELLING_H

struct spelling {
	const char *typed;
	const char *word; /* the nearest so far, or NULL while none is near */
	unsigned int distance;
	char question[64]; /* " (did you mean 'word'?)", or empty */
};

void spelling_consider(struct spelling *spelling, const char *candidate);

#endif

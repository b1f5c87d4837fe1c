/* SPDX-License-Identifier: MIT */
/* Finds the word that someone meant. Start with { .typed = word }, and offer each valid one. */
#ifndef CORELEND_COMMON_SPELLING_H
#define CORELEND_COMMON_SPELLING_H

struct nearest {
	const char *typed;
	const char *word; /* the nearest so far, or NULL while none is near */
	unsigned int distance;
	char question[64]; /* " (did you mean 'word'?)", or empty */
};

void nearest_word(struct nearest *nearest, const char *candidate);

#endif

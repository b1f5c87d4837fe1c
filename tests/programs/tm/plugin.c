// SPDX-License-Identifier: MIT
/* Loaded by clones.c. */

__attribute__((transaction_safe)) void plugin_add(long *word);

__attribute__((transaction_safe)) void plugin_add(long *word)
{
	*word += 100;
}

/* SPDX-License-Identifier: GPL-2.0 */
/* Counts and seeded choices for the tests that repeat: see Documentation/contributing.md. */
#ifndef CORELEND_SELFTESTS_STRESS_H
#define CORELEND_SELFTESTS_STRESS_H

#include <stddef.h>

/* Ends such a test if it hangs. At full count on the debug kernel, the longest takes minutes. */
#define STRESS_SECONDS 1200

/* Returns @full under CORELEND_TEST_FULL. Seeds random() from CORELEND_TEST_SEED. */
unsigned int stress_count(unsigned int quick, unsigned int full);

/* Returns 0 if @limit is. */
size_t random_below(size_t limit);
void fill_randomly(void *bytes, size_t size);

#endif

// SPDX-License-Identifier: MIT
/* Prints the back ends that the runtime says it can run, a line each. */
#include <stdio.h>

#include "lib/client/client.h"

long counter;

int main(void)
{
	static const char *const names[] = { CORELEND_BACKEND_NAMES };

	__transaction_atomic
	{
		counter++;
	}
	for (int backend = 0; backend < CORELEND_BACKEND_COUNT; backend++) {
		if (corelend_client_channel()->header.backends & 1U << backend)
			puts(names[backend]);
	}
	return 0;
}

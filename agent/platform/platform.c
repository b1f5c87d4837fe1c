// SPDX-License-Identifier: MIT
#include "agent/platform/platform.h"

#include <stdarg.h>
#include <stdio.h>

int platform_fail(struct platform *platform, int error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(platform->error, sizeof(platform->error), format, arguments);
	va_end(arguments);
	return error;
}

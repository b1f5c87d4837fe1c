// SPDX-License-Identifier: MIT
#include "tools/corelend/util/format.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

__attribute__((format(printf, 1, 2))) static struct formatted format_text(const char *format, ...)
{
	struct formatted result;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(result.text, sizeof(result.text), format, arguments);
	va_end(arguments);
	return result;
}

struct formatted format_count(double count)
{
	const char *prefix = " kMGTPE";

	for (; count >= 999.5 && prefix[1]; prefix++)
		count /= 1000;
	if (*prefix == ' ')
		return format_text("%.3g", count < 1 ? round(count * 100) / 100 : count);
	return format_text("%.*f%c", count < 9.995 ? 2 : count < 99.95, count, *prefix);
}

struct formatted format_duration(double milliseconds)
{
	double seconds = round(milliseconds / 1000), minutes = round(seconds / 60);

	if (milliseconds < 999.5)
		return format_text("%.*f ms", milliseconds < 9.95, milliseconds);
	if (seconds < 100)
		return format_text("%.*f s", milliseconds < 9995 ? 2 : 1, milliseconds / 1000);
	if (minutes < 100)
		return format_text("%.0f min %.0f s", floor(seconds / 60), fmod(seconds, 60));
	return format_text("%.0f h %.0f min", floor(minutes / 60), fmod(minutes, 60));
}

struct formatted format_share(double share)
{
	return format_text("%.*f%%", share > 0 && share < 0.0995, 100 * share);
}

struct formatted format_gain(double gain)
{
	return format_text("%.*fx", gain < 9.995 ? 2 : gain < 99.95, gain);
}

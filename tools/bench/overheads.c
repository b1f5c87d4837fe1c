// SPDX-License-Identifier: MIT
#include "tools/bench/bench.h"

void bench_overheads(const struct bench_options *options)
{
}

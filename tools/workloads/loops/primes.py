# SPDX-License-Identifier: MIT
"""Counts primes by trial division. All its time is in the interpreter's own loop."""
import math

count = 0
for number in range(2, 330000):
    for divisor in range(2, math.isqrt(number) + 1):
        if number % divisor == 0:
            break
    else:
        count += 1
print(count)

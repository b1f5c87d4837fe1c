#!/bin/sh
# SPDX-License-Identifier: MIT
# Starts 1,000 short processes, one after the other.
for number in $(seq 1000); do
	/bin/echo "$number"
done

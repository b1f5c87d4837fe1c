#!/bin/bash
# SPDX-License-Identifier: MIT
# Traces that an earlier release wrote are read as that release read them.
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"

# expect_as_released KIND: a key may be added, but every released one keeps its value.
expect_as_released() {
	local fixture=$SOURCE/tests/fixtures/$1

	corelend trace expand --json "$fixture.trace" >printed
	corelend trace summary --json "$fixture.trace" >>printed
	jq --null-input --slurpfile old "$fixture.json" --slurpfile new printed '
		{ compared: [$old | paths] | length,
		  changed: [$old | paths as $path | getpath($path) as $was |
			($new | getpath($path)) as $is |
			select(if $was | type == "object" then false
			       elif $was | type == "array" then ($was | length) != ($is | length)
			       else $was != $is end) | $path] }' >comparison
	expect_json comparison '.compared > 100 and .changed == []'
}

test_a_trace_of_calls() {
	expect_as_released calls
}

test_a_trace_of_paths() {
	expect_as_released paths
}

run_tests "$@"

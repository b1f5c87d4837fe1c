#!/bin/bash
# SPDX-License-Identifier: MIT
# What a trace of calls says about calls whose conflicts are known.
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"
PATH=$BUILD/tests/trace:$PATH

# record SCENARIO COUNT: the output must be that of a plain run.
record() {
	calls "$@" >plain
	corelend trace record -o trace -- calls "$@" >out 2>err
	cmp plain out
	corelend trace expand --json trace >expanded
	expect_json expanded ".calls | length == $2"
}

# expect_calls SLICE JQ_CONDITION: a page's first change is dated as a whole, so most skip a few.
expect_calls() {
	expect_json expanded ".calls[$1] | length > 0 and all($2)"
}

# Nothing that the last five calls, or the code between them, changed.
readonly FREE='.obstacle == "none" and ([.call_conflicts[], .gap_conflicts[]] | all(. > 5))'

test_a_neighbour_that_changes_is_no_conflict() {
	record independent 30
	expect_calls 10: "$FREE and .written_pages == 0"
	expect_json expanded '.sequence == [0] + [range(29) | 1]'
	expect_json expanded '.symbols | all(.function == "independent")'
	expect_equal "$(cat err)" ""
}

test_a_chain_conflicts_with_the_call_before() {
	record chain 30
	expect_calls 10: '.call_conflicts[0] == 1 and .written_pages == 1'
	expect_calls 10: '.gap_conflicts | all(. > 5)'
	corelend trace summary --json trace >summary.json
	expect_json summary.json '.kind == "calls" and .calls.conflicts_1_ahead == 29'
	expect_match "$(corelend trace summary trace)" "29 calls if run 1 ahead"
	expect_equal "$(corelend trace expand trace | tail -n 1 | cut -f 1,2,11)" $'1\tchain\tnone'
}

test_a_deferred_action_belongs_to_the_gap() {
	record gap 30
	expect_calls 10: '.gap_conflicts[0] == 0 and .call_conflicts == []'
}

test_a_conflict_has_its_distance() {
	record lag 30
	expect_calls 3: '.call_conflicts == [3] and .new_pages == 1'
	record distant 100
	expect_calls 80: '.call_conflicts == [] and .distant_conflict == 69'
}

test_what_a_worker_predicts_or_replaces_is_no_conflict() {
	for scenario in counter results scratch heap; do
		record $scenario 30
		expect_calls 12: "$FREE"
	done
}

test_a_fresh_input_conflicts_with_the_gap_that_made_it() {
	record stream 40
	expect_calls 1: '.gap_conflicts[0] == 0'
	record phases 40
	expect_calls 10:11 '.gap_conflicts[0] == 0'
	expect_calls 17: "$FREE"
	expect_calls 30:31 'any(.gap_conflicts[]; . == 20)'
}

test_pages_are_counted_unless_frozen() {
	record table 3
	expect_calls 1: '.pages >= 200 and .pages < 210 and .new_pages == 0'
	record frozen 3
	expect_calls 1: '.pages < 10 and .obstacle == "none"'
}

test_obstacles_are_named_and_have_their_effect_once() {
	record print 4
	expect_calls 0: '.obstacle == "system_call"'
	record clock 4
	expect_calls 0: '.obstacle == "clock"'
	record shared 4
	expect_calls 0: '.obstacle == "shared_memory"'
	record jump 6
	expect_json expanded '[.calls[].obstacle] == [range(3) | "none", "no_return"]'
}

test_a_nested_call_is_part_of_the_outer() {
	record nested 3
	expect_json expanded '.symbols | all(.function == "nest")'
}

test_a_call_from_below_one_that_was_left_is_not_nested() {
	corelend trace record -o trace -- calls below 2
	corelend trace expand --json trace >expanded
	expect_json expanded '[.calls[].obstacle] == ["no_return", "none", "none"]'
}

test_a_crash_in_a_call_ends_the_trace() {
	local status=0

	ulimit -c 0
	corelend trace record -o trace -- calls crash 10 || status=$?
	expect_equal $status 132
	corelend trace expand --json trace >expanded
	expect_json expanded '[.calls[].obstacle] == ["none", "none", "none", "no_return"]'
}

test_other_threads_and_processes_are_left_out() {
	record thread 6
	expect_json expanded '[.calls[].obstacle] == [(range(3) | "none"), (range(3) | "threads")]'
	expect_match "$(cat err)" "one thread"
	record fork 4
	expect_match "$(cat err)" "one process"
}

test_a_call_may_be_left_on_a_stack_that_then_goes() {
	corelend trace record -o trace -- calls coroutines 1 >out
	calls coroutines 1 | cmp - out
	corelend trace expand --json trace >expanded
	expect_json expanded '[.calls[].obstacle] == [(range(3) | "no_return"), "none"]'
}

test_time_is_split_between_calls_and_gaps() {
	record nap 3
	expect_calls 0: '.duration_ns >= 20e6 and .gap_ns >= 5e6'
}

# Sets $recorder and $observer. Closing descriptor 3 lets the program go on.
start_paused() {
	mkfifo input
	corelend trace record -o trace -- calls pause 10 <input >out 2>err &
	recorder=$!
	exec 3>input
	eventually test -s out
	observer=$(pgrep --parent $recorder corelend-obs)
}

test_the_observer_is_reaped() {
	start_paused
	exec 3>&-
	wait $recorder
	[[ ! -e /proc/$observer ]]
}

test_the_program_runs_on_without_its_observer() {
	start_paused
	kill -KILL "$observer"
	exec 3>&-
	wait $recorder
	calls pause 10 </dev/null | cmp - out
	expect_match "$(cat err)" "conflicts of 7 of 10 calls are unknown"
}

run_tests "$@"

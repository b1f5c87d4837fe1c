#!/bin/bash
# SPDX-License-Identifier: MIT
# "trace" and "sim" on an unchanged program, and the loops of one that uses corelend_call().
# shellcheck source=tests/programs/loops/loops.bash
. "$(dirname "$0")/loops.bash"

RENDER=$BUILD/workloads/loops/render
SETTINGS=()

records_jobs() {
	corelend trace record --loops -o trace -- sh -c "$RENDER; exit 3" >recorded && return 1
	(($? == 3)) && corelend trace summary --json trace >summary.json &&
		jq -e '.passes.jobs > 0' summary.json >/dev/null
}

test_trace_and_sim() {
	eventually records_jobs
	expect_equal "$(<recorded)" "$("$RENDER")"
	expect_json summary.json '.kind == "loops" and (.functions[0].function | test("^main"))'
	expect_match "$(corelend trace summary trace)" 'Ahead +[0-9]+ of [0-9]+ iterations'
	corelend trace expand --json trace >passes.json
	expect_equal "$(jq '[.passes[].committed] | add' passes.json)" \
		"$(jq .passes.committed summary.json)"
	expect_equal "$(corelend trace expand trace | awk -F '\t' '{ print NF }' | sort -u)" 14
	corelend sim --json --policy all trace >sim.json
	expect_json sim.json '[.policies[].policy] == ["learner", "never", "oracle"] and
		.policies[1].speedup == 1 and .speedup <= .policies[2].speedup and
		.policies[2].speedup > 1 and .policies[2].speedup < 16'
	expect_match "$(corelend sim --svg trace)" 'jobs that commit'
	expect_status 1 corelend sim --policy gain trace
	expect_match "$(<err)" "'gain' does not apply"
	expect_status 1 corelend sim --cost 3 trace
	expect_match "$(<err)" '--cost does not apply'
}

test_a_program_without_loops_leaves_no_trace() {
	expect_status 125 corelend trace record --loops -o trace -- true
	expect_match "$(<err)" 'no loop could be tried'
	[[ ! -e trace ]]
	expect_status 2 corelend trace record --loops --calls -o trace -- true
}

commits_iterations() {
	matches_plain "$@" || fail "this ran differently: $*"
	jq -e 'any(.speculation.loops[]; .committed > 0)' report.json >/dev/null
}

# They are too short to be dispatched, and each defers an action.
test_calls_that_never_commit_run_ahead_as_a_loop() {
	outcome "$BUILD/workloads/sweep-plain" 20000 40 >plain
	eventually commits_iterations "$BUILD/workloads/sweep" 20000 40
}

test_calls_that_print_keep_totals_and_allocate_need_no_hints() {
	outcome "$FIXTURES/marked" >plain
	eventually commits_iterations "$FIXTURES/marked"
}

has_stored_remedies() {
	[[ $(sqlite3 "$1" 'SELECT count(*) > 0 FROM loops WHERE remedies' 2>&1) == 1 ]]
}

test_remedies_are_stored_and_wrong_ones_change_nothing() {
	local store=$XDG_STATE_HOME/corelend/store.db

	run_plainly "$BUILD/workloads/loops/table"
	eventually reports "$GAINED" "$BUILD/workloads/loops/table"
	eventually has_stored_remedies "$store"
	sqlite3 -cmd '.timeout 5000' "$store" 'UPDATE loops SET remedies = -1'
	eventually reports "$GAINED" "$BUILD/workloads/loops/table"
}

run_tests "$@"

#!/bin/bash
# SPDX-License-Identifier: MIT
# Which processes get a runner for their loops, and what their user is then told.
# shellcheck disable=SC2016
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"

PROGRAM=("$BUILD/tests/loops/scenes" plain)

# gains OPTION... -- COMMAND...: for "eventually", since other work may take the idle core.
gains() {
	corelend run --report report.json "$@" >/dev/null 2>err
	jq -e '.speculation.committed > 0' report.json >/dev/null
}

test_a_descendant_is_found_reported_and_remembered() {
	eventually gains -- sh -c '("$0"; true); true' "$BUILD/workloads/loops/matrix"
	expect_json report.json '.processes == 1 and (.clients[0] as $client |
		$client.name == "matrix" and $client.speculation.committed == .speculation.committed and
		all(.speculation.loops[]; .pid == $client.pid and .share <= 1 and .reason != ""))'
	expect_match "$(<err)" '^corelend: matrix: .*loops'
	expect_match "$(corelend explain)" 'Loop in main .* iterations committed'
	expect_match "$(corelend db)" 'matrix +- +loops: [1-9][0-9]* tried'
	corelend db forget matrix
	expect_match "$(corelend db)" '^Nothing has been learnt'
}

# The last program shows that the outer run was looking.
test_an_inner_run_has_its_own_settings() {
	ln -s "${PROGRAM[0]}" inner
	eventually gains --set dispatch=always -- sh -c 'corelend run -q --set loops=off -- ./inner plain
		XDG_STATE_HOME=$PWD/other corelend run -q --set loops=off -- ./inner plain
		"$@"' - "${PROGRAM[@]}"
	expect_json report.json 'all(.clients[]; .name != "inner")'
}

test_short_processes_are_not_mentioned() {
	corelend run --report report.json -- sh -c 'for i in $(seq 200); do env true; done' 2>err
	expect_json report.json '.processes == 0 and .clients == [] and .speculation.loops == []'
	expect_match "$(<err)" '^corelend: nothing to tune'
}

run_tests "$@"

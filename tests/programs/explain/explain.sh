#!/bin/bash
# SPDX-License-Identifier: MIT
# The report and "corelend explain" name what went wrong with a function's calls, and the remedy.
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"

FUNCTION='.clients[0].speculation.functions[0]'

shows() {
	local pid

	# Asking without pause would itself take the idle core.
	sleep 0.4
	pid=$(corelend status --json | jq -e '.clients[0].pid') &&
		corelend explain --json "$pid" | jq -e "$1" >/dev/null
}

# run_until CONDITION PROGRAM FUNCTION [RUN_OPTION...]
run_until() {
	(($(nproc) >= 2)) || skip 'lending needs two CPUs'
	rm -f stop
	corelend run --report report.json "${@:4}" -- "$2" "$3" >/dev/null 2>err &
	eventually shows "$1"
	touch stop
	wait $!
}

test_time_saved_is_shown_and_the_policy_is_kept() {
	[[ ! -S /run/corelend/agent.sock ]] || skip 'a system agent is running, with a store of its own'
	run_until "$FUNCTION.committed >= 100 and .clients[0].options_learnt >= 20" "$BUILD/tests/explain/mixed" independent
	expect_json report.json "$FUNCTION as \$own | \$own.name == \"independent\" and \$own.call_us > 0 and
		\$own.committed == .speculation.committed and \$own.dispatched == .speculation.dispatched"
	expect_match "$(corelend explain)" 'independent: [0-9]+ calls seen.* [0-9]{3,} committed; [0-9.]+ ms (saved|lost)'
	expect_match "$(corelend db list)" 'mixed .* a dispatch policy, learnt from [1-9]'
}

test_a_conflict_names_its_variable() {
	run_until "$FUNCTION.failures.conflict >= 20" "$BUILD/tests/explain/mixed" chained --set dispatch=always
	expect_json report.json "$FUNCTION.findings | any(.variable // \"\" | test(\"^running_hash\"))"
	expect_match "$(corelend explain)" 'chained: .*failed: each call depends on the one before, through running_hash.*hint: .*corelend_defer'
	expect_json report.json "$FUNCTION.findings | .[0].variable and (.[:-1] | all(.failure != \"cancelled\"))"
	expect_match "$(cat err)" 'failed because each call depends on the one before, through running_hash'
}

test_a_stripped_program_gets_addresses() {
	strip -o stripped "$BUILD/tests/explain/mixed"
	run_until "$FUNCTION.failures.conflict >= 5" ./stripped chained --set dispatch=always
	expect_match "$(corelend explain)" 'stripped\+0x[0-9a-f]+: .*failed: .* through stripped\+0x[0-9a-f]+'
}

test_a_system_call_is_named() {
	run_until "$FUNCTION.failures.system_call >= 5" "$BUILD/tests/explain/mixed" talkative --set dispatch=always
	expect_json report.json "$FUNCTION.findings | any(.system_call == \"write\")"
	expect_match "$(corelend explain)" 'the system call write.*hint: .*corelend_defer'
}

test_what_keeps_every_call_serial_is_named() {
	ulimit -v 8000000
	run_until '.clients[0].reason | test("serially: .*address space")' "$BUILD/tests/explain/mixed" independent
	expect_match "$(corelend explain)" 'serially when it has a limit on address space'
}

test_a_search_is_shown_trial_by_trial() {
	corelend run -- "$BUILD/workloads/bank" --threads 4 --seconds 60 &
	eventually shows '.clients[0].tuning.chosen'
	kill -TERM $!
	wait $! || true
	expect_match "$(corelend explain)" '^bank \([0-9]+\): .*measuring the untuned program.* baseline of backend=tinystm threads=all: .* updates a second'
}

test_nothing_to_explain_is_said() {
	corelend explain 2>err && fail 'there was no run'
	expect_match "$(cat err)" 'no run has been saved'
	corelend explain 1 2>err && fail 'process 1 is no client'
	expect_match "$(cat err)" 'process 1 is not being tuned'
	corelend run -- true
	expect_match "$(corelend explain)" 'Nothing was tuned in the last run'
}

run_tests

#!/bin/bash
# SPDX-License-Identifier: MIT
# The lines that end a run, and a report explained in words and drawn.
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"

has_chosen() {
	corelend status --json | jq -e '.clients[0].tuning.chosen' >/dev/null
}

# tune PROGRAM: runs it until a search has finished. Sets $pid.
tune() {
	corelend run --report report.json -- "$1" --threads 4 --seconds 60 >/dev/null 2>err &
	eventually has_chosen
	pid=$(corelend status --json | jq '.clients[0].pid')
	corelend explain "$pid" >running
	kill -TERM $!
	wait $! || true
}

# refused PATTERN ARGUMENT...
refused() {
	corelend explain "${@:2}" >out 2>err && fail "${*:2} passed"
	expect_equal "$(wc -l <err) $(wc -c <out)" '1 0'
	expect_match "$(cat err)" "$1"
}

test_a_search_is_summed_up_explained_and_drawn() {
	tune "$BUILD/workloads/bank"
	expect_match "$(cat err)" "corelend: bank: (chose|kept) $(jq -r '.clients[0].tuning.chosen' report.json): "
	expect_match "$(cat running)" 's  .*measuring the untuned program.* baseline of .* updates a second'
	# Each trial falls under the decision that put its configuration into force.
	# shellcheck disable=SC2016
	expect_json report.json '.clients[0] | .history.decisions as $all | .tuning.trials | all(
		(.ended_at_ms - .milliseconds / 2) as $at | $at < $all[0].at_ms or
		.configuration == ($all | map(select(.at_ms <= $at)) | last.configuration))'
	corelend explain >last
	expect_equal "$(grep -cE '^ +(baseline|trial|recheck|confirmation)' last)" \
		"$(jq '.clients[0].tuning.trials | length' report.json)"
	corelend explain --report report.json | cmp - last
	corelend explain "$pid" | cmp - last
	corelend explain --svg >timeline.svg
	expect_equal "$(xmllint --xpath 'count(//*[@fill-opacity="0.25"])' timeline.svg)" \
		"$(jq '.clients[0].tuning.trials | length' report.json)"
	expect_match "$(cat timeline.svg)" '<polyline points=.[0-9].*measuring the untuned program'
}

# views: all that is shown of the one client while it runs, and of it and the store afterwards.
views() {
	{ corelend status && corelend status --json && corelend top && corelend top --json; } >views
	kill -TERM $!
	wait $! || true
	{ cat err && corelend explain && corelend explain --json && corelend explain --svg; } >>views
	{ corelend db && corelend db list --json; } >>views
}

has_knobs() {
	corelend status --json | jq -e "(.clients[0] | select(. and ($1)).knobs | keys) == $2"
}

test_only_the_knobs_that_apply_are_shown() {
	corelend run -- "$BUILD/tests/explain/mixed" independent 2>err &
	eventually has_knobs '.speculation.calls > 0' '["dispatch", "workers"]'
	views
	expect_equal "$(grep -E 'backend|tinystm|threads=' views)" ''
	corelend run -- "$BUILD/tests/omp/fixtures" waiting >/dev/null 2>err &
	eventually has_knobs '.openmp.regions > 0' '[]'
	views
	expect_equal "$(grep -E 'backend|tinystm|threads=|workers|knobs:' views)" ''
	corelend run -- "$BUILD/tests/omp/pool-example" 4 2000000000 >/dev/null 2>err &
	eventually has_knobs .tuning.chosen '["placement", "threads"]'
	eventually eval 'corelend db | grep threads='
	views
	expect_equal "$(grep -E 'backend|tinystm|workers' views)" ''
	corelend run -- "$BUILD/workloads/bank" --threads 2 --seconds 60 >/dev/null 2>err &
	eventually has_knobs '.tm.commits > 0' '["backend", "placement", "threads"]'
	views
	expect_match "$(cat views)" 'knobs: backend='
}

test_a_name_stays_text() {
	local name=$'\e[2J\n<&木\xff\xc2\x9b' shown='\x1b[2J\x0a<&木\xff\xc2\x9b'

	cp "$BUILD/workloads/bank" "$name"
	tune "./$name"
	expect_equal "$(jq -r '.clients[0].name' report.json)" "$shown"
	grep -qF "corelend: $shown: " err
	grep -qF "$shown ($pid): " running
	corelend explain --svg | xmllint --xpath 'string(/)' - | grep -F "$shown ($pid)"
}

test_a_report_from_elsewhere_is_not_trusted() {
	cat >odd.json <<-'END'
		{"clients": [7, {"name": "\u001b[2J\u009b", "reason": "]]></svg>\uffff", "age_ms": 1e-300,
		 "tuning": {"gain": 1e308, "trials": [null, {"ended_at_ms": 1e308, "per_second": -1}]},
		 "history": {"kpi": "<\u0007", "decisions_made": 1e300, "readings": [{"per_second": 1e308}],
		  "decisions": [{"at_ms": -1e308, "reason": "\r"}, {"milliseconds": 1e308}]}}]}
	END
	jq '.clients |= reverse' odd.json >reversed.json
	for form in '' --json --svg; do
		corelend explain --report reversed.json $form >out
		expect_equal "$(LC_ALL=C grep -caP '[\x00-\x09\x0b-\x1f\x7f-\xff]' out)" 0
	done
	xmllint --noout out
	expect_equal "$(grep -cE "['=, ]-?(nan|inf)" out)" 0
	{ printf '\xef\xbb\xbf' && sed 's/$/\r/' odd.json | head -c -2; } >saved.json
	expect_equal "$(corelend explain --report saved.json)" "$(corelend explain --report odd.json)"
}

test_what_cannot_be_explained_is_named() {
	printf '{\n"clients": [}' >cut.json
	echo '{}' >other.json
	corelend run --report empty.json -- true
	refused 'missing.json: No such file' --report missing.json
	refused '\?木\\xc2\\x9b\\xff: No such' --report $'\e木\xc2\x9b\xff'
	refused 'Is a directory' --report .
	refused 'cut.json:2: ' --report cut.json
	refused 'other.json has no "clients"' --report other.json
	echo '{"clients": [{"pid": "7"}]}' >other.json
	refused 'strings where numbers should be' --report other.json
	echo '{"clients": [{"pid": 7.0}]}' >other.json
	expect_match "$(corelend explain --report other.json 7)" '\(7\)'
	refused 'nothing to draw: no process' --svg
	refused 'process 5 is not in empty.json' --report empty.json 5
	refused 'put its file after --report' empty.json
	refused "not '4294967297'" 4294967297
	refused 'not both' --svg --json
}

test_a_run_says_why_nothing_was_tuned_unless_quiet() {
	expect_match "$(corelend run -- true 2>&1)" '^corelend: nothing to tune: no process ran a transaction'
	expect_match "$(corelend run -- "$BUILD/workloads/bank" --threads 1 --seconds 0.2 2>&1)" \
		'corelend: bank: untuned: only one thread is at work'
	expect_equal "$(corelend run --quiet -- "$BUILD/tests/run/closer" 2>&1 >/dev/null)" ''
	expect_match "$(corelend run -q -- "$BUILD/tests/run/bystander-static" 2>&1)" 'linked statically'
}

# closes_with PATTERN ARGUMENT...
closes_with() {
	expect_match "$(corelend run "${@:2}" 2>&1 >/dev/null)" "$1"
}

test_the_closing_reason_is_the_cause() {
	local fixtures=$BUILD/tests/omp/fixtures

	closes_with 'no core lent: its affinity allows one CPU' -- taskset -c 0 "$BUILD/workloads/darts" 300 100000
	closes_with 'bank: untuned: only one' --set workers=0 -- "$BUILD/workloads/bank" --threads 1 --seconds 0.2
	OMP_NUM_THREADS=4 closes_with 'dry run: .*teams of 4 would sleep' --dry-run -- taskset -c 0 "$fixtures" queries
	OMP_NUM_THREADS=1 OMP_DYNAMIC=true closes_with 'it asks for one thread' -- "$fixtures" queries
	# So short that it is often gone before its mask can be read.
	(($(nproc) == 1)) || for _ in {1..10}; do
		expect_equal "$(corelend run -- "$BUILD/workloads/darts" 3 100 2>&1 | grep 'its affinity')" ''
	done
}

test_a_closed_or_broken_stderr_leaves_the_status_alone() {
	corelend run -- true 2>&-
	corelend run -- true 2>/dev/full
	corelend run -- sh -c 'until [ -e closed ]; do sleep 0.01; done' 2>&1 | { exec <&- && touch closed; }
	expect_equal "${PIPESTATUS[0]}" 0
}

test_a_dry_run_advises_and_neither_decides_nor_learns() {
	corelend run --dry-run --report report.json -- "$BUILD/workloads/bank" --threads 4 --seconds 0.4 2>err
	expect_match "$(cat err)" 'corelend: bank: dry run: would search, starting with backend='
	expect_json report.json '.clients[0] | .tuning.trials == [] and (.history.decisions |
		length > 1 and all(.configuration == "backend=tinystm threads=all" and .lent_cpus == ""))'
	corelend run --dry-run --report report.json -- "$BUILD/workloads/darts" 300 100000
	expect_json report.json '.speculation | .calls > 0 and .dispatched == 0'
	OMP_DYNAMIC=true OMP_NUM_THREADS=16 corelend run --dry-run --report report.json -- \
		"$BUILD/workloads/darts-openmp" 300 100000
	expect_json report.json '.clients[0].openmp | .regions > 0 and .resized_regions + .sleeping_regions == 0'
	expect_json report.json '.clients[0].history | .kpi == "regions" and any(.readings[]; .per_second > 0)'
	expect_equal "$(corelend db list --json | jq length)" 0
}

run_tests

#!/bin/bash
# SPDX-License-Identifier: MIT
# corelend sim, on traces that it did not make itself.
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"
PATH=$BUILD/tests/trace:$BUILD/workloads:$PATH

readonly QUICK=(--episodes 32 --portion 100)

record_paths() {
	corelend trace record -o "${1:-paths.trace}" -- paths work "${2:-3000}" >/dev/null
}

# refused STATUS PATTERN ARGUMENT...
refused() {
	local status=0

	corelend sim "${@:3}" >out 2>err || status=$?
	expect_equal "$status $(wc -l <err) $(wc -c <out)" "$1 1 0"
	expect_match "$(cat err)" "$2"
}

test_every_policy_runs_on_paths_and_a_seed_repeats() {
	record_paths
	corelend sim "${QUICK[@]}" --json --policy all --seeds 2 paths.trace >one
	expect_json one '.simulated and .cpus == 16 and .predictions == 10 and .policy == "learner"'
	expect_json one '.speedup == .policies[0].speedup and (.policies[0].curve | length) == 6'
	expect_json one '[.policies[] | { (.policy): .speedup }] | add | length == 8 and
		.never == 1 and .random < 1 and .oracle > 1 and .learner > .random'
	expect_json one '.policies[3] | .speedup_interval[0] < .speedup and .invalid > 0'
	corelend sim "${QUICK[@]}" --json --policy random,learner --seeds 2 paths.trace >again
	expect_equal "$(jq -c '.policies[1]' again)" "$(jq -c '.policies[0]' one)"
	corelend sim "${QUICK[@]}" --json --policy random --seeds 2 --seed 3 paths.trace >other
	[[ $(jq .speedup again) != "$(jq .speedup other)" ]] || fail "the seed changed nothing"
}

test_each_option_of_the_machine_has_its_effect() {
	local option results=()

	record_paths
	record_paths other.trace 200
	for option in "" "--cpus 2" "--predictions 3" "--actions single" "--cost 9" "--penalty 5" \
		"--load 80" "--reward total" "--reward discounted" "--reward costed" \
		"--reward costed --others 1" "--grammar other.trace"; do
		# shellcheck disable=SC2086
		results+=("$(corelend sim "${QUICK[@]}" --json --policy random $option paths.trace |
			jq -c '.policies[0] | [.speedup, .reward]')")
	done
	expect_equal "$(printf '%s\n' "${results[@]}" | sort -u | wc -l)" 12
	corelend sim "${QUICK[@]}" --json --cpus 1 --policy learner,gain --threshold 3 paths.trace >alone
	expect_json alone '.speedup == 1 and .policies[1].threshold == 3'
}

test_the_table_and_the_curves() {
	record_paths
	expect_match "$(corelend sim "${QUICK[@]}" --seeds 2 --policy learner,never paths.trace)" \
		'Simulated on 16 processors.*SPEED-UP.*learner +[0-9.]+.*never +1.000 '
	corelend sim "${QUICK[@]}" --svg --policy learner,paper,random paths.trace >curves.svg
	expect_equal "$(grep -c "<polyline points='[0-9]" curves.svg)" 6
	expect_equal "$(grep -ci 'nan\|inf' curves.svg)" 0
}

test_calls_give_the_speed_up_to_expect() {
	corelend trace record -o free.trace -- anneal 100 30000 >/dev/null
	corelend sim --json --cpus 4 --policy all free.trace >free
	expect_json free '.kind == "calls" and .speedup > 1.5 and .speedup < 4'
	expect_json free '[.outlook[].cpus] == [2, 4, 16, 64] and .outlook[1].speedup == .speedup'
	expect_json free '.policies[-1].policy == "oracle" and .policies[-1].speedup > .speedup'
	expect_match "$(corelend sim free.trace)" 'simulated.*64 cores +[0-9.]+'
	expect_equal "$(corelend sim --svg free.trace | grep -c '<circle')" 16

	corelend trace record -o chain.trace -- chain 50 100000 >/dev/null
	corelend sim --json chain.trace >dependent
	expect_json dependent '.speedup < 1 and .policies[0].committed == 0'
}

test_bad_input_is_refused_in_one_line() {
	record_paths
	corelend trace record -o calls.trace -- chain 20 100 >/dev/null
	head -c 60 paths.trace >short.trace
	echo text >foreign
	refused 2 'takes one trace'
	refused 2 'takes one trace' paths.trace paths.trace
	refused 2 "no policy is named 'lerner' .did you mean 'learner'" --policy lerner paths.trace
	refused 2 'cpus takes a whole number from 1 to 1024' --cpus 0 paths.trace
	refused 2 'predictions takes a whole number from 1 to 32' --predictions 33 paths.trace
	refused 2 'load takes a percentage' --load 100 paths.trace
	refused 2 'others takes a number from 0 to 1' --others nan paths.trace
	refused 2 'discount must be below 1' --discount 1 paths.trace
	refused 2 'svg cannot be used with --json' --svg --json paths.trace
	refused 1 'missing: No such file' missing
	refused 1 '^corelend: short.trace: ' short.trace
	refused 1 '^corelend: foreign: ' --grammar foreign paths.trace
	refused 1 'at most half' --portion 1000000 paths.trace
	refused 1 'calls cannot predict' --grammar calls.trace paths.trace
	refused 1 'cost is for a trace of paths' --cost 3 calls.trace
	refused 1 "'paper' needs a trace of paths" --policy paper calls.trace
}

run_tests

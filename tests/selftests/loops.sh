#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The system agent lends a CPU to the loops of an ordinary user's program, which never joins.
# shellcheck source=tests/selftests/system.bash
source "$(dirname "$0")/system.bash"

# Sets $runner.
find_runner() {
	local children

	read -ra children <"/proc/$agent/task/$agent/children" || true
	for runner in "${children[@]}"; do
		! reads "/proc/$runner/comm" corelend-loops || return 0
	done
	return 1
}

test_a_runner_has_the_users_privileges_and_ends_with_the_run() {
	local lines run

	load_module
	start_agent
	# It looks for the file seldom, so that it computes in user mode even on the debug kernel.
	"${AS_USER[@]}" corelend run --quiet -- \
		awk 'BEGIN { while ((getline <"end") < 0) for (step = 0; step < 100000; step++); }' &
	run=$!
	eventually find_runner
	mapfile -t lines <"/proc/$runner/status"
	expect_match "${lines[*]}" 'Uid:(.1000){4} Gid:(.1000){4} .*CapPrm:.0{16} '
	expect_equal "$(ls "$MODULE/clients")" ''
	: >end
	wait $run
	eventually has_ended "$runner"
	kill "$agent"
	wait "$agent"
	expect_nothing_left
}

run_tests "$@"

#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What an ordinary user sees of a system agent, here one on a dry run.
# shellcheck source=tests/selftests/system.bash
source "$(dirname "$0")/system.bash"

has_counted() {
	reads "$client/reason" 'dry run: .*threads=2.*' && [[ -s occupancy.out ]]
}

test_an_agent_on_a_dry_run_is_seen_to_change_nothing() {
	load_module
	rm -f $SOCKET
	corelend-agent --dry-run &
	agent=$!
	eventually test -S $SOCKET
	expect_match "$("${AS_USER[@]}" corelend doctor)" \
		"ok +kernel .*ok +module .*ok +bpf .*limited +agent +the system agent, process $agent, is on a dry run"
	start_program occupancy '--set threads=2 --set backend=norec --set placement=compact' \
		--threads 6 "${LONG_NAPS[@]}" "${FOR_EVER[@]}"
	eventually has_counted
	eventually grep -qx 'inside 6' occupancy.out
	expect_file "$client/backend" tinystm
	masks_are "$pid" 0-3
	expect_match "$("${AS_USER[@]}" corelend top)" "\(kernel, dry run\), 1 client.* $pid occupancy +tinystm threads=all"
	# Another user sees the agent, and nothing of the program.
	setpriv --reuid=1001 --regid=1001 --clear-groups sh -c "corelend top; corelend explain $pid" \
		>others 2>&1 || true
	expect_match "$(<others)" '0 clients.*is not being tuned, or belongs to another user'
	stop_program
	kill_agent
}

run_tests

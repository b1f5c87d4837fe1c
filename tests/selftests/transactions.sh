#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The whole loop for unmodified transactional programs, run by an ordinary user.
# shellcheck source=tests/selftests/system.bash
source "$(dirname "$0")/system.bash"

mapped_commits() {
	bpftool --json map dump pinned /sys/fs/bpf/corelend/tasks |
		jq "[.[].formatted | select(.key.pid == $pid).value.counts.commits] | add // 0"
}

mapped_commits_exceed() {
	(($(mapped_commits) > $1))
}

start_limited_program() {
	load_module
	start_agent
	start_program occupancy "$HOLD" --threads 6 "${LONG_NAPS[@]}" "${FOR_EVER[@]}"
	eventually is_limited
}

is_limited() {
	reads "$client/threads" 2 && inside_is 2 && masks_are "$pid" "$UP_TO_TWO"
}

is_unlimited() {
	inside_is 6 && masks_are "$pid" 0-3
}

test_counters_and_decisions_can_be_watched() {
	start_limited_program
	eventually mapped_commits_exceed 0
	eventually mapped_commits_exceed "$(mapped_commits)"
	# Its threads would take most of the emulator's time from the commands below.
	kill -STOP "$pid"
	bpftool --json map dump pinned /sys/fs/bpf/corelend/decisions >decisions
	expect_json decisions ".[].formatted | .key == $pid and .value.decision.knobs.threads == 2"
	bpftool --json map dump pinned /sys/fs/bpf/corelend/cpus >cpus
	expect_json cpus '[.[].formatted.value | select(.idle_ns > 0)] | length == 4'

	expect_equal "$("${AS_USER[@]}" cat "$client/backend")" norec
	expect_file "$client/placement" compact
	reads "$client/commits" '[1-9][0-9]*'
	reads "$client/reason" '.+'
	"${AS_USER[@]}" corelend status --json >reply
	expect_json reply ".agent.platform == \"kernel\" and .clients[0].pid == $pid"

	stop_program
	eventually test ! -e "$client"
	expect_equal "$(mapped_commits)" 0
}

test_a_killed_agent_lifts_the_limit_and_restores_masks() {
	start_limited_program
	kill_agent
	expect_file $MODULE/agent none
	[[ ! -e $client ]]
	eventually is_unlimited
	rmmod corelend
	stop_program
}

test_a_stalled_agent_loses_its_decisions_and_makes_them_again() {
	start_limited_program
	kill -STOP "$agent"
	eventually reads "$client/reason" 'withdrawn: the agent stalled'
	eventually is_unlimited
	expect_file "$client/backend" tinystm
	expect_file "$client/threads" 6
	kill -CONT "$agent"
	eventually is_limited
	stop_program
}

test_roots_run_reaches_a_program_that_drops_its_privileges() {
	load_module
	start_agent
	corelend run --report report.json -- "${AS_USER[@]}" "$BUILD/workloads/bank" --threads 1 \
		--operations 1000
	expect_json report.json '.platform == "kernel" and .clients[0].uid == 1000'
}

test_the_tuner_runs_trials() {
	load_module
	start_agent
	start_program bank '' --threads 2 "${FOR_EVER[@]}"
	eventually reads "$client/backend" 'lock|norec'
	stop_program
}

run_tests "$@"

#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The whole loop for a serial program, and both kinds of program outliving the agent. Emulation
# saves no time, so the policy would rightly learn to dispatch nothing: hence dispatch=always.
# shellcheck source=tests/selftests/system.bash
source "$(dirname "$0")/system.bash"

readonly REFERENCE=$BUILD/tests/selftests/plain
# shellcheck source=/dev/null
source "$REFERENCE/arguments"

# lent_cpus is read on both sides, since the agent may move a loan at any time.
workers_are_pinned() {
	local lent worker workers=()

	read -r lent <"$client/lent_cpus"
	read -ra workers <"/proc/$pid/task/$pid/children" || true
	[[ $lent =~ ^[0-3]$ ]] || return
	for worker in "${workers[@]}"; do
		masks_are "$worker" "$lent" && reads "$client/lent_cpus" "$lent" && return
	done 2>/dev/null
	return 1
}

# start_speculating 'OPTION...'
start_speculating() {
	# This script and the agent keep to one CPU, so that the others are idle on any host.
	taskset -pc 0 $BASHPID
	load_module
	start_agent
	start_program compress "--set dispatch=always --set workers=1 $1" "${COMPRESSION[@]}" tuned.gz
	eventually reads "$client/calls_committed" '[1-9][0-9]*'
	eventually workers_are_pinned
}

test_a_placed_program_still_uses_lent_cores() {
	start_speculating '--set placement=compact'
	eventually masks_are "$pid" '[0-3]'
	stop_program
}

test_both_programs_outlive_a_killed_agent() {
	local serial serial_runner

	start_speculating ''
	serial=$pid serial_runner=$runner
	reads "$client/calls_dispatched" '[1-9][0-9]*'
	expect_file "$client/dispatch" always
	masks_are "$serial" 0-3
	kill -STOP "$serial"

	start_program bank '--set threads=1 --set placement=compact' "${TRANSFERS[@]}"
	eventually masks_are "$pid" '[0-3]'
	kill -STOP "$pid"

	kill_agent
	eventually masks_are "$pid" 0-3
	masks_are "$serial" 0-3
	rmmod corelend
	kill -CONT "$serial" "$pid"
	wait "$serial_runner"
	wait "$runner"

	cmp "$REFERENCE/plain.gz" tuned.gz
	expect_file bank.out "$(<"$REFERENCE/bank.out")"
}

run_tests "$@"

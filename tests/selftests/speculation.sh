#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The whole loop for a serial program, and both kinds of program outliving the agent. Emulation
# saves no time, so the policy would rightly learn to dispatch nothing: hence dispatch=always.
# shellcheck source=tests/selftests/system.bash
source "$(dirname "$0")/system.bash"

# One host thread emulates the programs and this script, so however loaded the host is, these
# amounts of work last many times longer than the checks that must happen meanwhile.
readonly COMPRESSION=(--block 32768 input)
readonly INPUT_BYTES=8M
readonly TRANSFERS=(--threads 2 --operations 3000000)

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

test_both_programs_outlive_a_killed_agent() {
	local serial serial_runner

	head -c $INPUT_BYTES "$(command -v qemu-system-x86_64)" >input
	# This script and the agent keep to one CPU, so that the others are idle on any host.
	taskset -pc 0 $BASHPID
	load_module
	start_agent

	start_program compress '--set dispatch=always --set workers=1' "${COMPRESSION[@]}" tuned.gz
	serial=$pid serial_runner=$runner
	eventually reads "$client/calls_committed" '[1-9][0-9]*'
	eventually workers_are_pinned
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
	# "corelend run" stops when its program does.
	kill -CONT "$serial" "$pid" "$serial_runner" "$runner"
	wait "$serial_runner"
	wait "$runner"

	"$BUILD/workloads/compress" "${COMPRESSION[@]}" plain.gz
	cmp plain.gz tuned.gz
	expect_file bank.out "$("$BUILD/workloads/bank" "${TRANSFERS[@]}")"
}

run_tests "$@"

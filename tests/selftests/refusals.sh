#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# An agent that cannot start, or cannot tune a program, says why and what to do in one line.
# shellcheck source=tests/selftests/system.bash
source "$(dirname "$0")/system.bash"

test_no_module() {
	unload_module
	expect_refusal 'module is not loaded: .*insmod' corelend-agent
}

test_no_privileges() {
	load_module
	expect_refusal 'CAP_SYS_ADMIN.*: run the agent as root' "${AS_USER[@]}" corelend-agent
}

test_no_bpffs() {
	load_module
	expect_refusal 'bpffs is not mounted: .*mount -t bpf' \
		unshare --mount sh -c 'umount /sys/fs/bpf && exec corelend-agent'
	expect_file $MODULE/agent none
}

test_another_network_namespace() {
	load_module
	expect_refusal 'initial network namespace' unshare --net corelend-agent
}

test_an_agent_of_another_version() {
	load_module
	expect_refusal "module supports only version $(</sys/module/corelend/version) and this agent version 9999" \
		"$HELPERS/other-version/corelend-agent"
	expect_file $MODULE/agent none
}

test_a_runtime_of_another_version_runs_untuned() {
	load_module
	start_agent 2>log
	LD_LIBRARY_PATH=$HELPERS/other-version "${AS_USER[@]}" "$HELPERS/caller" &
	eventually grep -q "$!.*version 9999" log
	expect_match "$(<log)" "version $(</sys/module/corelend/version)[^0-9]"
	[[ ! -e $MODULE/clients/$! ]]
	kill -USR1 $!
	wait $!
}

# Whoever waits for sysfs and then runs a program must not miss the agent by its slow start.
test_the_lease_is_taken_once_the_program_is_attached() {
	load_module
	corelend-agent &
	until reads $MODULE/agent $!; do
		kill -0 $!
	done
	reads /sys/module/corelend/refcnt '[4-9]'
}

test_a_second_agent() {
	load_module
	start_agent
	expect_refusal "another agent .*: stop .*$MODULE/agent" corelend-agent
	expect_file $MODULE/agent "$agent"
	expect_match "$("${AS_USER[@]}" corelend status)" "agent: $agent \(kernel\)"

	kill -TERM "$agent"
	wait "$agent"
	[[ ! -e $SOCKET && ! -e /sys/fs/bpf/corelend ]]
	rmmod corelend
}

run_tests "$@"

#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Gang scheduling for an ordinary user, whose processes Yama protects, as it does on Ubuntu.
# shellcheck disable=SC2016
# shellcheck source=tests/selftests/system.bash
source "$(dirname "$0")/system.bash"

readonly SCOPE=/proc/sys/kernel/yama/ptrace_scope

# The debug kernel has no security modules.
set_scope() {
	is_debug_kernel || echo "$1" >$SCOPE
}

# Sets $tracer. Two stopped threads are a hold, since a sample stops only one.
one_is_held() {
	local pid tasks lines

	for pid in "${programs[@]}"; do
		tasks=("/proc/$pid"/task/*)
		reads "${tasks[0]}/stat" '.*\) t .*' || continue
		reads "${tasks[1]:-}/stat" '.*\) t .*' || continue
		mapfile -t lines <"/proc/$pid/status"
		[[ ${lines[*]} =~ TracerPid:[[:space:]]([1-9][0-9]*) ]] || continue
		tracer=${BASH_REMATCH[1]}
		return 0
	done
	return 1
}

# start_spinner NAME SCRIPT: the script runs $0, and writes its PID to NAME.pid.
start_spinner() {
	"${AS_USER[@]}" corelend run --quiet --report "$1.json" -- sh -c "$2" "$BUILD/tests/gang/$1" &
	runners+=($!)
}

# The static program takes the place of its run's child. The other has only the hook to serve it.
test_the_system_agent_holds_programs_as_their_user() {
	local lines

	load_module
	start_agent
	trap 'kill -KILL $(jobs -p) "${programs[@]}" 2>/dev/null || true; set_scope 0' EXIT
	set_scope 1
	mkfifo -m 666 go
	exec {go}<>go
	start_spinner barrier-static 'echo $$ >static.pid; read -r _ <go; exec taskset -c 0,1 $0'
	start_spinner barrier '(read -r _ <go; exec taskset -c 0,1 $0) & echo $! >dynamic.pid; wait'
	eventually test -s static.pid -a -s dynamic.pid
	programs=("$(<static.pid)" "$(<dynamic.pid)")
	printf '\n\n' >&"$go"
	eventually one_is_held
	mapfile -t lines <"/proc/$tracer/status"
	: >end
	wait "${runners[@]}"
	expect_match "${lines[*]}" 'Uid:(.1000){4} Gid:(.1000){4} .*CapPrm:.0{16} '
	expect_json <(cat barrier*.json) '[., inputs] | all(.platform == "kernel") and
		(map(.pools[] | select(.gang | startswith("took turns"))) | length == 2)'
	kill "$agent"
	wait "$agent"
	expect_nothing_left
}

run_tests "$@"

# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# For the guest's tests of programs that were started plainly, and that root names.

# shellcheck source=tests/selftests/system.bash
source "$(dirname "${BASH_SOURCE[0]}")/system.bash"

readonly SPINNERS=$BUILD/tests/gang
SPINNER_CPUS=2,3 SPINNER_GROUP=''

# start_plainly COMMAND...: into PID.out. Sets $pid. On Linux 6.1 a change of cpuset resets the
# mask, so the cgroup comes first.
start_plainly() {
	(
		[[ ! $SPINNER_GROUP ]] || echo 0 >"$SPINNER_GROUP/cgroup.procs"
		exec taskset -c "$SPINNER_CPUS" "$@" >"$BASHPID.out"
	) &
	pid=$!
	programs+=("$pid")
}

is_named() {
	reads "$MODULE/clients/$1/reason" '.*named by root.*'
}

is_no_client() {
	[[ ! -e $MODULE/clients/$1 ]]
}

# any_is_held PID...: the module's function is where one of their threads sleeps.
any_is_held() {
	local process file place

	for process; do
		for file in /proc/"$process"/task/*/wchan; do
			place=
			{ read -r place <"$file"; } 2>/dev/null || true
			[[ $place != sleep_while_held* ]] || return 0
		done
	done
	return 1
}

none_is_held() {
	! any_is_held "$@"
}

# Fails if a program does.
end_programs() {
	local program

	: >end
	for program in "${programs[@]}"; do
		wait "$program"
	done
	programs=()
}

stop_agent() {
	kill -TERM "$agent"
	wait "$agent"
	expect_nothing_left
}

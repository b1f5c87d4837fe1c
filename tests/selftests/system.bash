# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# For the guest's tests in shell: the module, the system agent, and an ordinary user's programs.
# Every process costs tens of milliseconds under emulation, so conditions use built-ins.

# shellcheck source=tests/tap.bash
source "$(dirname "${BASH_SOURCE[0]}")/../tap.bash"

readonly MODULE=/sys/kernel/corelend
readonly SOCKET=/run/corelend/agent.sock
readonly AS_USER=(setpriv --reuid=1000 --regid=1000 --clear-groups)

[[ -n ${CORELEND_KO:-} ]] || fail "run this test through tools/guest"

# For eventually(): starting the real one again and again would leave no core idle.
exec {silence}<> <(:)
sleep() {
	read -rt "$1" -u "$silence" || true
}

# reads FILE REGULAR_EXPRESSION
reads() {
	local line

	{ read -r line <"$1"; } 2>/dev/null && [[ $line =~ ^($2)$ ]]
}

# expect_file FILE TEXT
expect_file() {
	expect_equal "$(<"$1")" "$2"
}

has_ended() {
	[[ ! -e /proc/$1 ]]
}

# A test that failed may have left anything behind.
unload_module() {
	[[ ! -e $MODULE ]] || eventually rmmod corelend
}

load_module() {
	unload_module
	insmod "$CORELEND_KO"
	chmod 777 .
}

# Sets $agent.
start_agent() {
	rm -f $SOCKET
	corelend-agent &
	agent=$!
	eventually test -S $SOCKET
}

kill_agent() {
	kill -KILL "$agent"
	wait "$agent" 2>/dev/null || true
}

find_client() {
	local name

	for client in "$MODULE"/clients/*; do
		pid=${client##*/}
		{ read -r name <"/proc/$pid/comm"; } 2>/dev/null && [[ $name == "$1" ]] && return
	done
	return 1
}

# start_program NAME 'OPTION...' ARGUMENT...: runs a workload under "corelend run OPTION...", as
# an ordinary user, into NAME.out. Sets $runner, $pid and $client, its directory in sysfs.
start_program() {
	# shellcheck disable=SC2086
	taskset -c 0-3 "${AS_USER[@]}" corelend run $2 -- "$BUILD/workloads/$1" "${@:3}" >"$1.out" &
	runner=$!
	eventually find_client "$1"
}

stop_program() {
	kill -KILL "$pid"
	wait "$runner" 2>/dev/null || true
}

# masks_are PID REGULAR_EXPRESSION: of the list of CPUs that each of its threads may use.
masks_are() {
	local status lines pattern="Cpus_allowed_list:[[:space:]]($2) "

	for status in /proc/"$1"/task/*/status; do
		mapfile -t lines <"$status" && [[ ${lines[*]} =~ $pattern ]] || return
	done
}

# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# For the guest's tests in shell: the module, the system agent, and an ordinary user's programs.
# Every process costs tens of milliseconds under emulation, so conditions use built-ins.

# shellcheck source=tests/tap.bash
source "$(dirname "${BASH_SOURCE[0]}")/../tap.bash"

readonly MODULE=/sys/kernel/corelend
readonly SOCKET=/run/corelend/agent.sock
readonly PINS=/sys/fs/bpf/corelend TRACING=/sys/kernel/tracing
readonly HELPERS=$BUILD/tests/selftests
readonly AS_USER=(setpriv --reuid=1000 --regid=1000 --clear-groups)
readonly AS_STRANGER=(setpriv --reuid=1001 --regid=1001 --clear-groups)
# A test ends its programs long before this.
readonly FOR_EVER=(--seconds 10000)
# Under these, occupancy has exactly two threads in transactions at once.
readonly HOLD='--set threads=2 --set backend=norec --set placement=compact'
# Short naps would have occupancy take most of the emulator's time from the test's commands.
readonly LONG_NAPS=(--nap 20000)
# Matches a list of one CPU or two.
readonly UP_TO_TWO='[0-9]+|[0-9]+,[0-9]+|0-1|1-2|2-3|3-4|4-5|5-6|6-7|8-9|10-11|12-13'
readonly FULL=${CORELEND_TEST_FULL:+1}

# How start_program() runs a program.
PROGRAM_CPUS=0-3 OWNER=1000 RUN_UNDER=()
runners=() programs=()

is_debug_kernel() {
	[[ $(</proc/sys/kernel/osrelease) == *-debug ]]
}

# Its checkers make it ten times slower.
! is_debug_kernel || PATIENCE_SECONDS=${PATIENCE_SECONDS:-300}

# As tap.bash's, with the state of every client and program.
fail() {
	local program

	echo "$*" >&2
	for program in "${programs[@]}"; do
		grep -hsE '^(Name|Cpus_allowed_list):' "/proc/$program"/task/*/status |
			cut -f2 | xargs echo "masks of $program:" >&2
	done
	grep -s . $MODULE/clients/*/{threads,cpus,lent_cpus,reason} | cut -d/ -f6- >&2 || true
	cat $MODULE/tasks >&2 2>/dev/null || true
	tail -vn 1 ./*.out >&2 2>/dev/null || true
	exit 1
}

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

# is_listed PID REGULAR_EXPRESSION: of the rest of its row in the file "tasks".
is_listed() {
	local rows row

	mapfile -t rows <$MODULE/tasks
	for row in "${rows[@]}"; do
		[[ ! $row =~ ^$1\ $2$ ]] || return 0
	done
	return 1
}

# expect_file FILE TEXT
expect_file() {
	expect_equal "$(<"$1")" "$2"
}

# expect_refusal REGULAR_EXPRESSION COMMAND...
expect_refusal() {
	local lines

	! "${@:2}" 2>errors || fail "succeeded: ${*:2}"
	mapfile -t lines <errors
	expect_equal "${#lines[@]}" 1
	expect_match "${lines[0]}" "$1"
}

seed_choices() {
	RANDOM=${CORELEND_TEST_SEED:-0}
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

# trace_event NAME: one of the module's, into $TRACING/trace.
trace_event() {
	[[ -e $TRACING/trace ]] || mount -t tracefs tracefs $TRACING
	echo 1 >"$TRACING/events/corelend/$1/enable"
}

# start_agent [OPTION...]: sets $agent.
# shellcheck disable=SC2120
start_agent() {
	rm -f $SOCKET
	corelend-agent "$@" &
	agent=$!
	eventually test -S $SOCKET
}

# Fails if it had ended by itself.
kill_agent() {
	local status=0

	kill -KILL "$agent"
	wait "$agent" 2>/dev/null || status=$?
	expect_equal $status $((128 + 9))
	# A helper that it was just starting has its socket for a moment longer.
	eventually reads $MODULE/agent none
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
	local path

	for path in {"$PWD","$HELPERS","$BUILD/workloads"}/"$1"; do
		[[ ! -x $path ]] || break
	done
	# shellcheck disable=SC2086
	taskset -c "$PROGRAM_CPUS" "${RUN_UNDER[@]}" setpriv --reuid=$OWNER --regid=$OWNER \
		--clear-groups corelend run --quiet $2 -- "$path" "${@:3}" >"$1.out" &
	runner=$!
	eventually find_client "$1"
	runners+=("$runner") programs+=("$pid")
}

# Has each program that was started check its result, and fails if one is wrong.
finish_programs() {
	kill -USR1 "${programs[@]}"
	for runner in "${runners[@]}"; do
		wait "$runner"
	done
	runners=() programs=()
}

# start_competitor CGROUP CPU MILLISECONDS: see load.c.
start_competitor() {
	# shellcheck disable=SC2016
	sh -c 'echo 0 >"$0/cgroup.procs" && exec taskset -c "$@"' "$1" "$2" "$HELPERS/load" compete "$3" <&0 &
}

stop_program() {
	kill -KILL "$pid"
	wait "$runner" 2>/dev/null || true
}

# inside_is N: the latest count, by the program itself, of threads in transactions at once.
inside_is() {
	local lines

	mapfile -t lines <occupancy.out
	((${#lines[@]})) && [[ ${lines[-1]} == "inside $1" ]]
}

# bits_of CPU_LIST: sets $bits.
bits_of() {
	local range

	bits=0
	for range in ${1//,/ }; do
		bits=$((bits | (2 << ${range#*-}) - (1 << ${range%-*})))
	done
}

# mask_of TID: sets $bits, unless the thread has ended.
mask_of() {
	local lines

	{ mapfile -t lines <"/proc/$1/status"; } 2>/dev/null &&
		[[ ${lines[*]} =~ Cpus_allowed_list:[[:space:]]([-,0-9]+) ]] &&
		bits_of "${BASH_REMATCH[1]}"
}

no_process_is_left() {
	local path name

	for path in /proc/[0-9]*/comm; do
		{ read -r name <"$path"; } 2>/dev/null && [[ $name == corelend* ]] && return 1
	done
	return 0
}

no_page_is_pinned() {
	local lines

	: "$(</proc/sys/vm/stat_refresh)"
	mapfile -t lines </proc/vmstat
	[[ ${lines[*]} =~ nr_foll_pin_acquired\ ([0-9]+)\ nr_foll_pin_released\ ([0-9]+) ]] &&
		((BASH_REMATCH[1] == BASH_REMATCH[2]))
}

# Once the agent and the programs have ended. An attached BPF program would make rmmod fail.
expect_nothing_left() {
	eventually no_process_is_left
	expect_file $MODULE/agent none
	expect_equal "$(echo $MODULE/clients/*)" "$MODULE/clients/*"
	no_page_is_pinned
	rmmod corelend
}

# masks_are PID REGULAR_EXPRESSION: of the list of CPUs that each of its threads may use.
masks_are() {
	local status lines pattern="Cpus_allowed_list:[[:space:]]($2) "

	for status in /proc/"$1"/task/*/status; do
		mapfile -t lines <"$status" && [[ ${lines[*]} =~ $pattern ]] || return
	done
}

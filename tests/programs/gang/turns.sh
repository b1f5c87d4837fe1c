#!/bin/bash
# SPDX-License-Identifier: MIT
# Gang scheduling of programs that have no runtime. Every run is kept to two CPUs, which one team
# of two threads fills.
# shellcheck disable=SC2016
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"

PATH=$BUILD/tests/gang:$PATH
TWO_CPUS=$(awk -F '[\t,]' '/^Cpus_allowed_list/ {
	for (field = 2; field <= NF; field++)
		for (cpu = $field + 0; cpu <= substr($field, index($field, "-") + 1) + 0; cpu++)
			print cpu
}' /proc/self/status | head -n 2 | paste -sd,)
HELD='[.pools[] | select(.turns > 0 and .held_ms > 0)]'

# tuned NAME [OPTION]... -- COMMAND...: the report is NAME.json.
tuned() {
	[[ $TWO_CPUS == *,* ]] || skip 'needs two CPUs'
	exec taskset -c "$TWO_CPUS" corelend run --quiet --report "$1.json" "${@:2}"
}

# start 'COMMAND'...: all at once in one run, the Nth into outN. Sets $runner and $programs.
start() {
	local number

	trap 'touch end; kill -CONT ${agent:-} ${programs[*]} 2>/dev/null || true; wait' EXIT
	# shellcheck disable=SC2086
	tuned report ${OPTIONS:-} -- bash -c 'for command; do
			((++number)); $command >out$number 2>&1 & echo $! >>pids
		done
		for pid in $(<pids); do wait $pid || exit; done' - "$@" &
	runner=$!
	for ((number = 1; number <= $#; number++)); do
		eventually test -e out$number
	done
	eventually has_lines pids $#
	mapfile -t programs <pids
}

finish() {
	touch end
	wait "$runner" || fail "the run failed: $(cat out*)"
}

has_lines() {
	[[ -e $1 && $(wc -l <"$1") == "$2" ]]
}

# states_are PID LETTERS: one for each thread. It starts no process, so that it is quick.
states_are() {
	local file state states=

	for file in "/proc/$1"/task/*/stat; do
		read -r _ _ state _ <"$file" && states+=$state
	done
	[[ $states == "$2" ]]
}

# Sets $held and $tracer. Two stopped threads are a hold, since a sample stops only one.
one_is_held() {
	for held in "${programs[@]}"; do
		states_are "$held" tt || continue
		tracer=$(awk '/^TracerPid/ { print $2 }' "/proc/$held/status")
		((tracer)) && return
	done
	return 1
}

none_is_attached() {
	for pid in "${programs[@]}"; do
		! grep -q '^TracerPid:.[1-9]' "/proc/$pid"/task/*/status || return
	done
}

has_ended() {
	[[ ! -e /proc/$1 ]] || states_are "$1" Z
}

# Sets $agent too.
start_turns() {
	[[ ! -S /run/corelend/agent.sock ]] || skip 'a system agent is running'
	start 'barrier pause' 'barrier pause'
	eventually one_is_held
	agent=$(awk '/^PPid/ { print $2 }' "/proc/$tracer/status")
}

test_spinning_programs_take_turns_and_compute_the_same() {
	local expected

	expected=$(barrier pause 6000)
	start 'barrier pause 6000' 'barrier plain 6000' 'barrier-static plain 6000'
	wait "$runner"
	expect_equal "$(sort -u out?)" "$expected"
	expect_json report.json "$HELD"' | length == 3 and all(.runtime == "unknown" and .threads == 2
		and .action == null and (.gang | startswith("took turns"))
		and (.name as $name | .library | endswith("/" + $name)))'
	expect_json report.json '[.pools[].spin_ms] | add > 0'
}

test_so_do_those_of_concurrent_runs() {
	tuned one -- barrier-static pause 8000 >out1 &
	(tuned other -- barrier-static pause 8000 >out2)
	wait $!
	cmp out1 out2
	expect_json one.json "$HELD | length == 1"
	expect_json other.json "$HELD | length == 1"
}

test_a_run_that_says_no_is_left_alone_even_inside_another() {
	start 'barrier pause' 'barrier pause' \
		'corelend run --quiet --report off.json --set gang=off -- barrier plain' \
		'corelend run --quiet --report dry.json --dry-run -- barrier plain'
	eventually one_is_held
	sleep 0.3
	finish
	expect_json report.json '[.pools[].pid] | sort == (['"${programs[0]}, ${programs[1]}"'] | sort)'
	expect_json off.json '.pools == []'
	expect_json dry.json '.pools == []'
}

test_programs_that_compute_are_never_held() {
	start 'barrier none' 'barrier none' 'barrier pause' 'barrier pause'
	eventually one_is_held
	sleep 0.3
	finish
	expect_json report.json '[.pools[].pid] | sort == (['"${programs[2]}, ${programs[3]}"'] | sort)'
}

# The helper thread never sleeps, so only a stop would count as a voluntary switch.
test_a_thread_with_its_own_filter_is_never_stopped() {
	local helper before

	start 'barrier filtered' 'barrier pause' 'barrier pause'
	eventually states_are "${programs[0]}" RR
	helper=$(find "/proc/${programs[0]}/task" -mindepth 1 -maxdepth 1 ! -name "${programs[0]}")
	before=$(grep ^voluntary "$helper/status")
	eventually one_is_held
	sleep 0.3
	expect_equal "$(grep ^voluntary "$helper/status")" "$before"
	finish
	expect_json report.json ".pools[] | select(.pid == ${programs[0]}) |
		.turns == 0 and .spin_ms == null and (.gang | test(\"seccomp filter\"))"
}

test_programs_that_spin_for_each_other_are_let_run() {
	start 'barrier pair'
	sleep 1
	finish
	expect_json report.json '.pools | length == 2 and all(.gang | test("no gain"))'
}

test_a_producer_and_its_consumer_both_finish() {
	tuned report -- sh -c 'barrier produce 2>sent | (mkdir apart; cd apart; barrier consume)' >got &
	sleep 0.5
	touch end
	wait $!
	cmp sent got
	expect_json report.json '.pools | length == 2'
}

test_no_call_is_interrupted_and_no_signal_is_lost() {
	start 'calls wait' 'calls wait' 'calls signal' 'calls exec'
	sleep 1.5
	finish
	expect_equal "$(sort -u out?)" right
	expect_json report.json "$HELD | length >= 2"
}

test_no_transfer_is_cut_short() {
	start 'calls transfer' 'calls transfer' 'calls transfer'
	sleep 1.5
	finish
	expect_equal "$(sort -u out?)" right
	expect_json report.json '.pools | length >= 2'
}

test_the_parent_sees_real_stops_and_no_others() {
	local parents

	start "parent $BUILD/tests/gang/barrier" "parent $BUILD/tests/gang/barrier"
	parents=$(paste -sd, pids)
	eventually sh -c "[ \$(pgrep -c -P $parents) = 2 ]"
	mapfile -t programs < <(pgrep -P "$parents")
	eventually one_is_held
	kill -STOP "$held"
	eventually states_are "$held" TT
	eventually grep -q stopped out1 out2
	kill -CONT "$held"
	eventually grep -q continued out1 out2
	eventually one_is_held
	finish
	expect_equal "$(grep -hvE '^[0-9a-f]{16}$' out1 out2 | xargs)" "stopped $(kill -l STOP) continued"
}

test_a_held_program_can_be_killed() {
	local status=0

	start_turns
	kill -TERM "$held"
	eventually has_ended "$held"
	touch end
	wait "$runner" || status=$?
	expect_equal $status $((128 + 15))
}

test_nothing_stays_held_when_the_agent_is_killed() {
	start_turns
	kill -KILL "$agent"
	eventually has_ended "$tracer"
	none_is_attached
	finish
}

test_nothing_stays_held_when_the_agent_is_stopped() {
	start_turns
	kill -STOP "$agent"
	eventually has_ended "$tracer"
	none_is_attached
	kill -CONT "$agent"
	eventually one_is_held
	finish
}

test_a_tracer_that_is_stopped_dies_and_is_replaced() {
	local first

	start_turns
	first=$tracer
	kill -STOP "$first"
	eventually has_ended "$first"
	for pid in "${programs[@]}"; do
		! grep -qx "TracerPid:.$first" "/proc/$pid"/task/*/status || fail "$pid is still held"
	done
	eventually one_is_held
	finish
}

test_nothing_stays_held_when_the_tracer_is_killed() {
	start_turns
	kill -STOP "$agent"
	kill -KILL "$tracer"
	eventually none_is_attached
	kill -CONT "$agent"
	finish
}

run_tests "$@"

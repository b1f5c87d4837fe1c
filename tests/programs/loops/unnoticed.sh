#!/bin/bash
# SPDX-License-Identifier: MIT
# A program cannot tell that its loops are speculated. The scenes are in scenes.cc.
# CORELEND_TEST_ROUNDS is how often each of corelend's processes is killed, and stopped.
# shellcheck source=tests/programs/loops/loops.bash
. "$(dirname "$0")/loops.bash"

SCENES=$FIXTURES/scenes

left_alone() {
	run_plainly "$@"
	reports "$GAINED | not" "$@" || fail "iterations committed in: $*"
}

on_another_stack() {
	run_plainly "$SCENES" "$1"
	eventually reports 'any(.speculation.loops[]; .outcome == "other_stack")' "$SCENES" "$1"
}

test_nothing_changes_in_the_process() { speculated process; }
test_all_signals_blocked() { speculated blocked; }
test_all_signals_handled() { speculated handled; }
test_no_call_is_interrupted() { speculated waits; }
test_fork() { speculated forks; }
test_exec() { speculated execs; }
test_exit() { STATUS=7 speculated exits; }
test_abort() { STATUS=134 speculated aborts; }
test_exception() { speculated throws; }
test_longjmp() { speculated jumps; }
test_backtrace() { speculated backtraces; }
test_backtrace_from_a_timer() { speculated sampled_backtraces; }
test_stack_carved_from_the_main_stack() { on_another_stack carved_stack; }
test_loop_in_a_signal_handler() { on_another_stack in_handler; }
test_file_written_under_a_private_mapping() { speculated private_file; }
test_shared_memory_changed_by_another_process() { speculated shared_memory; }
test_protection_key() { speculated protection_key; }
test_clocks_never_go_back() { speculated clocks; }
test_library_replaced() { speculated libraries "$FIXTURES"/rows-{23,31,23}.so; }
test_traced_process() { left_alone "$SCENES" traced; }
test_static_program() { left_alone "$FIXTURES/static"; }

test_seccomp() {
	local way

	for way in libc raw; do
		left_alone "$SCENES" filter_before $way
		speculated filter_between $way
		speculated filter_within $way
	done
}

test_turned_off() {
	SETTINGS+=(--set loops=off)
	left_alone "$SCENES" plain
}

test_report_names_a_gaining_loop() {
	local line

	# A compiler may attribute the loop to any line of its body.
	line=$(grep -n 'row < ROWS' "$SOURCE/tests/programs/loops/rows.c" | cut -d : -f 1)
	speculated plain
	expect_json report.json ".speculation | .dispatched >= .committed and any(.loops[];
		.committed > 0 and .function == \"run_rows\" and
		(.source | capture(\"rows[.]c:(?<line>[0-9]+)$\").line | tonumber - $line | . >= 0 and . < 11))"
}

test_report_names_the_variable_of_a_dependence() {
	run_plainly "$SCENES" dependent
	eventually reports 'any(.speculation.loops[]?;
		.function == "run_rows" and .committed == 0 and (.reason | test("last_result")))' \
		"$SCENES" dependent
}

# child PID NAME: sets $found to the ID of one. It starts no process, which would take the lent core.
child() {
	local children name

	read -ra children 2>/dev/null <"/proc/$1/task/$1/children" || true
	for found in "${children[@]}"; do
		read -r name 2>/dev/null <"/proc/$found/comm" && [[ $name == "$2" ]] && return
	done
	return 1
}

# signal_one SIGNAL NAME: once $agent has a worker, signals that process and sets $victim.
signal_one() {
	local found runner

	sleep 0.1
	child "$agent" corelend-loops && runner=$found && child "$runner" corelend-worker || return
	case $2 in
	agent) victim=$agent ;;
	corelend-loops) victim=$runner ;;
	*) victim=$found ;;
	esac
	kill "-$1" "$victim"
}

# survives SIGNAL NAME
survives() {
	local agent found victim program finished=0

	rm -f stop tuned
	corelend run "${SETTINGS[@]}" -- "$SCENES" until_stopped >tuned &
	program=$!
	eventually child $program scenes
	agent=$(corelend status --json | jq -e .agent.pid)
	eventually signal_one "$@"
	touch stop
	# The program must finish while the victim is still stopped.
	(eventually test -s tuned) && finished=1
	[[ $1 != STOP ]] || kill -CONT "$victim" 2>/dev/null || true
	((finished)) || fail "the program did not finish after SIG$1 to $2"
	wait $program
	diff plain tuned
}

survives_all() {
	local round

	touch stop
	"$SCENES" until_stopped >plain
	for ((round = 0; round < ${CORELEND_TEST_ROUNDS:-3}; round++)); do
		survives KILL "$1"
		survives STOP "$1"
	done
}

test_a_worker_does_not_outlive_a_runner_that_died_as_it_started() {
	local worker=$BUILD/lib/corelend/corelend-worker

	expect_equal "$("$FIXTURES/start_worker" "$worker")" answered
	expect_equal "$("$FIXTURES/start_worker" "$worker" orphan)" exited
}

test_agent_killed_or_stopped() { survives_all agent; }
test_runner_killed_or_stopped() { survives_all corelend-loops; }
test_worker_killed_or_stopped() { survives_all corelend-worker; }

run_tests "$@"

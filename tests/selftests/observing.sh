#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What the system agent sees of programs that know nothing of it, and the end of a loan.
# shellcheck disable=SC2016
# shellcheck source=tests/selftests/system.bash
source "$(dirname "$0")/system.bash"

readonly BARRIER=$BUILD/tests/gang/barrier GROUP=/sys/fs/cgroup/observed

end_system() {
	# shellcheck disable=SC2046
	kill $(jobs -p)
	wait
	expect_file $MODULE/tasks ''
	expect_nothing_left
}

test_states_are_told_apart_and_shown_to_their_owners() {
	local spinner computer limited helper

	load_module
	printf '%s\n' '[metrics]' "file = $PWD/metrics.prom" 'period = 1' 'programs = yes' >agent.conf
	start_agent --config agent.conf
	echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
	mkdir -p $GROUP
	echo 10000 100000 >$GROUP/cpu.max
	taskset -c 1 "${AS_USER[@]}" "$BARRIER" plain &
	spinner=$!
	taskset -c 1 "${AS_STRANGER[@]}" "$BARRIER" none &
	computer=$!
	sh -c "echo 0 >$GROUP/cgroup.procs && exec taskset -c 2 sha256sum /dev/zero" &
	limited=$!
	eventually is_listed $spinner '1000 2 [0-9]+ [0-9]+ [1-9][0-9]* starved,spinning attach barrier'
	eventually is_listed $computer '1001 2 [0-9]+ [1-9][0-9]* 0 starved none barrier'
	eventually is_listed $limited '0 1 [0-9]+ [0-9]+ 0 throttled none sha256sum'
	kill $limited
	expect_refusal 'Permission denied' "${AS_USER[@]}" cat $MODULE/tasks

	"${AS_USER[@]}" sh -c 'corelend status; corelend top; corelend status --json' >own
	expect_match "$(<own)" "process: $spinner \(barrier\).*state: starved, spinning.*attach.$spinner"
	expect_match "$(<own)" " $spinner barrier( +[0-9]+){3} starved, spinning .*\"hot_address\": null"
	[[ ! $(<own) =~ \"uid\":\ (0|1001), ]] || fail "it sees others: $(<own)"
	expect_match "$(corelend watch --count 1 --interval 0.01 $spinner)" 'state: starved, spinning'
	eventually grep -q "^corelend_process_info{pid=\"$spinner\".*spinning\",action=\"attach\"} 1" metrics.prom
	expect_match "$(<metrics.prom)" 'processes\{state="spinning"\} 1.*idle_seconds_total\{cpu="3"\} [1-9]'

	read -r helper _ <"/proc/$agent/task/$agent/children" || true
	expect_file "/proc/$helper/comm" corelend-spin
	expect_match "$(<"/proc/$helper/status")" 'Uid:(.65534){4}.*CapPrm:.0{16}.*Seccomp:.2'
	end_system
	rmdir $GROUP
}

# idle_time_passes NANOSECONDS: on CPU 3. Sets $idle_ns.
idle_time_passes() {
	[[ $(bpftool map lookup pinned $PINS/cpus key 3 0 0 0) =~ \"idle_ns\":\ ([0-9]+) ]] &&
		idle_ns=${BASH_REMATCH[1]} && ((idle_ns > $1))
}

test_idle_time_is_kept_while_the_agent_does_nothing() {
	taskset -pc 0 $BASHPID
	load_module
	start_agent
	kill -STOP "$agent"
	eventually idle_time_passes 0
	eventually idle_time_passes "$idle_ns"
	kill -CONT "$agent"
	end_system
}

test_a_name_stays_one_line_and_exec_starts_afresh() {
	load_module
	start_agent
	bash -c 'printf "a b\e\xff\n" >/proc/$$/comm; until [[ -e go ]]; do :; done; exec "$0"' "$BARRIER" &
	eventually is_listed $! '.* 0 [-a-z]+ none a b\\x1b\\xff\\x0a'
	: >go
	eventually is_listed $! '.*spinning [a-z]+ barrier'
	kill $!
	eventually is_unlisted $!
	end_system
}

is_unlisted() {
	! is_listed "$1" '.*'
}

# The bursts take far less of a CPU than the agent would tolerate by its own measure.
test_other_work_in_another_cgroup_ends_a_loan() {
	taskset -pc 0 $BASHPID
	load_module
	start_agent
	mkdir -p $GROUP
	trace_event corelend_wanted
	PROGRAM_CPUS=2-3 start_program load '--set dispatch=always' borrow
	eventually reads "$client/calls_committed" '[1-9][0-9]*'
	for cpu in 2 3; do
		start_competitor $GROUP $cpu 15 < <(while sleep 0.4; do echo; done) >/dev/null
	done
	eventually grep -q 'corelend_wanted: cpu=[23]' $TRACING/trace
	eventually reads "$client/reason" '.*other work wants the CPU.*'
	echo 0 >$TRACING/events/corelend/corelend_wanted/enable
	stop_program
	end_system
	rmdir $GROUP
}

run_tests "$@"

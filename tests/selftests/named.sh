#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Programs that were started plainly, and that root names as they run.
# shellcheck source=tests/selftests/named.bash
source "$(dirname "$0")/named.bash"

readonly CGROUPS=/sys/fs/cgroup

is_owned_by() {
	[[ $(stat -c %u "$MODULE/clients/$1/reason" 2>/dev/null) == "$2" ]]
}

# has_lines FILE COUNT
has_lines() {
	mapfile -t lines <"$1" && ((${#lines[@]} == $2))
}

test_named_programs_take_turns_and_notice_nothing() {
	local first second bystander child

	load_module
	start_agent
	start_plainly "${AS_USER[@]}" "$SPINNERS/parent" "$SPINNERS/calls" wait 2>stops
	first=$pid
	start_plainly "${AS_STRANGER[@]}" "$SPINNERS/barrier-static" pause
	second=$pid
	SPINNER_CPUS=1 start_plainly "$SPINNERS/barrier" pause
	bystander=$pid
	eventually is_listed "$second" '.*spinning attach.*'
	is_no_client "$second"

	corelend attach "$first" "$second"
	eventually grep -q . "/proc/$first/task/$first/children"
	child=$(<"/proc/$first/task/$first/children") && child=${child% }
	eventually any_is_held "$child"
	eventually any_is_held "$second"
	"${AS_STRANGER[@]}" corelend status --json >reply
	expect_json reply "[.clients[] | .pid, .named.by, .named.tsx_aborts] ==
		[$second, \"process $second\", null]"
	is_no_client "$bystander"
	expect_refusal "only as part of process $first" corelend detach "$child"

	corelend detach "$first" "$second"
	is_no_client "$child"
	is_no_client "$second"
	eventually none_is_held "$child" "$second"
	end_programs
	expect_file "$first.out" right
	expect_file stops ''
	stop_agent
}

# move_to_cgroup PID CGROUP: on Linux 6.1 a move to another cpuset also resets the masks.
move_to_cgroup() {
	local cpus

	cpus=$(awk '/^Cpus_allowed_list/ { print $2 }' "/proc/$1/status")
	echo "$1" >"$2/cgroup.procs"
	taskset --all-tasks --cpu-list --pid "$cpus" "$1" >/dev/null
}

test_a_name_follows_fork_exec_users_and_cgroups() {
	local inside=$CGROUPS/batch.slice/solver.service/deep parent child lines

	load_module
	mkdir -p $inside
	printf '[attach]\nunit = solver\n' >agent.conf
	start_agent --config agent.conf
	start_plainly "$HELPERS/changer"
	parent=$pid
	eventually is_listed "$parent" '.*'
	is_no_client "$parent"
	move_to_cgroup "$parent" $inside
	eventually is_named "$parent"

	kill -USR1 "$parent"
	eventually has_lines "$parent.out" 2
	child=${lines[1]}
	eventually any_is_held "$parent"
	kill -HUP "$parent"
	eventually has_lines "$parent.out" 3
	eventually any_is_held "$parent"
	kill -USR2 "$parent"
	eventually is_owned_by "$parent" 1001

	eventually any_is_held "$child"
	move_to_cgroup "$child" $CGROUPS
	eventually is_no_client "$child"
	eventually none_is_held "$parent" "$child"
	move_to_cgroup "$child" $inside
	eventually any_is_held "$child"
	kill -KILL "$child"
	eventually is_no_client "$child"
	eventually reads "$MODULE/clients/$parent/reason" '.*no other named program.*'
	none_is_held "$parent"

	expect_refusal 'named in agent.conf' corelend detach --unit solver.service
	: >agent.conf
	kill -HUP "$agent"
	eventually is_no_client "$parent"
	end_programs
	stop_agent
	eventually rmdir $inside "${inside%/*}" $CGROUPS/batch.slice
}

test_placement_is_undone_and_spares_real_time_threads() {
	local group=$CGROUPS/placed

	unload_module
	insmod "$CORELEND_KO" software_events=1
	start_agent
	mkdir $group
	corelend attach --set placement=spread --cgroup $group 2>notes
	expect_match "$(<notes)" 'cgroup /placed is named, but has no process now'
	SPINNER_GROUP=$group SPINNER_CPUS=1-3 start_plainly "$SPINNERS/barrier" pause
	eventually masks_are "$pid" '[1-3]'
	expect_file "$MODULE/clients/$pid/threads" 2
	corelend status --json >reply
	expect_json reply '.clients[0] | .knobs.placement == "spread" and .named.tsx_aborts >= 0'
	expect_equal "$(corelend attach --list)" 'cgroup /placed  placement=spread'
	corelend detach --cgroup /placed/
	masks_are "$pid" 1-3

	corelend attach --set placement=compact "$pid"
	eventually masks_are "$pid" '[1-3]'
	kill -STOP "$pid"
	eventually is_no_client "$pid"
	kill -CONT "$pid"
	eventually is_named "$pid"
	eventually masks_are "$pid" '[1-3]'
	chrt --rr --pid 1 "$pid"
	eventually is_no_client "$pid"
	eventually masks_are "$pid" 1-3
	corelend detach "$pid"
	expect_refusal 'has a real-time thread' corelend attach "$pid"
	end_programs

	# The kernel gives this policy only to a thread that may use every CPU.
	rm end
	SPINNER_CPUS=0-3 start_plainly "$SPINNERS/barrier" pause
	corelend attach "$pid"
	eventually is_named "$pid"
	chrt --deadline --sched-runtime 5000000 --sched-period 10000000 --pid 0 "$pid"
	eventually is_no_client "$pid"
	end_programs
	stop_agent
	rmdir $group
}

test_some_names_are_refused_and_a_dry_run_holds_nothing() {
	load_module
	expect_refusal 'system agent is not running' corelend attach $$
	start_agent --all --dry-run
	expect_refusal 'only root may' "${AS_USER[@]}" corelend attach $$
	expect_refusal 'PID namespace' unshare --pid --fork corelend attach $$
	expect_refusal 'process 1 is init' corelend attach 1
	expect_refusal 'process 2 is a kernel thread' corelend attach 2
	expect_refusal 'is the agent' corelend attach "$agent"
	expect_refusal 'does not exist' corelend attach 4000000
	expect_refusal 'unit cron.service is not named' corelend detach --unit cron
	# shellcheck disable=SC2016
	expect_refusal 'tunes it already' corelend run --quiet -- sh -c 'corelend attach $$; exit'

	start_plainly "$SPINNERS/barrier" pause
	start_plainly "$SPINNERS/barrier" pause
	eventually reads "$MODULE/clients/$pid/reason" 'dry run: named by root: would try taking turns.*'
	for _ in {1..20}; do
		none_is_held "${programs[@]}"
		sleep 0.02
	done
	end_programs
	stop_agent
}

# The agent dies at a random moment of the turns. Every third time it stalls first.
test_nothing_stays_held_when_the_agent_fails() {
	local round rounds=${CORELEND_TEST_ROUNDS:-$((FULL ? 200 : 3))} first program

	seed_choices
	load_module
	start_plainly "$SPINNERS/calls" wait
	first=$pid
	start_plainly "$SPINNERS/barrier" pause
	start_plainly "$SPINNERS/barrier-static" pause
	for ((round = 1; round <= rounds; round++)); do
		start_agent --all
		eventually any_is_held "${programs[@]}"
		sleep "0.0$((RANDOM % 90 + 10))"
		if ((round % 3 == 0)); then
			kill -STOP "$agent"
			eventually reads "$MODULE/clients/$pid/reason" 'withdrawn: the agent stalled'
			eventually none_is_held "${programs[@]}"
			kill -CONT "$agent"
			eventually is_named "$pid"
		fi
		kill_agent
		eventually none_is_held "${programs[@]}"
		for program in "${programs[@]}"; do
			is_no_client "$program"
			masks_are "$program" 2-3
			# The priority and the nice value; and the real-time priority and the policy.
			reads "/proc/$program/stat" '.*\) (\S+ ){15}20 0 (\S+ ){20}0 0 .*'
		done
	done
	end_programs
	expect_file "$first.out" right
	expect_nothing_left
}

run_tests "$@"

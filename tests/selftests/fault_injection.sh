#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Three programs run on, and check their own results, while all around them fails or changes.
# shellcheck source=tests/selftests/system.bash
source "$(dirname "$0")/system.bash"

readonly GROUP=/sys/fs/cgroup/fault_injection
readonly CPU=/sys/devices/system/cpu/cpu

start_borrower() {
	seed_choices
	load_module
	start_agent
	start_program caller '--set dispatch=always'
	serial=$pid
}

# One is held to a limit, and one is searching.
start_parallel_programs() {
	start_program occupancy "$HOLD" --threads 6 "${LONG_NAPS[@]}" "${FOR_EVER[@]}"
	limited=$pid
	eventually is_held
	start_program bank '--set placement=auto' --threads 2 "${FOR_EVER[@]}"
	searching=$pid
}

is_held() {
	reads "$MODULE/clients/$limited/threads" 2 && inside_is 2 && masks_are "$limited" "$UP_TO_TWO"
}

# expect_free CPUS: one wait for each condition, so that a failure names it.
expect_free() {
	local program

	for program in "$limited" "$searching" "$serial"; do
		eventually masks_are "$program" "$1"
	done
	eventually inside_is 6
}

all_are_clients() {
	[[ -d $MODULE/clients/$serial && -d $MODULE/clients/$limited && -d $MODULE/clients/$searching ]]
}

# end_load CPUS
end_load() {
	kill_agent
	expect_file /sys/module/corelend/refcnt 0
	expect_free "$1"
	finish_programs
	expect_nothing_left
}

nap_randomly() {
	sleep "0.$((RANDOM % 4))$((RANDOM % 10))$((RANDOM % 10))"
}

test_the_agent_is_killed_stopped_and_restarted() {
	local turn last

	start_borrower
	start_parallel_programs
	for ((turn = RANDOM % 5, last = turn + (FULL ? 25 : 5); turn < last; turn++)); do
		nap_randomly
		case $((FULL ? RANDOM % 5 : turn % 5)) in
		0)
			kill_agent
			start_agent
			;;
		1)
			kill -TERM "$agent"
			wait "$agent"
			start_agent
			;;
		2)
			kill -STOP "$agent"
			nap_randomly
			kill -CONT "$agent"
			;;
		3) # While it starts, or takes over.
			kill_agent
			corelend-agent &
			agent=$!
			nap_randomly
			kill_agent
			start_agent
			;;
		4)
			kill -STOP "$agent"
			expect_free 0-3
			kill -CONT "$agent"
			;;
		esac
	done
	eventually all_are_clients
	eventually is_held
	end_load 0-3
}

# Linux refuses a deadline thread any mask but the whole machine, unless admission control is off.
test_one_failed_restore_does_not_stop_the_rest() {
	local budget=/proc/sys/kernel/sched_rt_runtime_us usual stuck name task

	load_module
	start_agent
	for name in first second; do
		ln -s "$HELPERS/caller" $name
		PROGRAM_CPUS=0-2 start_program $name \
			'--set threads=1 --set placement=compact --set dispatch=never' 2
		eventually masks_are "$pid" '[0-2]'
	done
	stuck=${programs[0]} usual=$(<$budget)
	echo -1 >$budget
	chrt --deadline --sched-runtime 10000000 --sched-period 100000000 --pid 0 "$stuck"
	echo "$usual" >$budget
	kill_agent

	eventually masks_are "$pid" 0-2
	for task in "/proc/$stuck"/task/*; do
		[[ ${task##*/} == "$stuck" ]] || eventually has_mask "${task##*/}" 7
	done
	! has_mask "$stuck" 7 || fail 'the restore did not fail'
	finish_programs
	expect_nothing_left
}

has_mask() {
	mask_of "$1" && ((bits == $2))
}

# borrows_among CPU...: and no others. Sets $loan to one that has a worker on it.
borrows_among() {
	local worker workers=() allowed

	bits_of "$*"
	allowed=$bits
	reads "$MODULE/clients/$serial/lent_cpus" '.+' && bits_of "${BASH_REMATCH[0]}" &&
		((!(bits & ~allowed))) || return
	read -ra workers <"/proc/$serial/task/$serial/children" || true
	for worker in "${workers[@]}"; do
		for loan; do
			has_mask "$worker" $((1 << loan)) && return
		done
	done
	return 1
}

# Before the other programs start, which may leave no core to lend.
take_lent_cores_away() {
	local gone other

	echo 1-3 >$GROUP/cpuset.cpus
	eventually borrows_among 1 2 3
	gone=$loan
	echo 0 >"$CPU$gone/online"
	eventually borrows_among $((gone % 3 + 1)) $(((gone + 1) % 3 + 1))
	other=$((1 + 2 + 3 - gone - loan))
	echo 1 >"$CPU$gone/online"
	echo "$gone,$other" >$GROUP/cpuset.cpus
	eventually borrows_among "$gone" $other
	echo 0-3 >$GROUP/cpuset.cpus
}

# The test and the agent need the first CPU, and a cpuset needs one that stays online.
test_cpus_and_cpusets_change_during_tuning() {
	local turn cpu sets=(0 0-1 0-2 '0,2' '0,3' '0,2-3' 0-3)

	echo +cpuset >/sys/fs/cgroup/cgroup.subtree_control
	mkdir -p $GROUP
	echo 0-3 >$GROUP/cpuset.cpus
	# shellcheck disable=SC2016
	RUN_UNDER=(sh -c 'echo $$ >$0 && exec "$@"' "$GROUP/cgroup.procs")
	taskset -pc 0 $BASHPID >/dev/null
	start_borrower
	take_lent_cores_away
	start_parallel_programs
	for ((turn = 0; turn < (FULL ? 40 : 6); turn++)); do
		nap_randomly
		if ((turn % 2)); then
			cpu=$((1 + RANDOM % 3))
			echo $((!$(<$CPU$cpu/online))) >$CPU$cpu/online
		else
			echo "${sets[RANDOM % ${#sets[@]}]}" >$GROUP/cpuset.cpus
		fi
		eventually stay_in_their_cpuset
	done
	for cpu in 1 2 3; do
		echo 1 >$CPU$cpu/online
	done
	echo 1-3 >$GROUP/cpuset.cpus
	eventually is_held
	eventually stay_in_their_cpuset
	kill_agent
	expect_free 1-3
	# What was given back must follow the cpuset, as if it had never been touched.
	echo 0-3 >$GROUP/cpuset.cpus
	expect_free 0-3
	finish_programs
	expect_nothing_left
	rmdir $GROUP
}

stay_in_their_cpuset() {
	local task allowed online

	read -r allowed <$GROUP/cpuset.cpus
	bits_of "$allowed"
	allowed=$bits
	read -r online <${CPU%/*}/online
	bits_of "$online"
	online=$bits
	while read -r task; do
		! mask_of "$task" || ((!(bits & ~allowed))) || return
	done <$GROUP/cgroup.threads
	reads "$MODULE/clients/$serial/lent_cpus" '.*' && bits_of "${BASH_REMATCH[0]}" &&
		((!(bits & ~(allowed & online))))
}

test_another_user_sends_garbage_and_scribbles() {
	local before

	seed_choices
	load_module
	start_agent
	start_program occupancy "$HOLD" --threads 6 "${LONG_NAPS[@]}" "${FOR_EVER[@]}"
	limited=$pid
	eventually is_held
	before=$(count_descriptors)

	# The agent soon stops listening to a user who takes so much of its time, but not to root.
	"$HELPERS/fuzz_client" packets
	"${AS_STRANGER[@]}" "$HELPERS/fuzz_client" channel &
	eventually test -d $MODULE/clients/$!
	"${AS_STRANGER[@]}" "$HELPERS/fuzz_client" packets
	corelend status --json >reply
	expect_json reply "any(.clients[]; .pid == $!)"
	eventually is_held
	kill -USR1 $!
	wait $!
	eventually has_descriptors "$before"

	finish_programs
	kill -TERM "$agent"
	wait "$agent"
	expect_nothing_left
}

# The agent's descriptors of the kinds that a client can cause. It keeps a few replies on purpose.
count_descriptors() {
	find "/proc/$agent/fd" -lname 'socket:*' -o -lname '/memfd:corelend *' -o -lname '*pidfd*' \
		-o -lname /dev/zero 2>/dev/null | wc -l
}

has_descriptors() {
	(($(count_descriptors) <= $1))
}

run_tests "$@"

#!/bin/bash
# SPDX-License-Identifier: MIT
# The agent that "corelend run" starts: what it applies, and what is left when it goes.
# shellcheck disable=SC2016
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"

POOL=$BUILD/tests/run/pool
OWN_MASK=$(awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)

status_holds() {
	corelend status --json | jq -e "$1" >/dev/null
}

# start_pool [RUN_OPTION...] [-- WRAPPER...]: sets $runner, $pool and $agent.
start_pool() {
	[[ ! -S /run/corelend/agent.sock ]] || skip 'a system agent is running, and is not ours to kill'
	corelend run "$@" "$POOL" >out 2>err &
	runner=$!
	eventually status_holds '.clients[0].threads == 4'
	pool=$(corelend status --json | jq '.clients[0].pid')
	agent=$(corelend status --json | jq '.agent.pid')
}

stop_pool() {
	touch stop
	wait "$runner"
	expect_equal "$(tail -n 1 out)" finished
}

need_two_cpus() {
	(($(nproc) >= 2)) || skip 'narrowing needs two CPUs'
}

masks_match() {
	[[ $(cat "/proc/$1"/task/*/status | awk '/^Cpus_allowed_list/ { print $2 }' | sort -u | xargs) =~ ^$2$ ]]
}

last_line_is() {
	[[ $(tail -n 1 out) == "$1" ]]
}

test_a_tuned_program_gives_the_same_result_and_reports_its_trials() {
	local bank=("$BUILD/workloads/bank" --threads 8)

	expect_equal "$(corelend run -- "${bank[@]}" --operations 400000)" "$("${bank[@]}" --operations 400000)"
	corelend run -- "${bank[@]}" --seconds 60 &
	eventually status_holds '.clients[0].tuning.chosen'
	corelend status --json >status.json
	expect_json status.json '.clients[0].tuning.trials | map(.configuration) | unique | length >= 2'
	expect_json status.json '.clients[0].tuning.trials | all(.per_second > 0)'
	expect_match "$(corelend status)" 'client: [0-9]+ \(bank\).*reason: .*transactions: [1-9]'
}

test_the_report_sums_the_process_tree() {
	corelend run --report report.json -- sh -c 'for i in $(seq 70); do "$0" >/dev/null & done; wait' \
		"$BUILD/tests/run/closer"
	expect_json report.json '.processes == 140 and .tm.commits == 210000 and .tm.aborts == 0'
	expect_json report.json '.speculation == { calls: 0, dispatched: 0, committed: 0, loops: [] }'
}

test_runs_share_one_agent_which_ends_with_the_last() {
	start_pool
	expect_equal "$(corelend run -- corelend status --json | jq .agent.pid)" "$agent"
	expect_equal "$(XDG_STATE_HOME=$PWD/other corelend status --json | jq .agent)" null
	stop_pool
	eventually status_holds '.agent == null'
	expect_equal "$(ls "corelend-$EUID")" ''
}

test_runs_that_race_with_the_agents_end_all_get_reports() {
	for lane in 1 2 3; do
		for round in $(seq 15); do
			corelend run --quiet --report "$lane-$round.json" -- "$BUILD/tests/run/closer" >/dev/null 2>>err
		done &
	done
	wait
	expect_equal "$(cat err)" ''
	expect_equal "$(jq -s 'map(.tm.commits) | add' ./*.json)" 135000
}

test_a_fixed_knob_holds_from_the_start_and_masks_are_left_alone() {
	start_pool --set threads=3
	masks_match "$pool" "$OWN_MASK"
	stop_pool
	expect_equal "$(xargs <out)" 'threads 3 finished'
}

test_a_dry_run_changes_nothing() {
	start_pool --dry-run --set threads=1 --set placement=compact
	eventually status_holds '.clients[0].reason | startswith("dry run: ") and contains("threads=1")'
	masks_match "$pool" "$OWN_MASK"
	stop_pool
	expect_equal "$(xargs <out)" 'threads 4 finished'
}

test_a_killed_agent_leaves_nothing_behind() {
	need_two_cpus
	start_pool --set threads=1 --set placement=compact
	eventually masks_match "$pool" '[0-9]+'
	kill -KILL "$agent"
	eventually masks_match "$pool" "$OWN_MASK"
	eventually last_line_is 'threads 4'
	stop_pool
	expect_match "$(cat err)" 'has exited; the program continued with its own settings'
	corelend run --report report.json -- "$BUILD/tests/run/closer"
	expect_json report.json '.tm.commits == 3000'
}

test_a_terminated_agent_leaves_nothing_behind() {
	need_two_cpus
	start_pool --set threads=1 --set placement=spread
	eventually masks_match "$pool" '[0-9]+'
	kill -TERM "$agent"
	eventually masks_match "$pool" "$OWN_MASK"
	eventually last_line_is 'threads 4'
	stop_pool
}

test_no_socket_or_journal_outlasts_a_run() {
	local guard

	corelend run -- "$BUILD/workloads/bank" --threads 1 --seconds 0.05
	expect_equal "$(ls "corelend-$EUID")" ''
	for victims in 'TERM $agent' 'KILL $agent' 'KILL $guard $agent'; do
		start_pool
		guard=$(pgrep -P "$agent" corelend-guard)
		expect_match "$(echo "corelend-$EUID"/*)" '\.sock .*\.ledger$'
		eval "kill -s $victims"
		eventually has_ended "$agent"
		stop_pool
		expect_equal "$(ls "corelend-$EUID")" ''
		rm stop
	done
}

test_what_a_killed_job_left_is_removed_by_the_next() {
	XDG_STATE_HOME=$PWD/other start_pool
	kill -STOP "$agent"
	# shellcheck disable=SC2046
	kill -KILL "$runner" $(pgrep -P "$agent" corelend-guard) "$agent"
	eventually has_ended "$agent"
	expect_match "$(ls "corelend-$EUID")" '\.sock'
	corelend run -- true
	expect_equal "$(ls "corelend-$EUID")" ''
}

test_a_stalled_agent_loses_its_decisions_until_it_resumes() {
	need_two_cpus
	start_pool --set threads=1 --set placement=compact
	eventually masks_match "$pool" '[0-9]+'
	kill -STOP "$agent"
	eventually masks_match "$pool" "$OWN_MASK"
	eventually last_line_is 'threads 4'
	kill -CONT "$agent"
	eventually masks_match "$pool" '[0-9]+'
	eventually last_line_is 'threads 1'
	stop_pool
}

test_a_child_gets_back_the_mask_that_it_should_have_inherited() {
	need_two_cpus
	start_pool --set threads=1 --set placement=compact
	eventually masks_match "$pool" '[0-9]+'
	touch spawn
	eventually pgrep -P "$pool"
	eventually masks_match "$(pgrep -P "$pool")" "$OWN_MASK"
	stop_pool
}

test_a_child_that_joins_does_not_take_the_inherited_mask_for_its_own() {
	need_two_cpus
	start_pool --set threads=1 --set placement=compact
	eventually masks_match "$pool" '[0-9]+'
	# Young clients are gone over every round, which would mend the child by luck.
	eventually status_holds '.clients[0].progress > 300'
	touch join spawn
	eventually status_holds '.clients[1].progress > 10'
	kill -TERM "$agent"
	eventually masks_match "$(pgrep -P "$pool")" "$OWN_MASK"
	stop_pool
}

test_a_mask_set_by_someone_else_stands() {
	local first=${OWN_MASK%%[-,]*} last=${OWN_MASK##*[-,]} chosen

	need_two_cpus
	start_pool --set threads=1 --set placement=compact
	eventually masks_match "$pool" '[0-9]+'
	chosen=$first
	! masks_match "$pool" "$first" || chosen=$last
	taskset -apc "$chosen" "$pool"
	eventually status_holds ".clients[0].progress > $(corelend status --json | jq '.clients[0].progress + 300')"
	kill -TERM "$agent"
	eventually last_line_is 'threads 4'
	masks_match "$pool" "$chosen"
	stop_pool
}

has_ended() {
	[[ ! -e /proc/$1 || $(cut -d ' ' -f 3 "/proc/$1/stat") == Z ]]
}

test_the_next_agent_takes_a_program_over_with_its_settings() {
	local guard

	start_pool --set threads=1
	for signal in KILL TERM; do
		guard=$(pgrep -P "$agent" corelend-guard)
		kill "-$signal" "$agent"
		eventually last_line_is 'threads 4'
		eventually has_ended "$agent"
		corelend run -- sh -c 'until [ "$(tail -n 1 out)" = "threads 1" ]; do sleep 0.02; done' &
		eventually last_line_is 'threads 1'
		eventually status_holds ".clients | map(.pid) == [$pool]"
		agent=$(corelend status --json | jq .agent.pid)
		eventually has_ended "$guard"
		wait $!
	done
	guard=$(pgrep -P "$agent" corelend-guard)
	stop_pool
	eventually has_ended "$guard"
}

has_another_watchdog() {
	pgrep -P "$agent" corelend-guard | grep -qvx "$1"
}

test_a_killed_watchdog_is_replaced() {
	local guard

	need_two_cpus
	start_pool --set threads=1 --set placement=compact
	eventually masks_match "$pool" '[0-9]+'
	guard=$(pgrep -P "$agent" corelend-guard)
	kill -KILL "$guard"
	eventually has_another_watchdog "$guard"
	kill -KILL "$agent"
	eventually masks_match "$pool" "$OWN_MASK"
	stop_pool
}

test_the_next_agent_restores_masks_if_the_watchdog_died_too() {
	local guard

	need_two_cpus
	start_pool --set threads=1 --set placement=compact
	eventually masks_match "$pool" '[0-9]+'
	guard=$(pgrep -P "$agent" corelend-guard)
	kill -STOP "$agent"
	kill -KILL "$guard" "$agent"
	eventually has_ended "$guard"
	eventually has_ended "$agent"
	masks_match "$pool" '[0-9]+'
	corelend run --quiet -- true
	eventually masks_match "$pool" "$OWN_MASK"
	stop_pool
}

test_a_program_in_its_own_pid_namespace_is_placed() {
	need_two_cpus
	unshare --map-current-user --pid --fork true || skip 'this user may not make a PID namespace'
	start_pool --set placement=spread -- unshare --map-current-user --pid --fork --kill-child
	# Only a thread that is known by its slot is bound to one CPU.
	eventually sh -c "grep -hE '^Cpus_allowed_list:\s[0-9]+$' /proc/$pool/task/*/status | wc -l | grep -qx 4"
	stop_pool
}

test_two_pools_share_two_cpus_until_one_ends() {
	local two first

	need_two_cpus
	[[ ! -S /run/corelend/agent.sock ]] || skip 'a system agent is running, with clients of its own'
	two=$(taskset -cp $$ | awk '{ print $NF }' | tr , '\n' |
		awk -F - '{ for (cpu = $1; cpu <= $NF; cpu++) print cpu }' | head -n 2 | paste -sd ,)
	corelend run -- taskset -c "$two" "$BUILD/tests/run/rival" &
	first=$!
	corelend run -- taskset -c "$two" "$BUILD/tests/run/rival" &
	eventually status_holds '.clients | length == 2 and
		all(.share == 1 and (.reason | startswith("sharing, with 1 of 2 CPUs")))'
	kill "$first"
	eventually status_holds '.clients | length == 1 and all(.reason | startswith("sharing") | not)'
	touch stop
	wait $!
}

run_tests

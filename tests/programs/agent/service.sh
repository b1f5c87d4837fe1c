#!/bin/bash
# SPDX-License-Identifier: MIT
# The agent as a service: reloads, the log and the metrics. A local agent stands in for the system's.
# shellcheck disable=SC2016
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"

POOL=$BUILD/tests/run/pool

status_holds() {
	corelend status --json | jq -e "$1" >/dev/null
}

# metric_is NAME VALUE
metric_is() {
	grep -qsx "corelend_$1 $2" metrics.prom
}

pool_has() {
	[[ $(tail -n 1 "$1") == "threads $2" ]]
}

# configure LINE...: of the file, which always asks for metrics.
configure() {
	printf '%s\n' '[metrics]' "file = $PWD/metrics.prom" 'period = 1' "$@" >agent.conf
}

# start_agent [OPTION]: "corelend run" starts the agent that lies beside it. Sets $agent and $keeper.
start_agent() {
	[[ ! -S /run/corelend/agent.sock ]] || skip 'a system agent is running'
	mkdir bin
	cp "$BUILD/bin/corelend" bin/
	ln -s "$BUILD/lib" lib
	touch log
	cat >bin/corelend-agent <<-EOF
		#!/bin/bash
		${JOURNAL:+export JOURNAL_STREAM=$(stat -c %d:%i "$JOURNAL")}
		exec "$BUILD/bin/corelend-agent" --config "$PWD/agent.conf" ${1:-} "\$@" 2>>"$PWD/log"
	EOF
	chmod +x bin/corelend-agent
	bin/corelend run --quiet --set gang=off --set loops=off -- sleep infinity &
	keeper=$!
	eventually status_holds .agent
	agent=$(corelend status --json | jq .agent.pid)
}

# reload LINE...
reload() {
	local before

	before=$(grep -c reloaded log || true)
	configure "$@"
	kill -HUP "$agent"
	eventually sh -c '[ "$(grep -c reloaded log)" -gt "$0" ]' "$before"
}

test_a_reload_reaches_running_programs_and_leaves_a_users_own_knobs() {
	configure '[knobs]' 'threads = 2'
	start_agent
	corelend run -- "$POOL" >plain &
	corelend run --set threads=1 -- "$POOL" >own &
	eventually pool_has plain 2
	eventually pool_has own 1

	reload '[knobs]' 'threads = 3'
	eventually pool_has plain 3
	expect_equal "$(tail -n 1 own)" 'threads 1'

	reload '[agent]' 'dry_run = yes' '[knobs]' 'threads = 3'
	eventually pool_has plain 4
	eventually pool_has own 4
	metric_is dry_run 1

	reload '[knobs]' 'threads = 2'
	eventually pool_has plain 2
	eventually pool_has own 1
}

# withdrawals_are PID REASON...
withdrawals_are() {
	[[ $(corelend explain --json "$1" | jq -r '.. | .reason? | strings' | grep ^withdrawn) == \
		"$(printf 'withdrawn, since %s\n' "${@:2}")" ]]
}

test_each_withdrawal_is_recorded_with_its_own_cause() {
	local pid

	configure '[knobs]' 'threads = 2'
	start_agent
	corelend run -- "$POOL" >out &
	eventually pool_has out 2
	pid=$(corelend status --json | jq '.clients[0].pid')
	reload '[knobs]' 'threads = 3'
	eventually pool_has out 3
	kill -STOP "$agent"
	eventually pool_has out 4
	kill -CONT "$agent"
	eventually withdrawals_are "$pid" 'a reload changed the settings' 'the agent stalled'
}

test_a_bad_file_leaves_the_old_settings_in_force() {
	configure '[knobs]' 'threads = 2'
	start_agent
	reload '[knobs]' 'threads = 3' '[agent]' 'dry_run = perhaps'
	expect_match "$(<log)" "agent.conf:7: dry_run cannot be 'perhaps'.*earlier settings stay"
	eventually metric_is last_reload_successful 0
	corelend run -- "$POOL" >out &
	eventually pool_has out 2
	reload
	eventually metric_is last_reload_successful 1
}

test_a_dry_run_on_the_command_line_outlasts_a_reload() {
	configure '[knobs]' 'threads = 2'
	start_agent --dry-run
	reload '[agent]' 'dry_run = no' '[knobs]' 'threads = 2'
	corelend run -- "$POOL" >out &
	eventually status_holds '.clients[0].reason // "" | startswith("dry run")'
	eventually pool_has out 4
	expect_equal "$(<out)" 'threads 4'
}

test_a_client_past_its_users_limit_runs_untuned() {
	configure '[limits]' 'clients_per_user = 1'
	start_agent
	corelend run -- "$POOL" >out &
	eventually status_holds '.clients | length == 1'
	corelend run --report report.json -- "$BUILD/workloads/bank" --operations 1000
	expect_json report.json '.processes == 0 and (.notes[0] | contains("clients_per_user"))'
	eventually metric_is clients_refused_total 1
}

test_the_journal_gets_priorities() {
	configure '[agent]' 'log_level = debug'
	JOURNAL=log start_agent
	corelend run --set threads=2 -- "$POOL" >out &
	eventually pool_has out 2
	reload '[agent]' 'log_level = notice'
	touch stop
	wait $!
	reload 'nonsense'
	expect_match "$(<log)" '^<6>pool \([0-9]+\) of user [0-9]+ joined.<7>pool .*<5>reloaded.*<3>/.*:4: '
	[[ $(<log) != *left:* ]] || fail "the level did not change: $(<log)"
}

test_an_inherited_journal_variable_is_not_believed() {
	configure
	JOURNAL=agent.conf start_agent
	reload
	expect_equal "$(<log)" 'corelend-agent: reloaded the settings'
}

test_metrics_count_programs_that_have_left_and_name_nobody() {
	configure
	start_agent
	corelend run --report report.json -- "$BUILD/workloads/bank" --operations 1000
	corelend run -- "$POOL" >out &
	eventually metric_is clients_joined_total 2
	metric_is clients 1
	expect_json report.json '.tm.commits >= 1000'
	metric_is commits_total "$(jq .tm.commits report.json)"
	expect_equal "$(stat -c %a metrics.prom) $(grep -Ec 'pool|uid=|pid=' metrics.prom)" '644 0'
	touch stop
	eventually metric_is clients 0
	kill "$keeper"
	eventually test ! -e metrics.prom
	expect_equal "$(compgen -G 'metrics*')" ''
}

test_metrics_of_programs_are_private_and_names_stay_text() {
	local name=$'a"} 1\nb\\\xff' label='(name="([^"\\]|\\["\\])*"|[a-z]+="[a-z0-9.]+")'

	configure 'programs = yes'
	start_agent
	cp "$POOL" "$name"
	corelend run -- "./$name" >out &
	eventually grep -qF 'name="a\"} 1\\x0ab' metrics.prom
	expect_equal "$(LC_ALL=C grep -Ev "^(# (HELP|TYPE) .*|[a-z_]+(\{$label(,$label)*\})? [0-9.e+]+)$" metrics.prom)" ''
	iconv -f UTF-8 -t UTF-8 metrics.prom >/dev/null
	expect_equal "$(stat -c %a metrics.prom)" 600
	reload 'programs = yes' "group = $(id -gn)"
	eventually sh -c '[ "$(stat -c %a:%G metrics.prom)" = "640:$(id -gn)" ]'
}

test_a_reader_keeps_the_whole_file_that_it_opened() {
	configure
	start_agent
	exec 3<metrics.prom
	cp metrics.prom before
	reload '[agent]' 'dry_run = yes'
	eventually metric_is dry_run 1
	cmp before - <&3
}

test_metrics_that_cannot_be_written_are_logged_once() {
	printf '[metrics]\nfile = %s\nperiod = 1\n' "$PWD/later/metrics.prom" >agent.conf
	start_agent
	corelend run --set threads=2 -- "$POOL" >out &
	eventually pool_has out 2
	sleep 1.5
	mkdir later
	eventually test -e later/metrics.prom
	expect_equal "$(grep -c 'cannot write the metrics.*No such file' log)" 1
}

test_the_agent_sleeps_once_the_last_figures_are_written() {
	local before

	configure
	start_agent
	corelend run -- "$BUILD/workloads/bank" --operations 1000
	eventually metric_is clients_joined_total 1
	eventually metric_is clients 0
	eventually grep -q '^State:.S' "/proc/$agent/status"
	before=$(grep ctxt_switches "/proc/$agent/status" && stat -c %y metrics.prom)
	sleep 2
	expect_equal "$(grep ctxt_switches "/proc/$agent/status" && stat -c %y metrics.prom)" "$before"
}

run_tests "$@"

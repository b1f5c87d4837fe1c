#!/bin/bash
# SPDX-License-Identifier: MIT
# A program, and whoever starts it, sees no difference under "corelend run".
# shellcheck disable=SC2016
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"

FIXTURES=$BUILD/tests/run

# Prints how a command ended, which a shell's status does not tell apart.
ending_of() {
	perl -e 'system @ARGV; print $? & 127 ? "signal " . ($? & 127) : "status " . ($? >> 8)' -- "$@"
}

has_ended() {
	! grep -qs '^State:.[^Z]' "/proc/$1/status"
}

is_stopped() {
	grep -qs '^State:.T' "/proc/$1/status"
}

test_input_output_and_arguments_pass_through() {
	printf 'a\0b' | corelend run --quiet -- sh -c 'cat; printf "[%s]" "$@" >&2' - '' '--set x' >out 2>err
	cmp out <(printf 'a\0b')
	expect_equal "$(cat err)" '[][--set x]'
	expect_equal "$(corelend run echo --report -- x)" '--report -- x'
}

test_the_ending_passes_through() {
	expect_equal "$(ending_of corelend run -- sh -c 'exit 143')" 'status 143'
	expect_equal "$(ending_of corelend run -- sh -c 'kill -TERM $$')" 'signal 15'
	expect_equal "$(ending_of corelend run -- sh -c 'kill -KILL $$')" 'signal 9'
	expect_equal "$(ending_of env --ignore-signal=CHLD corelend run -- sh -c 'exit 3')" 'status 3'
}

test_signals_reach_the_program() {
	corelend run -- bash -c 'trap "echo USR1" USR1; trap "exit 9" TERM; echo ready
		while :; do sleep 0.01; done' >out &
	eventually grep -q ready out
	kill -USR1 $!
	eventually grep -q USR1 out
	kill -TERM $!
	wait $! || expect_equal "$? $(grep -c USR1 out)" '9 1'
}

test_a_job_stops_and_continues_as_one() {
	set -m
	corelend run -- sh -c 'echo $$; exec sleep 60' >pid &
	eventually test -s pid
	kill -TSTP $!
	eventually is_stopped "$(cat pid)"
	eventually is_stopped $!
	kill -CONT $!
	kill -HUP $!
	eventually has_ended "$(cat pid)"
}

test_a_program_that_ignores_a_stop_request_keeps_its_job_running() {
	set -m
	corelend run -- bash -c 'trap "echo declined" TSTP; trap "exit 9" TERM; echo ready
		while :; do sleep 0.01; done' >out &
	eventually grep -q ready out
	kill -TSTP $!
	eventually grep -q declined out
	kill -TERM $!
	eventually has_ended $!
}

test_a_program_that_stops_itself_stops_its_job() {
	set -m
	for signal in TSTP STOP; do
		corelend run -- sh -c 'echo $$; kill -$0 $$; echo on; kill -$0 $$; echo done' $signal >out &
		eventually is_stopped $!
		kill -CONT $!
		eventually grep -q on out
		eventually is_stopped "$(head -n 1 out)"
		eventually is_stopped $!
		kill -CONT "$(head -n 1 out)"
		eventually has_ended $!
		expect_equal "$(tail -n 1 out)" 'done'
	done
}

test_a_locked_directory_does_not_hold_the_program_up() {
	mkdir -m 700 "corelend-$EUID"
	expect_equal "$(flock "corelend-$EUID" timeout 20 corelend run -- echo ran)" ran
}

test_killing_corelend_kills_the_program() {
	corelend run -- sh -c 'echo $$; exec sleep 60' >pid &
	eventually test -s pid
	kill -KILL $!
	eventually has_ended "$(cat pid)"
}

test_descriptors_signal_state_and_limits_are_inherited() {
	local show='ls /proc/$$/fd >state; grep -E "^(Sig[BI]|Umask|Cpus_allowed:)" /proc/self/status >>state; ulimit -n >>state'
	local awkward=(env --ignore-signal='CHLD,INT' --block-signal=USR2)

	"${awkward[@]}" bash -c "$show" <&- >&- 7</dev/null
	mv state plain
	"${awkward[@]}" corelend run --report report.json -- bash -c "$show" <&- >&- 7</dev/null
	diff plain state
	expect_json report.json '.processes == 0'
}

test_a_pipe_closes_when_the_program_closes_it() {
	corelend run -- sh -c 'exec >&-; until [ -e seen ]; do sleep 0.01; done' | { cat && touch seen; }
}

test_a_reader_of_stderr_or_any_other_pipe_gets_its_end_of_file() {
	local linger='exec timeout 20 sh -c "until [ -e seen ]; do sleep 0.01; done"'

	corelend run -- sh -c "exec 2>&-; $linger" 2>&1 >/dev/null | { cat && touch seen; }
	expect_equal "${PIPESTATUS[0]}" 0
	rm seen
	corelend run -- sh -c "exec >/dev/null 2>&1 7>&-; $linger" 2>&1 7>&1 | { cat && touch seen; }
	expect_equal "${PIPESTATUS[0]}" 0
}

test_the_closing_lines_reach_a_pipe_that_is_still_read() {
	# The first closes stderr as its last act, the second moves it, and the third gives it up.
	expect_match "$(corelend run -- cat /dev/null 2>&1)" '^corelend: nothing to tune'
	expect_match "$(corelend run -- sh -c 'exec 7>&2 2>&- >&-; sleep 0.3' 2>&1)" '^corelend: nothing to tune'
	expect_match "$(exec 2>&1 && corelend run -- sh -c 'exec 2>&- >&-; sleep 0.3' && true)" '^corelend: nothing to tune'
}

test_a_report_to_an_open_stream_follows_what_is_there() {
	for name in /dev/stderr /dev/fd/2 /proc/self/fd/2 log; do
		echo earlier >log
		corelend run --quiet --report $name -- sh -c 'echo own >&2' 2>>log
		expect_equal "$(head -n 2 log | xargs) $(tail -n +3 log | jq .processes)" 'earlier own 0'
	done
	{ echo earlier && corelend run --quiet --report /dev/stdout -- echo own && echo later; } >log
	expect_equal "$(sed -n '1,3p; $p' log | xargs)" 'earlier own { later'
	echo earlier >log
	corelend run --quiet --report /dev/fd/7 -- true 7>>log
	expect_equal "$(head -n 2 log | xargs)" 'earlier {'
	corelend run --report /dev/fd/7 -- true 7<log || expect_equal "$? $(head -n 1 log)" '125 earlier'
	perl -MSocket -e 'socketpair A, B, AF_UNIX, SOCK_STREAM, 0;
		fork or open STDOUT, ">&B" and exec @ARGV; close B; print <A>' \
		corelend run --quiet --report /dev/stdout -- true >log
	expect_json log '.processes == 0'
}

# start_signals [WRAPPER...]: each line of "got" is a signal that the program got.
start_signals() {
	corelend run --quiet -- "$@" "$FIXTURES/signals" >got &
	eventually test -s got
}

# expect_signals NAME...: a later signal shows that no second copy is on its way.
expect_signals() {
	kill -s RTMAX $!
	eventually grep -q RTMAX got
	expect_equal "$(tail -n +2 got | xargs)" "$* RTMAX"
	kill -KILL $!
}

test_a_signal_to_the_group_arrives_once() {
	set -m
	for signal in TERM INT RTMIN; do
		start_signals
		# Stopped, the command cannot send a copy so soon that the two merge.
		kill -STOP $!
		eventually is_stopped $!
		kill -s $signal -- -$!
		eventually grep -q $signal got
		kill -CONT $!
		expect_signals $signal
		rm got
	done
}

test_a_signal_to_every_process_arrives_once_and_the_next_is_passed_on() {
	start_signals
	# shellcheck disable=SC2046
	kill -s TERM $(pgrep -P $!)
	eventually grep -q TERM got
	kill -s TERM $!
	kill -s RTMIN $!
	eventually grep -q RTMIN got
	kill -s TERM $!
	expect_signals TERM RTMIN TERM
}

test_a_signal_to_the_group_follows_a_program_that_has_made_its_own() {
	set -m
	start_signals perl -e 'setpgrp; exec @ARGV'
	kill -s TERM -- -$!
	expect_signals TERM
}

test_a_signal_to_the_parent_reaches_the_caller() {
	bash -c 'trap "touch told" USR1; corelend run -- sh -c "kill -USR1 \$PPID"; true'
	test -e told
}

test_a_descendants_signal_to_the_parent_reaches_the_caller() {
	local program='(kill -USR1 $PPID; timeout 20 sh -c "until [ -e told ]; do sleep 0.01; done") &&
		echo alive'

	expect_equal "$(perl -e '$SIG{USR1} = sub { open TOLD, ">told" }; fork or exec @ARGV; wait' \
		corelend run -- sh -c "$program")" alive
}

test_the_programs_last_signals_reach_the_caller() {
	# Stopped, the command finds them all pending together with the program's end.
	bash -c 'for name in USR1 USR2 RTMIN; do trap "echo $name >>told" $name; done
		corelend run -- bash -c "$0"; true' 'kill -STOP $PPID; echo $PPID $$ >pids
		for name in USR1 USR2 RTMIN; do kill -s $name $PPID; done' &
	eventually test -s pids
	read -r command program <pids
	eventually has_ended "$program"
	kill -CONT "$command"
	wait $!
	expect_equal "$(sort told | xargs)" 'RTMIN USR1 USR2'
}

test_a_record_lock_of_the_caller_lasts_as_long_as_the_program() {
	local lock='use Fcntl; $^F = 99; open A, "+>>lock"; open B, "<lock"; my $range = pack "s x30", F_WRLCK;
		fcntl A, F_SETLK, $range or exit 9; exec @ARGV'

	mkfifo output
	perl -e "$lock" corelend run -- sh -c 'exec >&-; exec sleep 60' >output &
	timeout 20 cat output
	expect_equal "$(ending_of perl -e "$lock" true)" 'status 9'
	kill -TERM $!
}

test_a_service_keeps_the_process_that_its_manager_started() {
	local show='echo $$; "$0" >/dev/null; exit 3' status

	for setting in 'NOTIFY_SOCKET=/manager' 'LISTEN_PID=$$' 'WATCHDOG_PID=$$'; do
		status=0
		sh -c "echo \$\$; $setting exec \"\$@\"" - corelend run --report /dev/fd/7 -- \
			sh -c "$show" "$FIXTURES/closer" >pids 2>err 7> >(cat >draft && mv draft report.json) ||
			status=$?
		expect_equal "$status $(wc -l <pids) $(uniq pids | wc -l)" '3 2 1'
		eventually test -e report.json
		expect_json report.json '.tm.commits == 3000'
		expect_match "$(cat err)" 'corelend explain'
		rm report.json
	done
	# A variable that was only passed down changes nothing.
	NOTIFY_SOCKET=/manager sh -c 'corelend run -- sh -c "cat /proc/\$PPID/comm"; true' >parent
	expect_equal "$(cat parent)" corelend
}

test_after_unshare_the_programs_first_child_is_the_first_process() {
	local unshared=(unshare --map-current-user --pid)

	"${unshared[@]}" --fork true || skip 'this user may not make a PID namespace'
	expect_equal "$("${unshared[@]}" corelend run -- sh -c 'sh -c "echo \$\$"; exit' 2>err)" 1
	expect_match "$(cat err)" 'another PID namespace.* runs untuned$'
}

test_an_asan_or_static_child_is_undisturbed() {
	for kind in asan static; do
		corelend run --quiet -- sh -c '"$0"; echo $?' "$FIXTURES/bystander-$kind" >out 2>&1
		expect_equal "$(cat out)" "user $EUID"$'\n7'
	done
}

test_an_unreachable_program_runs_and_the_reason_is_given() {
	expect_equal "$(ending_of corelend run -- "$FIXTURES/bystander-static" 2>err)" "user $EUID"$'\nstatus 7'
	expect_match "$(cat err)" '^corelend: only gang scheduling applies to .*: it is linked statically$'
}

test_a_setuid_program_keeps_its_privileges() {
	((EUID == 0)) || skip 'only root can make a program setuid to another user'
	install -o 65534 -m 4755 "$FIXTURES/bystander-libitm" setuid
	expect_equal "$(corelend run -- ./setuid 2>err)" "$(./setuid)"
	expect_match "$(cat err)" 'runs untuned: it is setuid'
}

test_a_program_may_close_its_descriptors_and_fork() {
	expect_equal "$(corelend run --report report.json -- "$FIXTURES/closer")" \
		"count 2000, first free descriptor 3, child's status 0"
	expect_json report.json '.processes == 2 and .tm.commits == 3000'
}

test_with_no_agent_a_sandboxed_program_sees_no_attempt_to_join() {
	expect_equal "$(CORELEND_SOCKET=$PWD/none "$FIXTURES/sandboxed")" called
}

test_a_file_size_limit_does_not_kill_the_program() {
	expect_match "$(corelend run -- sh -c 'ulimit -f 1; "$0"' "$FIXTURES/closer" 2>err)" '^count 2000'
	expect_match "$(cat err)" '^corelend: a process ran untuned: .* ulimit -f [^:]*$'
}

test_with_no_place_for_an_agent_the_program_still_runs() {
	[[ ! -S /run/corelend/agent.sock ]] || skip 'a system agent is running'
	mkdir -m 777 "corelend-$EUID"
	expect_match "$(corelend run --report report.json -- "$FIXTURES/closer" 2>err)" '^count 2000'
	expect_match "$(cat err)" 'is not a directory that only you can write to: .* runs untuned$'
	expect_json report.json 'has("error")'
}

run_tests "$@"

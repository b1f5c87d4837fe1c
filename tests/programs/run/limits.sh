#!/bin/bash
# SPDX-License-Identifier: MIT
# corelend's own processes neither use up a program's limits nor misbehave under them.
# shellcheck disable=SC2016
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"

FIXTURES=$BUILD/tests/run
BANK=("$BUILD/workloads/bank" --threads 4)
ISOLATED=(unshare --map-root-user --mount)

has_ended() {
	! grep -qs '^State:.[^Z]' "/proc/$1/status"
}

status_holds() {
	corelend status --json | jq -e "$1" >/dev/null
}

need_local_agent() {
	[[ ! -S /run/corelend/agent.sock ]] || skip 'a system agent is running'
}

need_mounts() {
	"${ISOLATED[@]}" true || skip 'this user may not make a mount namespace'
}

# limited 'ULIMIT_OPTION...' COMMAND...
limited() {
	bash -c "ulimit $1"' && exec "$@"' - "${@:2}"
}

# in_group 'SHELL_COMMAND' COMMAND...: the first writes the files of a mock control group.
in_group() {
	"${ISOLATED[@]}" sh -c "mount -t tmpfs none /sys/fs/cgroup && (cd /sys/fs/cgroup && $1)"' && exec "$@"' - "${@:2}"
}

# expect_untuned PATTERN WRAPPER...: the program is all that runs, and has nothing of ours loaded.
expect_untuned() {
	local output

	output=$("${@:2}" sh -c 'echo $$; exec corelend run -- sh -c "echo \$\$ \$LD_AUDIT"' 2>&1)
	expect_match "$output" $'^([0-9]+)\ncorelend: [^\n]*'"$1"$'[^\n]*; the program runs untuned\n([0-9]+)$'
	expect_equal "${BASH_REMATCH[1]}" "${BASH_REMATCH[2]}"
}

# expect_no_worker PATTERN 'SHELL_COMMAND'
expect_no_worker() {
	in_group "$2" corelend run --set dispatch=always --report report.json -- \
		"$BUILD/workloads/collatz" 600 3000 >/dev/null 2>err
	expect_json report.json '.speculation.calls == 600 and .speculation.dispatched == 0'
	expect_match "$(cat err)" "no core lent: $1"
}

test_no_worker_starts_near_a_shared_limit() {
	need_local_agent
	need_mounts
	expect_no_worker 'memory.max is 300 MB' 'echo 314572800 >memory.max'
}

test_a_program_in_another_time_namespace_is_told_so() {
	local later=(unshare --map-root-user --time --monotonic 5000)

	"${later[@]}" true || skip 'this user may not make a time namespace'
	corelend run -- "${later[@]}" "$BUILD/workloads/collatz" 600 3000 >/dev/null 2>err
	expect_match "$(cat err)" 'runs untuned: it is in another time namespace than the agent'
}

# start_agent_with VARIABLE=VALUE...: which only the agent gets. Sets $agent.
start_agent_with() {
	need_local_agent
	mkdir bin
	cp "$BUILD/bin/corelend" bin/
	ln -s "$BUILD/lib" lib
	printf '#!/bin/sh\nexec env %s %s "$@"\n' "$*" "$BUILD/bin/corelend-agent" >bin/corelend-agent
	chmod +x bin/corelend-agent
	bin/corelend run -- sh -c 'until [ -e go ]; do sleep 0.01; done; exec "$0"' "$FIXTURES/pool" &
	eventually status_holds .agent
	agent=$(corelend status --json | jq .agent.pid)
	touch go
}

test_with_no_room_the_program_runs_alone_and_the_limit_is_named() {
	unset LD_AUDIT
	need_local_agent
	for limit in '-f 0' '-f 100' '-v 20000' '-v 300000' '-d 4000' '-s 32' '-s 200' '-n 40'; do
		expect_untuned "ulimit ${limit% *} is ${limit#* }," limited "$limit"
	done
	expect_equal "$(limited '-n 4' corelend run -- echo ran 3>&-)" ran
}

# expect_doctor 'ULIMIT_OPTION...' STATUS STATE FINDING
expect_doctor() {
	local status=0

	limited "$1" corelend doctor --json >doctor.json || status=$?
	expect_match "$(jq -r '.checks[] | select(.name == "limits") | "\(.state): \(.finding)"' doctor.json)" "^$3: .*$4"
	expect_equal "$status" "$2"
}

test_the_doctor_names_a_limit_that_leaves_no_room() {
	need_local_agent
	expect_doctor '-Sn 12' 1 broken 'run untuned, because ulimit -n is 12, and tuning needs 16'
	expect_doctor '-n 40' 1 broken 'cannot start an agent, because ulimit -n is 40, and tuning needs 64'
	expect_doctor '-n 64' 0 ok 'leave room for tuning'
}

test_a_message_to_a_file_that_may_not_grow_kills_nobody() {
	expect_equal "$(limited '-f 0' corelend run -- echo ran 2>err)" ran
	expect_equal "$(limited '-f 0' corelend run --report report.json -- echo ran 2>err || echo $?)" $'ran\n125'
}

test_a_program_keeps_all_of_its_users_tasks() {
	local as_user=()

	# Root has no such limit.
	((EUID)) || as_user=(setpriv --reuid 65534)
	chmod 755 .
	cp "$BUILD/bin/corelend" .
	expect_equal "$("${as_user[@]}" prlimit --nproc=30 ./corelend run -- echo ran 2>err)" ran
	expect_match "$(cat err)" 'ulimit -u is 30, .* runs untuned$'
}

test_a_program_keeps_all_of_a_small_control_group() {
	unset LD_AUDIT
	need_mounts
	expect_untuned 'pids.max is 6, which leaves 4' in_group 'echo 6 >pids.max; echo 2 >pids.current'
	expect_untuned 'pids.max is 900, which leaves 3' in_group 'echo 900 >pids.max; echo 897 >pids.current'
	expect_untuned 'memory.max is 16 MB' in_group 'echo 16777216 >memory.max'
	expect_untuned 'memory.high is 512 MB, which leaves 12' in_group \
		'echo max >memory.max; echo 536870912 >memory.high; echo anon 524288000 >memory.stat'
	in_group 'echo 512 >pids.max; echo 536870912 >memory.max; echo file 524288000 >memory.stat' \
		corelend run --report report.json -- "$FIXTURES/closer"
	expect_json report.json '.tm.commits == 3000'
}

test_a_program_is_tuned_under_limits_that_leave_room() {
	for limit in '-v 500000' '-d 300000' '-f 4000' '-n 64' '-s 256' '-t 60'; do
		limited "$limit" corelend run --report report.json --set threads=2 --set placement=compact -- \
			"${BANK[@]}" --seconds 0.1
		expect_json report.json '.notes == [] and .clients[0].knobs.placement == "compact"'
	done
}

test_one_runs_limits_do_not_reach_another() {
	local show='cat "/proc/$(corelend status --json | jq .agent.pid)/limits"'

	need_local_agent
	corelend run -- sh -c "$show" >expected
	for limit in '-v 500000' '-f 4000 -t 60' '-S -d 300000 -f 4000 -t 60'; do
		limited "$limit" corelend run -- sh -c 'until [ -e stop ]; do sleep 0.01; done' &
		eventually status_holds .agent
		corelend run -- sh -c "$show" | diff expected -
		touch stop
		wait
		rm stop
	done
}

test_a_limited_run_shares_an_agent_that_has_no_limits_or_the_same() {
	local show='corelend status --json | jq .agent.pid'

	corelend run -- bash -c "$show; ulimit -v 500000; corelend run -- sh -c '$show'" >pids
	limited '-v 500000' corelend run -- sh -c "$show; corelend run -- sh -c '$show'" >>pids
	expect_match "$(uniq -c pids | xargs)" '^(2 [0-9]+ 2|4) [0-9]+$'
}

test_the_systems_default_blas_is_never_loaded() {
	mkdir default
	cp "$FIXTURES/spinner.so" default/libblas.so.3
	cp "$FIXTURES/spinner.so" default/liblapack.so.3
	need_local_agent
	LD_LIBRARY_PATH=$PWD/default corelend run -- "${BANK[@]}" --seconds 60 &
	eventually status_holds '.clients[0].tuning.chosen'
	expect_match "$(cat "/proc/$(corelend status --json | jq .agent.pid)/maps")" 'liblapacke'
}

test_an_agent_that_spins_ends_on_sigterm() {
	start_agent_with "LD_PRELOAD=$FIXTURES/spinner.so" "SPINNING=$PWD/spinning"
	eventually test -e spinning
	# A stopped process uses no CPU time, so only the signal can end this one.
	kill -TERM "$agent"
	while ! has_ended "$agent" && ((SECONDS < ${deadline:=$((SECONDS + 30))})); do
		kill -STOP "$agent" && sleep 0.5 && kill -CONT "$agent" && sleep 0.02
	done
	has_ended "$agent"
}

test_an_agent_that_spins_ends_by_itself() {
	start_agent_with "LD_PRELOAD=$FIXTURES/spinner.so"
	eventually has_ended "$agent"
	touch stop
	wait $!
	expect_equal "$(ls "corelend-$EUID")" ''
}

test_an_agent_that_waits_for_a_file_is_not_left_behind() {
	mkfifo never
	start_agent_with "HWLOC_XMLFILE=$PWD/never"
	eventually status_holds '.clients[0]'
	touch stop
	wait $!
	eventually has_ended "$agent"
	expect_equal "$(ls "corelend-$EUID")" ''
}

test_a_missing_proc_is_named() {
	local hidden=("${ISOLATED[@]}" sh -c 'mount -t tmpfs none /proc && exec "$@"' -)

	unset LD_AUDIT
	need_local_agent
	need_mounts
	expect_untuned '/proc is not mounted' "${hidden[@]}"
	expect_match "$("${hidden[@]}" corelend-agent 2>&1)" '^corelend-agent: /proc is not mounted'
}

test_a_read_only_home_is_named() {
	local read_only=("${ISOLATED[@]}" sh -c 'mount -t tmpfs -o ro none home && exec "$@"' -
		env -u XDG_STATE_HOME "HOME=$PWD/home")

	need_local_agent
	need_mounts
	mkdir home
	expect_match "$("${read_only[@]}" corelend run -- "${BANK[@]}" --seconds 0.1 2>&1)" \
		'nothing that is learnt will be saved, since .*store.db cannot be written: Read-only file system'
	expect_match "$("${read_only[@]}" corelend explain 2>&1)" 'cannot be written \(Read-only file system\)'
}

run_tests

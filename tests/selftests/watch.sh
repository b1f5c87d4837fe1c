#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# corelend watch. The emulated CPU has no TSX, so it is lent aliases that count page faults.
# shellcheck source=tests/selftests/system.bash
source "$(dirname "$0")/system.bash"

readonly DEVICES=/sys/bus/event_source/devices
readonly PAGES=200

# with_aliases 'ALIAS...' COMMAND...
with_aliases() {
	local alias

	mkdir -p devices/cpu/events
	echo 1 >devices/cpu/type
	for alias in $1; do
		echo event=0x2,umask=0x0 >"devices/cpu/events/$alias"
	done
	# shellcheck disable=SC2016
	unshare --mount sh -c 'mount --bind devices $0 && exec "$@"' $DEVICES "${@:2}"
}

test_a_stranger_is_counted_until_it_ends() {
	local shell

	mkfifo input
	# shellcheck disable=SC2016
	"${AS_USER[@]}" bash -c 'echo ready; read -r; printf -v filler %$((4096 * $0))s' $PAGES \
		<input >output &
	shell=$!
	exec {input}>input
	eventually test -s output
	with_aliases 'tx-start tx-commit tx-capacity-read tx-capacity-write' \
		corelend watch --json --interval 0.1 $shell >lines {input}>&- &
	eventually test -s lines
	exec {input}>&-
	wait $!

	# One jq for all, since it takes a second to start here.
	expect_json lines "[., inputs] | (.[0] | .pid == $shell and .name == \"bash\") and
		(map(.total.tsx.starts) | add >= $PAGES and add < 10 * $PAGES) and
		(map(.total.tsx.commits) | add >= $PAGES) and
		(map(.total.tsx | .capacity_aborts - .starts) | add >= $PAGES) and
		all(.[] | .total, .threads[]; .tsx.conflict_aborts == null and .runtime.commits == null) and
		(.[0].unavailable | keys == [\"busy\", \"runtime\", \"tsx.conflict_aborts\"])"
}

test_with_force_abort_three_events_count_as_a_group() {
	local shell

	# shellcheck disable=SC2016
	bash -c 'while :; do printf -v filler %$((4096 * $0))s; unset filler; sleep 0.1; done' $PAGES &
	shell=$!
	mkdir -p devices/cpu
	echo 1 >devices/cpu/allow_tsx_force_abort
	with_aliases 'tx-start tx-commit tx-conflict tx-capacity' \
		corelend watch --json --interval 0.1 $shell >lines &
	eventually grep -Eq '"starts":[1-9][0-9]*,"commits":[1-9][0-9]*,"conflict_aborts":[1-9]' lines
	kill $shell
	wait $!
	expect_json lines '[., inputs][0].unavailable | keys == ["busy", "runtime", "tsx.capacity_aborts"]'
}

has_counted_after_a_gap() {
	[[ $(<lines) =~ \"total\":[^}]*\"starts\":null.*\"starts\":[0-9]{3} ]]
}

test_counting_goes_on_after_a_setuid_exec() {
	local shell

	mkfifo input
	install --mode=4755 /bin/bash /run/setuid-bash
	# shellcheck disable=SC2016
	"${AS_USER[@]}" bash -c 'echo ready; read -r; exec /run/setuid-bash -pc "$0"' \
		"read -r; printf -v filler %$((4096 * 5 * PAGES))s; read -r" <input >output &
	shell=$!
	exec {input}>input
	eventually test -s output
	with_aliases tx-start corelend watch --json --interval 0.3 $shell >lines {input}>&- &
	eventually test -s lines
	echo >&$input
	eventually grep -q '"starts":null' lines
	echo >&$input
	eventually has_counted_after_a_gap
	exec {input}>&-
	wait $!
	rm /run/setuid-bash
}

# The shared slot belongs to no thread. Its commits are 8 bytes into the channel's third page.
test_the_runtimes_total_has_every_slot() {
	local channel

	load_module
	start_agent
	start_program caller '--set dispatch=never'
	channel=$(find "/proc/$pid/map_files" -lname '/memfd:corelend (deleted)' -print -quit)
	corelend watch --json --interval 0.1 "$pid" >lines &
	eventually test -s lines
	printf '\7' | dd of="$channel" bs=1 seek=$((2 * 4096 + 8)) conv=notrunc status=none
	eventually grep -q '"total":[^[]*"runtime":{"commits":7,' lines
	finish_programs
}

test_a_client_in_a_namespace_shows_its_own_counts() {
	load_module
	start_agent
	RUN_UNDER=(unshare --pid --fork --kill-child)
	start_program occupancy '--set backend=norec' --threads 2 "${FOR_EVER[@]}"
	eventually reads "$client/threads" 2
	corelend watch --json --count 1 --interval 0.5 "$pid" >line
	corelend watch --count 1 --interval 0.1 "$pid" >table
	finish_programs

	expect_json line '([.threads[].runtime.commits | select(. > 0)] | length == 2) and
		.total.runtime.commits == ([.threads[].runtime.commits] | add) and
		.total.runtime.hardware_aborts == 0 and .total.run_ns > 0 and
		([.total.tsx[], .threads[].tsx[]] | unique == [null])'
	expect_match "$(<table)" '^Not shown: TSX \(this CPU has no such counter[^(]*\)
'
	expect_match "$(<table)" 'WAIT% +COMMITS SW-ABORT HW-ABORT .* all( +[0-9]+){5}$'
}

test_a_name_stays_text() {
	printf '\e[2J"\xff' >/proc/$BASHPID/comm
	set -- $BASHPID
	corelend watch --count 1 --interval 0.01 "$1" >table
	expect_match "$(<table)" '\(\\x1b\[2J"\\xff\)'
}

test_refusals_name_their_cause() {
	expect_refusal 'needs root' "${AS_USER[@]}" corelend watch $$
	expect_refusal '2 is a kernel thread' corelend watch 2
	expect_refusal 'no process 4194000' corelend watch 4194000
	expect_refusal "a PID is a whole number .* not 'init'" corelend watch init
	expect_refusal "takes a number from 0.01 to 86400, not '0'" corelend watch --interval 0 1
}

run_tests "$@"

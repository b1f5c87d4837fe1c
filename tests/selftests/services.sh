#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Programs that get the runtimes as services and containers do: by LD_AUDIT, with no "corelend run".
# shellcheck source=tests/selftests/named.bash
source "$(dirname "$0")/named.bash"

SPINNER_CPUS=0-3

has_started() {
	[[ -s $1.out ]]
}

# Only under its limit does occupancy have exactly two threads in transactions at once.
obeys() {
	local lines

	mapfile -t lines <"$1.out"
	[[ ${lines[-1]} == 'inside 2' ]]
}

# The container has its own PIDs and /run, and sees the libraries at another path.
in_container() {
	# shellcheck disable=SC2016
	exec unshare --pid --fork --kill-child --mount-proc sh -ec '
		mkdir socket corelend
		mount --bind /run/corelend socket
		mount -t tmpfs none /run
		mkdir /run/corelend
		mount --bind socket /run/corelend
		mount --bind -o ro "$BUILD/lib" corelend
		exec env LD_AUDIT="$PWD/corelend/corelend/libcorelend-hook.so" "$@"' sh "$@" >container.out
}

test_programs_that_started_first_join_the_agent() {
	local occupancy=("$BUILD/workloads/occupancy" --threads 3 "${LONG_NAPS[@]}" "${FOR_EVER[@]}")
	local service container

	unload_module
	chmod 777 .
	rm -f "$SOCKET"
	mkdir -p /run/corelend
	start_plainly "${AS_USER[@]}" env LD_AUDIT="$BUILD/lib/corelend/libcorelend-hook.so" "${occupancy[@]}"
	service=$pid
	in_container "${occupancy[@]}" &
	container=$!
	eventually has_started "$service"
	eventually has_started container

	load_module
	printf '[knobs]\nthreads = 2\nbackend = norec\n' >agent.conf
	start_agent --config agent.conf
	eventually obeys "$service"
	eventually obeys container
	corelend status --json >reply
	expect_json reply '[.clients[] | select(.tm.commits > 0 and .workload.build != "") | .uid] |
		sort == [0, 1000]'

	# Root can name a program that has a runtime too, and it stays a client afterwards.
	corelend attach "$service"
	eventually reads "$MODULE/clients/$service/threads" 2
	corelend status --json >reply
	expect_json reply "[.clients[] | select(.named) | .pid] == [$service]"
	corelend detach "$service"
	corelend status --json >reply
	expect_json reply '[.clients[].named] == [null, null]'

	kill -KILL "$container"
	kill -USR1 "$service"
	wait "$service"
	stop_agent
}

run_tests "$@"

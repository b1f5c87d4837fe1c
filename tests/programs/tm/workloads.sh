#!/bin/bash
# SPDX-License-Identifier: MIT
# The workloads give libitm's results in every configuration.

# shellcheck source=tests/programs/tm/steer.bash
source "$(dirname "$0")/steer.bash"

# same_result OPERATIONS WORKLOAD [OPTION...]
same_result() {
	local command=("$BUILD/workloads/$2" --threads 3 --operations "$1" "${@:3}")

	"${command[@]}" >expected 2>report
	expect_match "$(<expected)" '^result [0-9a-f]{16}$'
	expect_match "$(<report)" "^operations $1 seconds [0-9.]+ throughput [0-9]+$"
	everywhere "${command[@]}" >results
	expect_equal "$(uniq results)" "$(<expected)"
}

test_tree() { same_result 30000 tree --keys 256 --updates 50; }
test_hashmap() { same_result 30000 hashmap --keys 64 --updates 50; }
test_list() { same_result 20000 list --keys 64; }
test_bank() { same_result 30000 bank --accounts 4; }
test_readers() { same_result 20000 readers --accounts 512 --period 50; }
test_compute() { same_result 5000 compute --cells 4; }
test_kmeans() { same_result 8192 kmeans --points 1024 --clusters 8; }
test_reservation() { same_result 10000 reservation --offers 32 --customers 128; }
test_phases() { same_result 600 phases --length 100; }
test_assembly() { same_result 10000 assembly --messages 64; }
test_queue() { same_result 2000 queue; }
test_pingpong() { same_result 100 pingpong; }
test_relay() {
	for medium in 0 1 2; do
		same_result 100 relay --medium $medium --steps 3 --conflicts $((medium % 2))
	done
}
test_overhead() { same_result 1000 overhead --reads 100; }

test_timed_runs_end() {
	for workload in kmeans queue pingpong relay; do
		on untuned,1 "$BUILD/workloads/$workload" --threads 4 --seconds 0.05 2>report
		expect_match "$(<report)" '^operations [0-9]+ '
	done
}

test_occupancy_stays_within_the_limit() {
	for limit in 1 2 3; do
		on "tl2,$limit" "$BUILD/workloads/occupancy" --threads 6 --operations 600 \
			--interval 1 >lines
		expect_equal "$(awk '/^inside/ { print $2 }' lines | sort -n | tail -n 1)" $limit
	done
}

test_bad_options_get_one_line() {
	for options in "--threads 0" "--threads" "--seconds -1" "--colour 3" \
		"--seconds 1 --operations 1"; do
		status=0
		# shellcheck disable=SC2086
		"$BUILD/workloads/bank" $options 2>errors || status=$?
		expect_equal "$status $(wc -l <errors)" "2 1"
	done
}

run_tests "$@"

#!/bin/bash
# SPDX-License-Identifier: MIT
# Whole programs under the agent, and the surroundings that a scenario cannot set up for itself.
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"

WORKLOADS=$BUILD/workloads
SCENARIOS=$BUILD/tests/speculate

speculated() {
	corelend run --set dispatch=always --set workers=1 --report report.json -- "$@"
}

make_input() {
	head -c 3000000 "$(gcc -print-prog-name=cc1)" >input
}

test_compress_is_read_by_gzip() {
	make_input
	"$WORKLOADS/compress" --block 100000 --level 1 input output
	gzip -d <output | cmp - input
	"$WORKLOADS/compress" /dev/null empty
	expect_equal "$(gzip -d <empty | wc -c)" 0
}

test_compress_names_bad_input() {
	expect_match "$("$WORKLOADS/compress" missing output 2>&1)" 'missing: No such file'
	expect_match "$("$WORKLOADS/compress" --level 10 a b 2>&1)" 'level must be a number from 0'
	expect_match "$("$WORKLOADS/compress" "$BUILD/bin/corelend" /dev/full 2>&1)" 'No space left'
}

test_compress_gives_the_same_bytes() {
	make_input
	"$WORKLOADS/compress" --block 16384 input serial
	speculated "$WORKLOADS/compress" --block 16384 input output
	cmp serial output
	expect_json report.json '.speculation.calls == 184'
}

test_small_workloads_give_the_same_output() {
	expect_equal "$(speculated "$WORKLOADS/anneal" 200 5000)" "$("$WORKLOADS/anneal" 200 5000)"
	expect_equal "$(speculated "$WORKLOADS/chain" 50 500000)" "$("$WORKLOADS/chain" 50 500000)"
	expect_equal "$(speculated "$WORKLOADS/collatz" 200 3000)" "$("$WORKLOADS/collatz" 200 3000)"
	# 27 is the well-known start that takes 111 steps.
	expect_equal "$("$WORKLOADS/collatz" 1 30)" '1 111'
}

# same_as_plain WORKLOAD ARGUMENT...
same_as_plain() {
	local build

	"$WORKLOADS/$1-plain" "${@:2}" >plain
	[[ -s plain ]]
	speculated "$WORKLOADS/$1" "${@:2}" | cmp - plain
	for build in "$WORKLOADS/$1" "$WORKLOADS/$1-openmp"; do
		[[ ! -e $build ]] || "$build" "${@:2}" | cmp - plain
	done
}

test_every_build_of_a_workload_agrees() {
	"$WORKLOADS/weblog" --invent 60000 >log
	same_as_plain compress --bzip2 --level 1 "$BUILD/bin/corelend" /dev/stdout
	same_as_plain darts 3000 5000
	same_as_plain lookup --freeze 100 2000
	same_as_plain match 4 200
	same_as_plain salesman 15 1
	same_as_plain sweep 12 8000
	same_as_plain weblog log
	same_as_plain weblog --eager log
}

test_workloads_are_right() {
	make_input
	"$WORKLOADS/compress" --bzip2 --level 1 input /dev/stdout | bzip2 -d | cmp - input
	expect_match "$("$WORKLOADS/darts" 1000 5000)" '^3\.14'
	"$WORKLOADS/weblog" --invent 5000 >log
	expect_equal "$("$WORKLOADS/weblog" log | sort)" \
		"$(awk '$9 == 200 { n[$7]++; b[$7] += $10 } END { for (p in n) print n[p], b[p], p }' \
			log | sort)"
}

test_a_sanitized_program_runs_serially() {
	expect_equal "$(speculated "$SCENARIOS/chain-sanitized" 200 500000)" \
		"$("$WORKLOADS/chain" 200 500000)"
	expect_json report.json '.speculation.calls == 200 and .speculation.dispatched == 0'
}

test_another_allocator_is_left_alone() {
	make_input
	"$WORKLOADS/compress" --block 16384 input serial
	speculated env LD_PRELOAD="$SCENARIOS/allocator.so" \
		"$WORKLOADS/compress" --block 16384 input output
	cmp serial output
	LD_PRELOAD=$SCENARIOS/allocator.so "$SCENARIOS/ordinary" 'plain loop'
}

test_commits_where_process_vm_readv_is_refused() {
	"$SCENARIOS/process" "$SCENARIOS/ordinary" 'zlib and bzip2'
}

test_workers_call_nothing_outside_the_library() {
	local objects=$BUILD/obj/lib/speculate

	nm --undefined-only --just-symbols "$objects"/{worker*,decode,mappings,read_ahead}.o | sort -u >needed
	nm --defined-only --just-symbols "$objects"/*.o | sort -u >defined
	expect_equal "$(comm -23 needed defined | LC_ALL=C sort | xargs)" '__ehdr_start __etext _end'
}

run_tests "$@"

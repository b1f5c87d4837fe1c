#!/bin/bash
# SPDX-License-Identifier: MIT
# Whole programs under the agent, and the surroundings that a scenario cannot set up for itself.
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"

WORKLOADS=$BUILD/workloads
SCENARIOS=$BUILD/tests/speculate

under_agent() {
	corelend run --set dispatch=always --set workers=1 --report report.json -- "$@"
}

# has_counted KEY COMMAND...
has_counted() {
	under_agent "${@:2}" >attempt
	jq -e ".speculation.$1 > 0" report.json >/dev/null
}

# Prints the output of a run with such calls. A short run may end before a core is lent.
run_until() {
	eventually has_counted "$@"
	cat attempt
}

speculated() {
	run_until committed "$@"
}

attempted() {
	run_until dispatched "$@"
}

# same_output HOW COMMAND...
same_output() {
	"${@:2}" >plain
	[[ -s plain ]]
	"$@" >output
	cmp plain output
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
	same_output speculated "$WORKLOADS/anneal" 2000 5000
	same_output speculated "$WORKLOADS/collatz" 600 3000
	# Each of its calls depends on the last.
	same_output attempted "$WORKLOADS/chain" 200 500000
	# 27 is the well-known start that takes 111 steps.
	expect_equal "$("$WORKLOADS/collatz" 1 30)" '1 111'
}

# same_as_plain HOW WORKLOAD ARGUMENT...
same_as_plain() {
	local build

	"$WORKLOADS/$2-plain" "${@:3}" >plain
	[[ -s plain ]]
	"$1" "$WORKLOADS/$2" "${@:3}" >output
	cmp output plain
	for build in "$WORKLOADS/$2" "$WORKLOADS/$2-openmp"; do
		[[ ! -e $build ]] || "$build" "${@:3}" | cmp - plain
	done
}

test_every_build_of_a_workload_agrees() {
	make_input
	"$WORKLOADS/weblog" --invent 200000 >log
	same_as_plain speculated compress --bzip2 --level 1 input /dev/stdout
	same_as_plain speculated darts 6000 5000
	same_as_plain speculated lookup --freeze 400 2000
	same_as_plain speculated match 8 200
	same_as_plain speculated salesman 15 1
	same_as_plain speculated sweep 24 8000
	same_as_plain speculated weblog log
	same_as_plain attempted weblog --eager log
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
	expect_equal "$(under_agent "$SCENARIOS/chain-sanitized" 200 500000)" \
		"$("$WORKLOADS/chain" 200 500000)"
	expect_json report.json '.speculation.calls == 200 and .speculation.dispatched == 0'
}

test_another_allocator_is_left_alone() {
	make_input
	"$WORKLOADS/compress" --block 16384 input serial
	attempted env LD_PRELOAD="$SCENARIOS/allocator.so" \
		"$WORKLOADS/compress" --block 16384 input output
	cmp serial output
	LD_PRELOAD=$SCENARIOS/allocator.so "$SCENARIOS/ordinary" 'plain loop'
}

test_commits_where_process_vm_readv_is_refused() {
	"$SCENARIOS/process" "$SCENARIOS/ordinary" 'zlib and bzip2'
}

test_a_late_filter_is_heard_however_the_library_came() {
	same_output speculated "$SCENARIOS/sandboxed_caller"
	same_output speculated "$SCENARIOS/load_caller" "$SCENARIOS/sandboxed_caller.so"
}

test_loading_the_library_changes_no_variable() {
	"$SCENARIOS/replace_exit" "$SCENARIOS/sandboxed_caller.so"
}

test_a_program_with_system_calls_of_its_own_runs_serially() {
	local level

	for level in O0 O2; do
		same_output under_agent "$SCENARIOS/direct-$level"
		expect_json report.json '.speculation.dispatched == 0 and
			(.clients[0].speculation.obstacle | test("without going through libc"))'
	done
}

test_memory_that_may_not_be_made_executable_is_named() {
	"$SCENARIOS/obstacles" --no-execute
}

test_workers_call_nothing_outside_the_library() {
	local objects=$BUILD/obj/lib

	nm --undefined-only --just-symbols "$objects"/{base/*,engine/*,speculate/{worker/*,shared/processor}}.o | sort -u >needed
	nm --defined-only --just-symbols "$objects"/{base,engine,speculate/*}/*.o | sort -u >defined
	expect_equal "$(comm -23 needed defined | LC_ALL=C sort | xargs)" '__ehdr_start __etext _end'
}

run_tests "$@"

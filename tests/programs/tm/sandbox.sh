#!/bin/bash
# SPDX-License-Identifier: MIT
# A program that lives under a seccomp filter on libitm or libgomp lives under it on corelend.

# shellcheck source=tests/programs/tm/steer.bash
source "$(dirname "$0")/steer.bash"
unset CORELEND_SOCKET

# lives COMMAND...
lives() {
	"$@" || fail "status $? without corelend: $*"
	for setting in '' backend=norec threads=1; do
		timeout 60 corelend run --quiet --report report.json ${setting:+--set $setting} -- "$@" ||
			fail "status $? with '$setting': $*"
	done
}

# lives_when WHEN: by libc's functions, and by the instruction.
lives_when() {
	for program in sandbox sandbox-raw; do
		lives "$PROGRAMS/$program" "$1"
		expect_json report.json '.processes == 1 and .tm.commits > 0'
	done
}

test_before_constructors() { lives_when preinit; }
test_in_a_constructor() { lives_when constructor; }
test_at_the_top_of_main() { lives_when top; }
test_between_transactions() { lives_when between; }
test_in_one_thread() { lives_when thread; }
test_in_all_threads() { lives_when tsync; }
test_before_a_fork() { lives_when fork; }
test_in_the_child() { lives_when child; }
test_with_no_threads() { lives_when alone; }
test_strict_mode() { lives_when strict; }

test_inherited_through_exec() {
	lives "$PROGRAMS/sandbox" exec "$PROGRAMS/sandbox" never
	lives "$PROGRAMS/sandbox" exec "$BUILD/workloads/bank" --threads 4 --operations 100000
}

test_openmp() {
	for when in constructor top between fork child; do
		lives "$PROGRAMS/sandbox-openmp" $when
	done
	lives "$PROGRAMS/sandbox" fatal "$PROGRAMS/sandbox-openmp" never
}

test_children_that_may_not_join_are_counted() {
	corelend run --report report.json -- "$PROGRAMS/sandbox" children 2>errors
	expect_json report.json '.processes == 1 and .untuned_forks == 2'
	expect_match "$(<errors)" '2 forked processes had work but ran untuned'
}

test_their_pools_use_the_parents_channel() {
	corelend run --report report.json -- "$PROGRAMS/sandbox-openmp" children
	expect_json report.json '.processes == 1 and .untuned_forks == 0 and .openmp.regions >= 2'
}

test_children_of_a_program_that_links_corelend_join_until_it_asks_for_a_filter() {
	corelend run --report report.json -- "$PROGRAMS/sandbox-linked" children
	expect_json report.json '.processes == 3 and .untuned_forks == 0'
	lives "$PROGRAMS/sandbox-linked" fork
	expect_json report.json '.processes == 1 and .openmp.regions > 0'
}

test_a_wrappers_filter_is_not_taken_for_a_lack_of_work() {
	# shellcheck disable=SC2016 # The wrapper itself must not load the runtime.
	corelend run --set gang=off -- \
		sh -c 'exec env -u LD_AUDIT "$0" fatal env LD_AUDIT="$LD_AUDIT" "$0" never' \
		"$PROGRAMS/sandbox" 2>errors
	expect_match "$(<errors)" 'seccomp filter that kept it from joining'
}

test_no_wrapper_of_libc_is_called_before_its_constructor() {
	lives env LD_PRELOAD="$PROGRAMS/wrappers.so" "$PROGRAMS/sandbox" never
	expect_json report.json '.tm.commits > 0'
	corelend run -- env CORELEND_SOCKET= LD_PRELOAD="$PROGRAMS/wrappers.so" "$PROGRAMS/sandbox" never
}

test_a_harmless_filter_around_corelend_leaves_the_program_tuned() {
	"$PROGRAMS/sandbox" harmless corelend run --report report.json --set threads=1 -- \
		"$BUILD/workloads/bank" --threads 4 --operations 200000
	expect_json report.json '.tm.commits >= 200000'
}

test_a_fatal_filter_around_corelend_leaves_the_program_untuned() {
	for filter in fatal small-pages; do
		"$PROGRAMS/sandbox" $filter corelend run -- "$BUILD/workloads/bank" --operations 20000 2>errors
		expect_match "$(<errors)" 'a seccomp filter .* runs untuned'
	done
}

run_tests "$@"

#!/bin/bash
# SPDX-License-Identifier: MIT
# The runtime keeps the ABI's promises in every configuration.

# shellcheck source=tests/programs/tm/steer.bash
source "$(dirname "$0")/steer.bash"

exports() {
	nm --dynamic --defined-only --with-symbol-versions "$1" |
		awk '$2 != "A" { print $3 }' | sort
}

test_exports_what_libitm_does() {
	exports "$BUILD/lib/libcorelend-tm.so" >ours
	exports "$(gcc -print-file-name=libitm.so)" | diff - ours
	expect_equal "$(wc -l <ours)" 173
}

test_replaces_libitm_when_preloaded() {
	expect_match "$(LD_PRELOAD=$BUILD/lib/libcorelend-tm.so "$PROGRAMS/backends")" tinystm
	LD_PRELOAD=$BUILD/lib/libcorelend-tm.so "$PROGRAMS/cancel"
	LD_PRELOAD=$BUILD/lib/libcorelend-tm.so "$PROGRAMS/exceptions"
}

test_transactions_before_the_runtimes_constructor() {
	expect_equal "$(env LD_PRELOAD="$BUILD/lib/libcorelend-tm.so $PROGRAMS/early.so" true)" 2001
}

test_hardware_back_ends_are_offered_with_rtm() {
	grep -qw rtm /proc/cpuinfo || expect_equal "${BACKENDS[*]}" "lock norec tl2 tinystm swisstm"
	need_rtm
	expect_match "${BACKENDS[*]}" 'htm hybrid$'
	on htm,0 "$PROGRAMS/torture" 2 20000
	on hybrid,0 "$PROGRAMS/torture" 2 20000
}

test_cancel() { everywhere "$PROGRAMS/cancel"; }
test_actions() { everywhere "$PROGRAMS/actions"; }
test_widths() { everywhere "$PROGRAMS/widths"; }
test_mixed_access() { everywhere "$PROGRAMS/mixed"; }
test_clones() { everywhere "$PROGRAMS/clones"; }
test_exceptions() { everywhere "$PROGRAMS/exceptions"; }
test_privatization() { everywhere "$PROGRAMS/privatization"; }
test_thread_exit() { everywhere "$PROGRAMS/threads"; }
test_fork() { everywhere "$PROGRAMS/fork"; }
test_fork_past_a_blocked_transaction() { on tinystm,0 "$PROGRAMS/fork" blocked; }
test_fork_handlers() { everywhere "$PROGRAMS/handlers_host"; }
test_fork_handler_waits_for_a_transaction() { on tinystm,0 "$PROGRAMS/handlers_host" blocked; }
test_no_wait_for_later_transactions() { everywhere "$PROGRAMS/handoff"; }

test_huge_transactions() {
	for backend in norec tl2 tinystm swisstm; do
		on "$backend,0" "$PROGRAMS/huge"
	done
}

test_cxx_plugin_in_a_c_program() {
	on tinystm,0 "$PROGRAMS/host"
	on untuned,0 "$PROGRAMS/host" global
}

test_under_a_seccomp_filter() {
	on random,6 "$PROGRAMS/sandbox" fatal "$PROGRAMS/torture" 6 50000
	on untuned,1 "$PROGRAMS/sandbox" fatal "$PROGRAMS/waiting"
}

test_waiting() {
	everywhere "$PROGRAMS/waiting"
	on lock,2 "$PROGRAMS/waiting"
	on norec,3 "$PROGRAMS/waiting"
}

test_torture_in_each_configuration() { everywhere "$PROGRAMS/torture" 1 20000; }

test_torture_while_switching() {
	for seed in 2 3 4 5; do
		on "random,$seed" "$PROGRAMS/torture" $seed 100000
	done
}

run_tests "$@"

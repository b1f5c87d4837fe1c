#!/bin/bash
# SPDX-License-Identifier: MIT
# GCC's own tests of libitm, from Debian's source package, on every back end that can run.

# shellcheck source=tests/programs/tm/steer.bash
source "$(dirname "$0")/steer.bash"
# shellcheck source=tests/gcc-source.bash
source "$SOURCE/tests/gcc-source.bash"

SUITE=$CACHE/libitm-12
BINARIES=$PROGRAMS/libitm

# Leaves out those that GCC only compiles, skips, or expects to fail.
runnable_sources() {
	grep -LE 'dg-do compile|dg-skip-if|dg-xfail-run-if' "$SUITE"/testsuite/libitm.c*/*.[cC]
}

test_suite_builds() {
	unpack_gcc_source libitm libitm.h 'testsuite/*'
	mkdir -p "$BINARIES"
	for source in $(runnable_sources); do
		binary=$BINARIES/$(basename "${source%.*}") compiler=(gcc)
		[[ $source == *.c ]] || compiler=(g++ -std=gnu++14)
		[[ -x $binary ]] ||
			"${compiler[@]}" -O2 -w -fgnu-tm -pthread -I"$SUITE" -o "$binary" "$source"
	done
	expect_equal "$(find "$BINARIES" -type f | wc -l)" 20
}

# passes_on BACKEND
passes_on() {
	[[ " untuned ${BACKENDS[*]} " == *" $1 "* ]] || fail "the runtime does not offer $1"
	for binary in "$BINARIES"/*; do
		on "$1,0" "$binary"
	done
}

test_untuned() { passes_on untuned; }
test_lock() { passes_on lock; }
test_norec() { passes_on norec; }
test_tl2() { passes_on tl2; }
test_tinystm() { passes_on tinystm; }
test_swisstm() { passes_on swisstm; }
test_htm() { need_rtm; passes_on htm; }
test_hybrid() { need_rtm; passes_on hybrid; }

run_tests test_{suite_builds,untuned,lock,norec,tl2,tinystm,swisstm,htm,hybrid}

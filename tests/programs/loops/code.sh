#!/bin/bash
# SPDX-License-Identifier: MIT
# The runner finds the loops of compiled code from outside, and its hooks count them.
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"

NESTS=$SOURCE/tests/programs/loops/code_nests.c
COUNTS='1 3 15 105 21000'

# start MODE COMPILER FLAG...
start() {
	gcc -c "-DROOM=${ROOM:-4000}" -o entries.o "${NESTS%nests.c}entries.S"
	"${@:2}" -rdynamic -o nests "$NESTS" entries.o
	rm -f started
	./nests "$1" > >(cat >/dev/null) &
	pid=$!
	eventually test -e started
}

# hooker COMMAND [FILE]: then ends the program, which must not have ended by itself.
hooker() {
	timeout 30 "$BUILD/tests/loops/code_hooker" "$1" "$pid" nests "${@:2}" >found
	kill "$pid"
	wait "$pid" || expect_equal $? 143
}

column() {
	cut -d ' ' -f "$1" found | xargs
}

nests_are_counted() {
	local level lines

	lines=$(grep -nE 'for \(int (plane|step|row|column)' "$NESTS" | sed 's/:.*//; s/^/code_nests.c:/')
	for level in -O0 -O1 -O2 -O3 -Os; do
		echo "$level"
		start nest "$1" -g "$level"
		hooker count
		expect_equal "$(column 2)" "$COUNTS"
		expect_equal "$(column 1)" 'repeat_nest nest nest sweep sweep'
		expect_equal "$(tail -n 4 found | cut -d ' ' -f 3 | sort)" "$(sort <<<"$lines")"
	done
}

test_gcc() {
	nests_are_counted gcc
}

test_clang() {
	nests_are_counted clang
}

test_stripped_and_deleted() {
	start nest gcc -O2 -s -fno-pie -no-pie -fcf-protection
	hooker count nests
	expect_equal "$(column 2)" "$COUNTS"
	expect_match "$(head -n 1 found)" '^nests\+0x4[0-9a-f]{5} 1 $'
}

test_stubs_are_reused_when_room_is_short() {
	ROOM=200 start nest gcc -O2
	hooker rotate
	expect_equal "$(<found)" "$COUNTS and 2"
}

test_a_signal_handler_has_no_plain_stack() {
	start nest gcc -O2
	hooker plain
	expect_equal "$(<found)" plain
	start handler gcc -O2
	hooker plain
	expect_equal "$(<found)" 'not plain'
}

test_stops_interrupt_nothing() {
	start calls gcc -O2
	hooker stop
}

run_tests "$@"

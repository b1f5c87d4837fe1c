#!/bin/bash
# SPDX-License-Identifier: MIT
# tests/run fails on a skip that is not in the list of allowed ones.
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"

export ONLY='' ALLOWED_SKIPS=allowed

# write_suite NAME LINE: it passes one test, and prints LINE for a second.
write_suite() {
	printf '#!/bin/sh\necho 1..2; echo ok 1 first; echo "%s"\n' "$2" >"$1"
	chmod +x "$1"
}

# expect_run STATUS LAST_LINE ARGUMENT...
expect_run() {
	local status=0

	"$SOURCE/tests/run" "${@:3}" >out || status=$?
	expect_equal "$status: $(tail -n 1 out)" "$1: $2"
}

test_a_skip_passes_only_with_its_own_suite_name_and_reason() {
	local other

	write_suite suite 'ok 2 second # SKIP no RTM'
	echo 'suite: second # SKIP no RTM' >allowed
	expect_run 0 '1 passed, 0 failed, 1 skipped' "$PWD/suite"
	for other in 'other: second # SKIP no RTM' 'suite: third # SKIP no RTM' \
		'suite: second # SKIP no RTM here' ''; do
		echo "$other" >allowed
		expect_run 1 '1 passed, 1 failed' "$PWD/suite"
		expect_match "$(<out)" 'not an allowed skip: suite: second # SKIP no RTM'
	done
	rm allowed
	expect_run 1 '1 passed, 1 failed' "$PWD/suite"
	ALLOWED_SKIPS='' expect_run 0 '1 passed, 0 failed, 1 skipped' "$PWD/suite"
}

test_every_spelling_of_a_skip_is_caught() {
	local line

	touch allowed
	for line in 'not ok 2 # SKIP second' 'ok 2 # SKIP' 'ok 2 - second # skip no reason'; do
		write_suite suite "$line"
		expect_run 1 '1 passed, 1 failed' ./suite
	done
}

test_a_skip_in_a_guest_is_caught() {
	touch allowed
	write_suite suite 'ok 2 # SKIP no tracefs'
	printf '#!/bin/sh\nexec "%s" ./suite\n' "$SOURCE/tests/selftests/run" >boot
	chmod +x boot
	expect_run 1 '1 passed, 1 failed' --together ./boot
}

run_tests "$@"

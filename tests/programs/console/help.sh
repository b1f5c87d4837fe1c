#!/bin/bash
# SPDX-License-Identifier: MIT
# What every command in the table owes to someone who has not read the manual.
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"

mapfile -t COMMANDS < <(corelend --help | awk '/^  [a-z]/ { print $1 }')

test_the_table_is_read() {
	expect_match "${COMMANDS[*]}" '^run .*doctor .*eval'
}

test_each_has_help_with_an_example() {
	for command in "${COMMANDS[@]}"; do
		corelend "$command" --help >help 2>err
		expect_match "$(cat help err)" "^Usage: corelend $command.*Example.*corelend $command"
		expect_equal "$(awk 'length > 100 || /\033/' help)" ''
		corelend help "$command" | cmp - help
	done
	expect_match "$(corelend-agent --help)" 'Example: '
}

test_each_is_suggested_for_a_slip() {
	local status

	for command in "${COMMANDS[@]}"; do
		status=0
		corelend "$command${command: -1}" >out 2>err || status=$?
		expect_equal "$status $(wc -l <err) $(wc -c <out)" '2 1 0'
		expect_match "$(cat err)" "did you mean '$command'\?"
	done
	expect_equal "$(corelend frobnicate 2>&1)" "corelend: unknown command 'frobnicate': see corelend --help"
}

test_each_refuses_an_unknown_option_in_one_line() {
	local status

	for command in "${COMMANDS[@]}"; do
		status=0
		corelend "$command" --hlep >out 2>err || status=$?
		expect_equal "$command $status $(wc -l <err) $(wc -c <out)" "$command 2 1 0"
		expect_match "$(cat err)" "'--hlep' \(did you mean '--help'\?\).*corelend $command --help"
	done
	expect_match "$(corelend status --json=yes 2>&1)" '^corelend: --json takes no value'
	expect_match "$(corelend db exprot 2>&1)" "did you mean 'export'"
}

run_tests

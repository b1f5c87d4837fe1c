#!/bin/bash
# SPDX-License-Identifier: MIT
# The README's commands. "make test-packages" runs those that make or need root, in a fresh Debian.
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"

COMMANDS=$SOURCE/tests/programs/install/readme-commands

test_a_users_commands_run_as_written() {
	"$COMMANDS" user >commands
	expect_match "$(<commands)" 'corelend run'
	mkdir checkout
	cd checkout
	ln -s "$SOURCE"/* .
	ln -sfn "$BUILD" build
	PATH=${PATH#"$BUILD/bin:"} bash -ex -o pipefail ../commands
}

test_every_goal_that_it_names_exists() {
	local goals known

	goals=$(grep -oE '(^|`|sudo |&& )make( [a-z-]+)+' "$SOURCE/README.md" | sed 's/.*make //' | xargs -n 1 | sort -u)
	known=$(env -u MAKEFLAGS make -C "$SOURCE" --question --print-data-base clean | sed -n 's/^\.PHONY://p' | xargs -n 1)
	expect_match "$goals" demo
	expect_equal "$(grep -vxFf <(echo "$known") <<<"$goals")" ''
}

run_tests "$@"

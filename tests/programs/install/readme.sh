#!/bin/bash
# SPDX-License-Identifier: MIT
# The README's commands. "make test-packages" runs those that make or need root, in a fresh Debian.
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"

COMMANDS=$SOURCE/tests/programs/install/readme-commands

enter_checkout() {
	mkdir checkout
	cd checkout
	ln -s "$SOURCE"/* .
	ln -sfn "$BUILD" build
}

test_a_users_commands_run_as_written() {
	"$COMMANDS" user >commands
	expect_match "$(<commands)" 'corelend run'
	enter_checkout
	PATH=${PATH#"$BUILD/bin:"} bash -ex -o pipefail ../commands
}

# Wherever the manual names the library itself, it gives a whole command, and that one works.
test_the_manuals_link_flags_give_programs_that_load() {
	local command

	enter_checkout
	find -H README.md Documentation/ include/corelend/ -type f \
		-exec sed -s ':join; /\\$/ { N; s/\\\n//; b join }' {} + | grep -e -lcorelend >../commands
	expect_match "$(<../commands)" 'compress\.c'
	while IFS= read -r command; do
		expect_match "$command" '^cc .* -o ([a-z]+)'
		bash -c "$command"
		expect_match "$(cd / && ldd "$OLDPWD/${BASH_REMATCH[1]}")" 'libcorelend.so.0 => /'
	done <../commands
}

test_every_goal_that_it_names_exists() {
	local goals known

	goals=$(grep -oE '(^|`|sudo |&& )make( [a-z-]+)+' "$SOURCE/README.md" | sed 's/.*make //' | xargs -n 1 | sort -u)
	known=$(env -u MAKEFLAGS make -C "$SOURCE" --question --print-data-base clean | sed -n 's/^\.PHONY://p' | xargs -n 1)
	expect_match "$goals" demo
	expect_equal "$(grep -vxFf <(echo "$known") <<<"$goals")" ''
}

run_tests "$@"

#!/bin/bash
# SPDX-License-Identifier: MIT
# The man pages and the completion are in step with what the programs themselves say.
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"

PAGES=$SOURCE/Documentation/man

commands() {
	corelend --help | awk '/^  [a-z]/ { print $1 }'
}

# Every long option that standard input mentions.
options() {
	grep -oE -- '--[a-z][a-z-]*' | grep -vx -- '--help\|--version' | sort -u
}

# help_of COMMAND...: without the examples, which may show other programs' options.
help_of() {
	"$@" --help | sed '/^Example/,$d'
}

# The options that a help or a page defines, as opposed to those of other commands that it cites.
defined_in_help() {
	grep -E '^(Usage:| +corelend |  -)' | options
}

defined_in_page() {
	grep -E '^\*(-|corelend [a-z ]*\*( [[_*]|$))' | options
}

actions_of() {
	help_of corelend "$1" | grep -oP "^(Usage:)? +corelend $1 \[?\K[a-z]+" | sort -u
}

knobs() {
	corelend run --set '?' -- true 2>&1 | sed 's/.*one of //; s/, /\n/g'
}

values_of() {
	corelend run --set "$1=?" -- true 2>&1 |
		sed -E 's/.*with (one of |a whole number from [0-9]+ to [0-9]+)//; s/,( or)?//g' | xargs -rn 1
}

# completions WORD...: what Tab offers for the last, in order.
completions() (
	set +eE
	trap - ERR
	# shellcheck source=/dev/null
	. /usr/share/bash-completion/bash_completion
	# shellcheck source=/dev/null
	. "$SOURCE/etc/completion.bash"
	COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMP_LINE=$* COMP_POINT=${#COMP_LINE}
	_corelend "$1" 2>/dev/null
	printf '%s\n' "${COMPREPLY[@]}" | sort -u
)

test_the_page_has_each_command_with_its_options() {
	local section

	expect_equal "$(sed -n 's/^## //p' "$PAGES/corelend.1.scd" | sort)" "$(commands | sort)"
	for command in $(commands); do
		section=$(sed -n "/^## $command$/,/^#/p" "$PAGES/corelend.1.scd")
		expect_equal "$command: $(defined_in_page <<<"$section")" \
			"$command: $(help_of corelend "$command" | defined_in_help)"
		for action in $(actions_of "$command"); do
			expect_match "$section" "corelend ${command}[[* ]+$action"
		done
	done
	expect_equal "$(defined_in_page <"$PAGES/corelend-agent.8.scd")" "$(help_of corelend-agent | defined_in_help)"
}

test_the_pages_have_each_knob_and_setting() {
	local section

	section=$(sed -n '/^# KNOBS/,/^# /p' "$PAGES/corelend.1.scd")
	expect_equal "$(sed -En 's/^\*([a-z_]+)\*$/\1/p' <<<"$section")" "$(knobs)"
	for knob in $(knobs); do
		grep -qF "*$knob*" "$PAGES/corelend-agent.conf.5.scd" || fail "no $knob under [knobs]"
		for value in $(values_of "$knob"); do
			expect_match "$section" "\*$value\*"
		done
	done
	: >empty
	expect_equal "$(sed -En 's/^# (\[.*)/\1/p; s/^\*([a-z_]+)\* = .*/\1/p' "$PAGES/corelend-agent.conf.5.scd" | sort)" \
		"$(corelend-agent --show --config empty | cut -d ' ' -f 1 | sort)"
}

test_each_function_has_a_page() {
	expect_equal "$(grep -h -A 2 '^# NAME' "$PAGES"/*.3.scd | tr -d '\134' | sed 's/ - .*//' | grep -o 'corelend_[a-z_]*' | sort)" \
		"$(sed -En 's/^ \* (corelend_[a-z_]+)\(\) - .*/\1/p' "$SOURCE"/include/corelend/*.h | sort)"
}

test_completion_offers_each_command_option_and_value() {
	expect_equal "$(completions corelend '' | grep -v ^-)" "$(commands | sort)"
	for command in $(commands); do
		expect_equal "$command: $(completions corelend "$command" -- | options)" \
			"$command: $(help_of corelend "$command" | defined_in_help)"
		[[ ! $(actions_of "$command") ]] ||
			expect_equal "$(completions corelend "$command" '')" "$(actions_of "$command")"
	done
	expect_equal "$(completions corelend-agent -- | options)" "$(help_of corelend-agent | defined_in_help)"
	expect_equal "$(completions corelend run --set '')" "$(knobs | sed 's/$/=/' | sort)"
	for knob in $(knobs); do
		expect_equal "$(completions corelend run --set "$knob=")" "$(values_of "$knob" | sort)"
	done
}

test_completion_knows_files_and_programs() {
	touch settings.conf
	expect_equal "$(completions corelend-agent --config se)" settings.conf
	expect_match "$(completions corelend run --quiet -- corelend-ag)" '^corelend-agent$'
	expect_match "$(completions corelend explain '')" "$$"
}

run_tests "$@"

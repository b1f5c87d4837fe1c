#!/bin/bash
# SPDX-License-Identifier: MIT
# "corelend top" in a real terminal, and without one; and colour, which only a terminal gets.
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"

terminal() {
	LC_ALL=C.UTF-8 tmux -S "$PWD/tmux" -f /dev/null "$@"
}

# open_terminal COMMAND: the terminal ends with the test, as its server is one of the test's jobs.
open_terminal() {
	command -v tmux >/dev/null || skip 'tmux is not installed'
	[[ ! -S /run/corelend/agent.sock ]] || skip 'a system agent is running, and is not ours to stop'
	LC_ALL=C.UTF-8 SHELL=/bin/sh tmux -S "$PWD/tmux" -f /dev/null -D </dev/null &
	eventually test -S tmux
	terminal new-session -d -x 80 -y 24 "$1; echo ended \$?; read -r _"
}

shows() {
	[[ $(terminal capture-pane -p "${@:2}") =~ $1 ]]
}

is_tuned() {
	corelend top --json >view.json && jq -e '.clients[0].per_second > 0' view.json >/dev/null
}

test_it_follows_an_agent_that_comes_stalls_and_goes() {
	local agent runner

	open_terminal 'stty -g >before; corelend top --interval 0.1 && stty -g | cmp - before'
	eventually shows 'agent: none.*cpus: [0-9]+ .*No program of yours.*q quit'
	cp "$BUILD/tests/run/pool" $'木\e[2J'
	corelend run --set threads=3 -- $'./木\e[2J' >/dev/null &
	runner=$!
	eventually shows '\(local\), 1 client.* 木\\x1b\[2J +threads=3 +[0-9.]+k? (▁|▂|▃|▄|▅|▆|▇|█){3}'
	agent=$(corelend status --json | jq .agent.pid)
	kill -STOP "$agent"
	(eventually shows 'no answer for [0-9]+ s') || { kill -CONT "$agent" && false; }
	terminal send-keys s
	(eventually shows 'sort \(name\)') || { kill -CONT "$agent" && false; }
	kill -CONT "$agent"
	eventually shows '1 client'
	for size in '1 1' '20 5' '160 40'; do
		terminal resize-window -x "${size% *}" -y "${size#* }"
	done
	eventually shows 'GAIN REASON'
	touch stop
	wait $runner
	eventually shows 'agent: none'
	terminal send-keys q
	eventually shows 'ended 0'
}

test_a_plain_locale_and_no_color_are_obeyed() {
	open_terminal 'LC_ALL=C NO_COLOR=1 corelend top --interval 0.1'
	corelend run -- "$BUILD/tests/run/pool" >/dev/null &
	eventually shows ' pool .*[-_.:=+*#]{4}'
	terminal capture-pane -p -e >screen
	expect_equal "$(LC_ALL=C grep -caP '[\x80-\xff]|\x1b\[3[0-7]m' screen)" 0
	touch stop
	wait $!
}

test_a_terminal_that_has_no_screen_gets_one_view() {
	open_terminal 'TERM=dumb corelend top && TERM=no-such corelend top && corelend top </dev/null'
	eventually shows '(agent: none.*){3}ended 0'
}

test_only_a_terminal_gets_colour() {
	open_terminal 'corelend doctor >/dev/null; corelend doctor | tee piped >/dev/null; corelend doctor'
	eventually shows 'ended [01]'
	shows $'\e\\[32mok' -e -S -50
	expect_equal "$(grep -c $'\e' piped)" 0
	expect_match "$(cat piped)" 'kernel +Linux'
}

test_with_no_terminal_it_prints_and_ends() {
	corelend run --set threads=2 -- "$BUILD/tests/run/pool" >/dev/null &
	eventually is_tuned
	expect_json view.json ".cpus | map(select(.state != \"offline\")) | length == $(getconf _NPROCESSORS_ONLN)"
	expect_json view.json '.clients[0] | .name == "pool" and .kpi == "progress" and .abort_rate == null'
	corelend top --count 2 --interval 0.1 >out
	expect_equal "$(grep -c ' pool  *threads=2 ' out) $(grep -c $'\e' out)" '2 0'
	touch stop
	wait $!
}

test_bad_options_are_refused() {
	for options in '--interval 0' '--interval nan' '--interval 1s' '--count 0' extra; do
		# shellcheck disable=SC2086
		corelend top $options 2>err && fail "$options passed"
		expect_match "$(cat err)" "'${options#* }'"
	done
}

run_tests

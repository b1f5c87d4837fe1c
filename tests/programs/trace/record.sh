#!/bin/bash
# SPDX-License-Identifier: MIT
# corelend trace, as a user meets it: paths, the program's surroundings, and bad input.
# shellcheck disable=SC2016 # The dollars are jq's and sh's.
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"
PATH=$BUILD/tests/trace:$PATH

# record STATUS PROGRAM...: the output must be that of a plain run.
record() {
	expect_status "$1" "${@:2}"
	mv out plain
	expect_status "$1" corelend trace record -o trace -- "${@:2}"
	cmp plain out
	corelend trace summary --json --top 100 trace >summary.json
}

expect_steps() {
	expect_json summary.json ".functions[] | select(.function == \"step\") | .count == $1"
}

test_paths_expand_to_every_block_that_ran() {
	record 0 paths work 3000
	expect_equal "$(cat err)" ""
	paths-listed work 3000 2>blocks
	corelend trace expand trace | cut -f 3 | tr ' ' '\n' | cmp - blocks
	corelend trace expand --json trace >expanded
	expect_json expanded "[.symbols[.sequence[]].blocks[]] | length == $(wc -l <blocks)"
	expect_json expanded '.symbols | all(.blocks | length == (unique | length))'
}

test_the_summary_names_what_is_hot() {
	record 0 paths work 400000
	expect_steps 400000
	expect_json summary.json '.kind == "paths" and .functions[0].function == "stretch"'
	expect_json summary.json '([.sub_paths[].share] | add - 1 | fabs) < 1e-6'
	expect_json summary.json '([.sub_paths[] | .count * .length] | add) == .length'
	expect_json summary.json '.sub_paths | all(.length <= 8 and .length == ([.steps[].times] | add))'
	expect_match "$(corelend trace show --top 1 trace)" 'SUB-PATH.*% +[0-9]+ .*step #'
	(($(stat -c %s trace) < 2000)) || fail "a loop took $(stat -c %s trace) bytes"
}

test_a_trace_is_repeatable() {
	corelend trace record -o one -- paths work 1000
	corelend trace record -o other -- paths work 1000
	cmp one other
}

test_names_stay_text_and_survive_stripping() {
	strip -o $'a\e[1m\xff' "$BUILD/tests/trace/paths"
	record 0 ./$'a\e[1m\xff' work 10
	expect_json summary.json '.functions[0].function | startswith("a\\x1b[1m\\xff+0x")'
	! { corelend trace summary trace && corelend trace expand trace; } | grep -q $'\e'
}

test_a_library_is_recorded_with_or_without_the_program() {
	record 0 paths plugin 10 "$BUILD/tests/trace/plugin.so"
	expect_json summary.json 'any(.functions[]; .function == "greet")'
	corelend trace record -o trace -- sh -c 'LD_PRELOAD=$LD_PRELOAD:$0 /bin/true' \
		"$BUILD/tests/trace/plugin.so"
	corelend trace summary --json trace >summary.json
	expect_json summary.json '[.functions[].function] == ["greet"]'
}

test_a_library_with_a_relative_name_keeps_its_names() {
	record 0 env --chdir "$BUILD/tests/trace" paths plugin 10 ./plugin.so
	expect_json summary.json 'any(.functions[]; .function == "greet")'
}

test_failure_and_death_pass_through_and_keep_the_trace() {
	record 3 paths fail 100
	expect_steps 100
	record 137 paths killed 200
	expect_steps 200
}

test_other_threads_and_processes_are_left_out_and_said_to_be() {
	record 0 paths thread 100
	expect_steps 100
	expect_match "$(cat err)" "one thread"
	for scenario in fork exec; do
		record 0 paths $scenario 100
		expect_steps 100
		expect_match "$(cat err)" "one process"
	done
}

test_signal_handlers_may_interrupt_and_jump() {
	record 0 paths signals 100
	expect_steps 200
	expect_json summary.json 'any(.functions[]; .function == "jump_sometimes" and .count >= 200)'
}

test_a_program_behind_a_script_is_found_and_has_no_extra_files() {
	record 7 sh -c 'ls /proc/self/fd; paths work 50; "$0"' "$BUILD/tests/run/bystander-asan"
	expect_steps 50
}

test_a_program_outlives_its_recorder() {
	local scenario

	for scenario in "paths pause 1000000" "calls pause 100"; do
		rm -f input out
		mkfifo input
		corelend trace record -o trace -- sh -c "$scenario <input >out && touch ended & wait" &
		exec 3>input
		eventually test -s out
		kill -KILL $!
		exec 3>&-
		eventually rm ended
	done
	[[ ! -e trace ]]
}

test_a_program_that_outlives_the_command_is_said_to() {
	mkfifo input started
	exec 3<>input
	expect_status 0 corelend trace record -o trace -- \
		sh -c 'paths pause 1000000 <input >started & read -r line <started' 3>&-
	exec 3>&-
	expect_match "$(cat err)" "^corelend: .*the recorded process was still running; make the command wait for it$"
	corelend trace summary --json --top 100 trace >summary.json
	expect_steps 1000000
}

test_the_end_of_a_recording_is_not_blamed_on_other_processes() {
	expect_status 0 corelend trace record -o trace -- paths scribble 1000000
	expect_equal "$(wc -l <err)" 1
	expect_match "$(cat err)" "ends after [0-9]+ paths: the program overwrote"
}

test_nothing_recorded_says_what_to_do_and_keeps_the_old_file() {
	echo old >trace
	expect_status 125 corelend trace record -o trace -- true
	expect_match "$(cat err)" "clang -O2 -fsanitize-coverage=bb,no-prune,trace-pc-guard,pc-table"
	expect_match "$(cat err)" corelend_call
	expect_status 125 corelend trace record -o trace -- env -i "$BUILD/tests/trace/paths" work 1
	expect_match "$(cat err)" "pass on the variables LD_PRELOAD and CORELEND_TRACE"
	expect_status 1 corelend trace record -o trace -- false
	expect_status 125 corelend trace record -o trace -- paths-no-table work 1
	expect_match "$(cat err)" "no pc-table"
	expect_status 7 corelend trace record -o trace -- "$BUILD/tests/run/bystander-static"
	expect_match "$(cat err)" "linked statically"
	expect_status 125 corelend trace record --calls -o trace -- paths work 1
	expect_status 125 corelend trace record --paths -o trace -- calls chain 1
	expect_status 127 corelend trace record -o trace -- ./absent
	expect_equal "$(cat trace)" old
}

test_a_programs_own_callbacks_keep_running() {
	paths-listed work 5 2>blocks
	expect_status 125 corelend trace record -o trace -- paths-listed work 5
	grep -v ^corelend: err | cmp - blocks
}

test_a_full_disk_spares_the_program_and_the_old_file() {
	expect_status 125 corelend trace record -o /dev/full -- paths work 10
	expect_match "$(cat err)" "No space left"
	expect_equal "$(cat out)" "$(paths work 10)"
	echo old >trace
	expect_status 125 bash -c 'ulimit -f 1; corelend trace record -o trace -- calls chain 200'
	expect_match "$(cat err)" "File too large"
	expect_equal "$(cat trace) $(echo .corelend-*)" "old .corelend-*"
}

test_the_output_is_checked_first_and_replaced_in_place() {
	cp "$BUILD/tests/trace/paths" program
	for output in absent/trace absent/ . program; do
		expect_status 125 corelend trace record -o $output -- ./program work 1
		expect_equal "$(cat out)" ""
	done
	install -m 600 /dev/null private
	ln -s private link
	corelend trace record -o link -- paths work 1
	[[ -L link ]]
	expect_equal "$(stat -c %a private)" 600
	corelend trace record -o >(cat >piped) -- paths work 1
	eventually cmp private piped
}

test_no_output_file_loses_anything() {
	mkdir links
	ln -s next links/first
	ln -s ../target links/next
	corelend trace record -o links/first -- paths work 1
	[[ -L links/first && -L links/next && -s target ]]

	echo old >log
	corelend trace record -o /dev/stdout -- paths work 1 >>log
	{ echo old && paths work 1 && cat target; } | cmp - log

	expect_status 125 corelend trace record -o taken -- sh -c 'mkdir taken; paths work 1'
	expect_match "$(cat err)" "cannot replace taken: Is a directory; the trace is in ./.corelend-"
	corelend trace summary "$(sed 's/.* //' err)"
}

test_bad_files_get_a_clear_error() {
	corelend trace record -o trace -- paths work 100
	head -c -5 trace >short
	cat trace trace >double
	{ head -c 8 trace && printf '\3' && tail -c +10 trace; } >newer
	{ head -c -1 trace && printf '\177'; } >changed
	touch empty
	while read -r file message; do
		for action in summary expand; do
			expect_status 1 corelend trace $action "$file"
			expect_match "$(cat out err)" "^corelend: $file: .*$message"
		done
	done <<-END
		short truncated: its last 5 bytes
		double corrupt
		changed checksum
		newer version 3.*newer corelend
		empty empty
		/bin/sh not a corelend trace
		/dev/zero not a corelend trace
		. Is a directory
		absent No such file
	END
}

test_bad_usage_is_explained() {
	while IFS=: read -r arguments message; do
		# shellcheck disable=SC2086
		expect_status 2 corelend trace $arguments
		expect_match "$(cat err)" "$message"
	done <<-END
		:record, summary or expand
		recrod:did you mean 'record'
		record true:-o FILE
		record -o trace:no program
		record --paths --calls -o trace true:not both
		record --json -o trace true:trace record does not take --json
		summary:one trace file
		summary --top 0 trace:from 1 to
		summary --length -1 trace:from 1 to
	END
	expect_match "$(corelend trace expand --help)" Example
}

run_tests "$@"

#!/bin/bash
# SPDX-License-Identifier: MIT
# Bad input gets one line, with the cause and the remedy, and nothing is run.
# shellcheck source=tests/tap.bash
. "$(dirname "$0")/../../tap.bash"

# refused STATUS PATTERN COMMAND...
refused() {
	local status=0

	"${@:3}" >out 2>err || status=$?
	expect_equal "$status $(wc -l <err) $(wc -c <out)" "$1 1 0"
	expect_match "$(cat err)" "$2"
}

test_an_unknown_knob_or_value() {
	refused 2 "unknown knob 'thread' \(did you mean 'threads'\?\): use one of .*threads" corelend run --set thread=2 -- echo ran
	refused 2 "cannot be 'stm'.* norec" corelend run --set backend=stm -- echo ran
	refused 2 "cannot be 'nroec' \(did you mean 'norec'\?\)" corelend run --set backend=nroec -- echo ran
	refused 2 "cannot be '0'.* from 1" corelend run --set threads=0 -- echo ran
	refused 2 "cannot be 'a\?b'" corelend run --set $'dispatch=a\nb' -- echo ran
}

test_hardware_transactions_without_rtm() {
	! grep -qw rtm /proc/cpuinfo || skip 'this CPU has RTM'
	refused 2 'needs .*RTM.*: choose another' corelend run --set backend=htm -- echo ran
}

test_a_program_that_cannot_run() {
	touch plain
	printf '#!/no/such/shell\n' >orphan
	chmod +x orphan
	refused 127 "'no-such-program': no such program on PATH" corelend run -- no-such-program
	refused 127 'No such file.*check the path' corelend run -- ./missing
	refused 127 'interpreter is missing' corelend run -- ./orphan
	refused 126 'chmod \+x' corelend run -- ./plain
	refused 126 'Is a directory' corelend run -- /
}

test_a_mistake_leaves_an_earlier_report_alone() {
	echo earlier >report.json
	refused 127 'no such program' corelend run --report report.json -- no-such-program
	expect_equal "$(cat report.json)" earlier
}

test_a_report_that_cannot_be_written() {
	refused 125 'missing/report.json.*choose another' corelend run --report missing/report.json -- echo ran
	refused 125 'No space left' corelend run --quiet --report /dev/full -- true
}

test_bad_usage() {
	refused 2 'no program to run: give one' corelend run --set threads=2
	refused 2 '--set needs a value' corelend run --set
	refused 2 "unknown option '--sets'.*corelend run --help" corelend run --sets threads=2 -- echo ran
	refused 2 "unknown option '-x'" corelend status -xy
	refused 2 "unknown command 'stats'" corelend stats
	refused 2 "'extra'.*--help" corelend-agent extra
	refused 2 'corelend run' corelend-agent --local socket
}

run_tests
